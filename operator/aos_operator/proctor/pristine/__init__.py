"""Moves an agent's work into a pristine container of the same image, where it cannot forge its grade.

That is done if the agent left a process or touched a grader's tools (scan.py), or if its sandbox was lost
(snapshot.py). tools.py decides what is left behind, and mirror.py copies the rest.
"""
