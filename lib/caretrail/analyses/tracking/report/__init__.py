"""The masked report of the tracking analysis."""
