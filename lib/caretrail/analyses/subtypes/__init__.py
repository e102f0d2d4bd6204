"""Subtypes by the categorical discovery tree, after a study of Parkinson's disease."""
