"""Reads tasks in the format of Agents' Last Exam (ALE). Start at reader.py.

An ALE task is a task_card.json and a main.py, whose load(), start() and evaluate() describe it, set it up
and grade it. That code is only parsed here. It runs in the sandbox, where runtime/ calls it.
"""

from aos_operator.suites.ale.reader import read_ale_task

__all__ = ["read_ale_task"]
