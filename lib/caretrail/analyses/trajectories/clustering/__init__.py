"""DTW clusters of trajectories, their patients and their stability."""
