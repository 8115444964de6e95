"""Collects an agent's artifacts and runs the task's grader."""
