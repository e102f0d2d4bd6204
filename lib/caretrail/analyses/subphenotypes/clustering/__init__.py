"""Consensus clustering of the stays, its validation, and the assignment of other stays."""
