"""Query a saved result: its diseases, and the patients who follow a sequence."""
