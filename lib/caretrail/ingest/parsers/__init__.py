"""Parsers that convert text values to dates, numbers, codes and labels."""
