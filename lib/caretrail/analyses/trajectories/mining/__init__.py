"""Comorbidity pairs and common trajectories."""
