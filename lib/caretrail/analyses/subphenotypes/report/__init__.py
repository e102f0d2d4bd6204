"""The masked report of the subphenotypes analysis."""
