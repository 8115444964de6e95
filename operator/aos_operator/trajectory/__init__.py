"""Turns what an agent and its model said into a trajectory, for exports and for graders. There is no I/O."""
