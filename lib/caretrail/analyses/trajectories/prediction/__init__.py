"""Next diagnoses and matching clusters, from a saved result."""
