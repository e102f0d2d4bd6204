"""Negative controls and sensitivity analyses."""
