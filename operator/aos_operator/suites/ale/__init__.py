"""Tasks in the format of Agents' Last Exam (ALE)."""

from aos_operator.suites.ale.reader import read_ale_task

__all__ = ["read_ale_task"]
