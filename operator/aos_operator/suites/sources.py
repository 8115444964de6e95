"""Reads the suite that a run names."""

from pathlib import Path

from aos_operator.api.suite import SuiteSource
from aos_operator.suites.contents import Contents
from aos_operator.suites.harbor import read_harbor
from aos_operator.suites.inline import read_inline
from aos_operator.suites.task import FORMAT, Suite


def read_suite(source: SuiteSource) -> tuple[Suite, Contents]:
    contents = Contents()
    if source.builtin is not None:
        tasks = read_harbor(Path(__file__).parent / source.builtin, contents)
    else:
        tasks = read_inline(source.tasks or [], contents)
    return Suite(FORMAT, tuple(tasks)), contents
