"""The masked report of the seasonal analysis."""
