"""Runs one pod's part of a trial: the queue, the agent processes and the resource samples."""
