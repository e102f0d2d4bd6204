"""Seasonal outbreak clustering, after the Barnaul study of enteric infections and weather."""
