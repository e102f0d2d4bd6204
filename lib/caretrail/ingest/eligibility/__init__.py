"""Eligibility: which patients a study includes, and during which time. Start at `criteria.py`."""
