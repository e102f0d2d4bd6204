"""Test which findings of one result replicate in another registry."""
