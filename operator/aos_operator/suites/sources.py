"""Reads the suites that need neither the store nor the network."""

from pathlib import Path

from aos_operator.api.parsing import parse_spec
from aos_operator.api.suite import BuiltinSuite, SuiteSource
from aos_operator.api.yaml_text import parse_documents
from aos_operator.suites.contents import SuiteContents
from aos_operator.suites.folder import read_folder
from aos_operator.suites.inline import read_inline
from aos_operator.suites.suite import SUITE_FORMAT, Suite


def is_inline_or_builtin(source: SuiteSource) -> bool:
    return source.builtin is not None or source.tasks is not None


def read_inline_or_builtin(source: SuiteSource) -> tuple[Suite, SuiteContents]:
    if source.builtin is BuiltinSuite.STARTER:
        return read_folder(Path(__file__).with_name("starter"))
    if source.builtin is BuiltinSuite.TINY:
        (document,) = parse_documents(Path(__file__).with_name("tiny.yaml").read_bytes())
        source = parse_spec(SuiteSource, document.content)
    assert source.tasks is not None
    contents = SuiteContents()
    return Suite(SUITE_FORMAT, tuple(read_inline(source.tasks, contents))), contents
