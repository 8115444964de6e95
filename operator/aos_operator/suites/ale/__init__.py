"""Reads tasks in the format of Agents' Last Exam (ALE). Start at reader.py.

An ALE task is a task_card.json and a main.py, whose load(), start() and evaluate() describe it, set it up
and grade it. That code is only parsed here. It runs in the sandbox, where runtime/ calls it.

The files of runtime/ are copied into every ALE suite, so any edit to them, even to a comment, changes those
suites' digests and makes earlier runs incomparable. runtime/cua_bench.py stands in for a library that the
tasks import, hooks.py calls the three functions, and session.py gives them a shell and files.
"""

from aos_operator.suites.ale.reader import read_ale_task

__all__ = ["read_ale_task"]
