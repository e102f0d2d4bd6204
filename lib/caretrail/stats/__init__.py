"""Statistics and array algorithms that several analyses share."""
