"""The masked report of the trajectories analysis."""
