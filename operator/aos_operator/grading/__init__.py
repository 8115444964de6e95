"""Turns a grader's output, or a task's declarative checks, into a reward. The proctor calls this package."""
