"""The parts of `make conformance` that need no cluster: its tasks are readable, and its check can fail."""

from collections import defaultdict

import pytest

from aos_operator.suites.folder import read_folder
from tests.conformance.case import NO_REWARD, REFUSED, Case, Observed, Other
from tests.conformance.cases import CASES
from tests.conformance.comparison import HARBOR, OURS, compare, table
from tests.conformance.writing import write_case

LISTED = Case("t", ours=Other(0, "a reason"))
ACK_DIFFERS = Case("t", ack=Other(0, "a reason"))


def test_suite_check_refuses_exactly_the_tasks_that_say_so(tmp_path):
    for case in CASES:
        write_case(case, tmp_path, defaultdict(lambda: "example.com/built:1"))
    suite, _ = read_folder(tmp_path)
    refused = {it.name for it in CASES if it.ours and it.ours.result == REFUSED}
    assert {it.id for it in suite.unsupported_tasks} == refused
    assert len(suite.tasks) + len(refused) == len(CASES)


@pytest.mark.parametrize(
    ("case", "harbor", "ours", "expected"),
    [
        (Case("t", docker=1 / 3), 1 / 3, 0.3333333, "1 agree"),
        (Case("t"), 1, 0, "ours gave 0, not 1"),
        (Case("t"), 0, 0, "harbor gave 0, not 1"),
        (Case("t", docker=0), 0, NO_REWARD, "ours gave no reward, not 0"),
        (LISTED, 1, 0, "1 listed differences, 0 wrong"),
        (LISTED, 1, 1, "ours no longer differs"),
        (LISTED, 1, 0.5, "ours gave 0.5, not 0"),
        (ACK_DIFFERS, 0, 1, "1 where ack differs"),
        (ACK_DIFFERS, 0, 0, "ours gave 0, not 1"),
        (ACK_DIFFERS, 1, 1, "harbor no longer differs"),
    ],
)
def test_results_are_compared_with_what_the_task_states(case, harbor, ours, expected):
    assert expected in table(compare([case], {HARBOR: {"t": Observed(harbor)}, OURS: {"t": Observed(ours)}}))


def test_a_task_that_a_side_did_not_report_is_wrong():
    assert table(compare([Case("t")], {OURS: {}})).endswith("1 wrong")
