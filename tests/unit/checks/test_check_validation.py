from importlib.util import find_spec

import pytest

from aos_operator.api.checks import Check
from aos_operator.suites.checks import find_check_problems

OUT = {"path": "out"}
BOTH = OUT | {"reference": "ref"}


@pytest.mark.parametrize("kind", Check.known_kinds())
def test_each_kind_has_its_module(kind):
    assert find_spec(f"aos_operator.grading.checks.{kind}")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "give exactly one of exact, hash, number, json, "),
        ({"exact": OUT}, "exact.expected: is required"),
        ({"exact": BOTH | {"expected": ""}}, "exact.reference: give expected or reference"),
        ({"exact": OUT | {"reference": "reef"}}, "did you mean 'ref'"),
        ({"number": {"path": "/tests/out", "expected": 1}}, "number.path: overlaps /tests"),
        ({"json": OUT | {"expected": "{'a': 1}"}}, "json.expected: is not JSON"),
        ({"table": BOTH | {"keys": ["a b"], "ignoreColumns": ["A_B"]}}, "'A_B' is also in keys"),
        ({"mesh": BOTH | {"within": 2, "zeroAt": 1}}, "mesh.zeroAt: must be more than within"),
        ({"probe": {"command": "true\r\n"}}, "probe.command: holds CRLF"),
        ({"probe": {"command": "\ufefftrue"}}, "probe.command: starts with a byte order mark"),
    ],
)
def test_what_the_schema_lets_through_is_rejected_with_its_field(fields, words):
    (problem,) = find_check_problems([Check.model_validate({"name": "it"} | fields)], ["ref"], "checks")
    assert words in str(problem)
