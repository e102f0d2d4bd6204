"""Cluster tracking over ages, after Lambert et al. (2022), and the methods that they compare it with."""
