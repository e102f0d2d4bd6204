"""Compare cluster tracking with the longitudinal clustering methods."""
