"""Subphenotypes of stays by the multivariate Levenshtein distance, after Oh et al. (2024)."""
