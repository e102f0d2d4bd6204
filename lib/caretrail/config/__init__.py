"""Settings and study files."""
