"""Reads task folders in the format of Harbor, the harness of Terminal-Bench 2. Start at reader.py."""

from aos_operator.suites.harbor.reader import read_harbor_task

__all__ = ["read_harbor_task"]
