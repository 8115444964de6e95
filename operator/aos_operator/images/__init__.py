"""Builds the images of the operator, the sandbox, tasks and agents, and loads them into containerd."""
