"""Distances between slots and between stays, and the threshold at which two slots match."""
