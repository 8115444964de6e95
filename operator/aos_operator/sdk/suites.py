"""Reads a folder of tasks."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from aos_operator.sdk.arguments import as_path
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import Suite, SuiteContents


class SuiteFolder(NamedTuple):
    """A folder of tasks that has been read. Pass it as `suite` to avoid reading the folder again."""

    suite: Suite
    contents: SuiteContents
    path: Path


SuiteSource = str | PathLike[str] | SuiteFolder


def read_suite(folder: SuiteSource) -> SuiteFolder:
    """Read a task, a workload or a folder of them, in any supported format. Raises InvalidInputError."""
    return (
        folder
        if isinstance(folder, SuiteFolder)
        else SuiteFolder(*read_folder(as_path(folder)), as_path(folder))
    )
