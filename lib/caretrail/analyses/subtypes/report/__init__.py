"""The report of the subtypes analysis."""
