"""Disease trajectories with DTW clustering (Giannoula et al., Scientific Reports, 2018)."""
