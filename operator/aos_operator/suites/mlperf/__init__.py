"""MLPerf's recorded agent trajectories: their file, the requests that replay them, and the accuracy check."""
