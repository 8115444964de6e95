"""The table that `aosctl run` and `aosctl watch` end with."""

import pytest
from rich.console import Console

from aos_operator.api.status import Intervals, Result
from aos_operator.cli.progress import _results_table

SURE, STEADY = Intervals(basis="streams", delta=[-50.4, -34.6]), Intervals(basis="streams")


@pytest.mark.parametrize(
    ("intervals", "expected"),
    [
        ([SURE, SURE], ["-42.5 -50.4 to -34.6"]),
        ([SURE, STEADY], ["-42.5 -50.4 to -34.6", "-42.5 none: did not vary"]),
        ([Intervals(note="too little")] * 2, ["No delta has an interval: too little data."]),
        ([None, None], ["No delta has an interval: unfinished."]),
    ],
)
def test_a_delta_has_its_interval_or_the_reason_for_none(intervals, expected):
    figures = {
        "tier": "rush",
        "policy": "sequential",
        "isolatedScore": 85,
        "streamScore": 42.5,
        "delta": -42.5,
    }
    console = Console(width=80)
    with console.capture() as printed:
        console.print(_results_table([Result(**figures, intervals=it) for it in intervals]))
    assert [it for it in expected if it in " ".join(printed.get().split())] == expected
