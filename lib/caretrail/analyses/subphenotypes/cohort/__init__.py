"""Convert observations to features, and complete stays to sequences of slots."""
