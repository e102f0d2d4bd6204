"""Mortality after diseases, trajectories and clusters."""
