"""Paths, scratch directories and atomic writes."""
