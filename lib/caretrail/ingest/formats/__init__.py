"""Readers of each file and frame format."""
