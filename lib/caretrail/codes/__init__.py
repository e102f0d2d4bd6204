"""Code systems: their categories, and parsers that map a registry's codes to those categories."""
