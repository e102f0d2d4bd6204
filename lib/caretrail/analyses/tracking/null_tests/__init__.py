"""Test the clusters and the links against null references."""
