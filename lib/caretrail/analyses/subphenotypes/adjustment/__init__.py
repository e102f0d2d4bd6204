"""Describe the stays' fixed variables by subphenotype, and adjust the outcomes for them."""
