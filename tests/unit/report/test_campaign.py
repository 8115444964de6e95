"""A campaign's state, from its runs' resources."""

from typing import Any

import pytest

from aos_operator.api.campaign import Account
from aos_operator.report.campaign import campaign_state, how_to_resume
from tests.campaigns import member


@pytest.mark.parametrize(
    ("runs", "cap"),
    [
        ([member("a"), member("b")], None),
        ([member("a", cap=9), member("b", cap=5), member("c")], 5),
        ([member("a", cap=0), member("b", cap=5)], 0),
        ([member("a", cap=5, ended=1), member("b", cap=9)], 9),
        ([member("a", cap=5, ended=1), member("b")], 5),
        ([member("a", cap=9, ended=2), member("b", cap=5, ended=1), member("c")], 9),
        ([member("a", cap=5, ended=2), member("b", cap=9, ended=1), member("c", ended=3)], 5),
    ],
)
def test_the_lowest_cap_of_the_unfinished_runs_holds_and_else_the_last_to_end(
    runs: list[dict[str, Any]], cap: float | None
) -> None:
    assert campaign_state("spring", runs).cap_usd == cap


def test_every_charge_of_every_run_counts_and_a_retried_runs_trials_do_not() -> None:
    failed = member("a", 0.1, phase="Failed", ended=1)
    retry = member("b", 0.2, cap=1, retryOf={"uid": "uid-a"})
    retry["status"]["model"]["estimatedUsd"] = 0.3
    counts = {"tasks": 1, "proven": 1, "unproven": 0, "leftOut": 0, "trialsRun": 1}
    retry["status"]["preflight"] = counts | {"costUsd": 0.4}

    state = campaign_state("spring", [retry, failed])

    assert (state.spent_usd, state.is_cap_spent) == (1.0, True)
    assert (state.trials_finished, state.trials) == (1, 4)
    assert not state.has_failed
    assert campaign_state("spring", [failed]).has_failed


def test_the_ledger_has_what_a_deleted_or_pruned_run_spent() -> None:
    stored = member("a", cap=5)
    del stored["status"]
    ledger = [
        Account("uid-a", "a", 2 * 10**9, 8, "2026-01-01T02:00:00Z"),
        Account("uid-pruned", "pruned", 10**9, None, "2026-01-01T01:00:00Z"),
    ]

    state = campaign_state("spring", [stored, member("b", 4)], {"uid-a"}, ledger)

    assert [(it.state, it.spent_usd) for it in state.runs] == [("Deleted", 2), ("Running", 4)]
    assert (state.spent_usd, state.cap_usd, state.is_cap_spent) == (7, 8, False)


def test_a_cost_that_is_not_known_is_not_shown_as_nothing() -> None:
    stored = member("a")
    del stored["status"]

    state = campaign_state("spring", [stored, member("b", model={})], {"uid-a"})

    assert [it.spent_usd for it in state.runs] == [None, None]


@pytest.mark.parametrize(
    ("runs", "command"),
    [
        ([member("a", 4, cap=5)], None),
        ([member("a", 5, cap=5, ended=1)], None),
        ([member("a", 5, cap=5), member("b", cap=9), member("c")], "patch benchmarkrun a b -n evals"),
        (
            [member("a", 5, cap=5, ended=1), member("b", model={}), member("c")],
            "patch benchmarkrun c -n evals",
        ),
        ([member("a", 5, cap=5, ended=1), member("b", model={})], "label benchmarkrun b -n evals"),
    ],
)
def test_the_command_that_resumes_a_campaign_names_the_runs_to_change(
    runs: list[dict[str, Any]], command: str | None
) -> None:
    advice = how_to_resume(campaign_state("spring", runs), "-n evals")
    assert command in advice if command else not advice
