"""Reads the suites that need neither the store nor the network."""

from pathlib import Path

from aos_operator.api.suite import SuiteSource
from aos_operator.suites.contents import Contents
from aos_operator.suites.folder import read_folder
from aos_operator.suites.inline import read_inline
from aos_operator.suites.suite import FORMAT, Suite


def is_at_hand(source: SuiteSource) -> bool:
    return source.builtin is not None or source.tasks is not None


def read_suite(source: SuiteSource) -> tuple[Suite, Contents]:
    if source.builtin is not None:
        return read_folder(Path(__file__).parent / source.builtin)
    assert source.tasks is not None
    contents = Contents()
    return Suite(FORMAT, tuple(read_inline(source.tasks, contents))), contents
