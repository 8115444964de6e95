"""Reads a folder of tasks, or a file of recorded conversations."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from aos_operator.sdk.arguments import as_path
from aos_operator.suites.sources import read_path
from aos_operator.suites.suite import Suite, SuiteContents


class SuiteFolder(NamedTuple):
    """A suite's folder or file that has been read. Pass it as `suite` to avoid reading it again."""

    suite: Suite
    contents: SuiteContents
    path: Path


SuiteSource = str | PathLike[str] | SuiteFolder


def read_suite(folder: SuiteSource) -> SuiteFolder:
    """Read a task, a workload, a folder of them or a .jsonl file. Raises InvalidInputError."""
    return (
        folder
        if isinstance(folder, SuiteFolder)
        else SuiteFolder(*read_path(as_path(folder)), as_path(folder))
    )
