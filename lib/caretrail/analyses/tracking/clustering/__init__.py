"""Cluster the patients of each age, by MCL on their network or by k-means on their counts."""
