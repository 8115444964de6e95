"""The sentence, the paired differences and the cost that open a comparison and a leaderboard."""

import csv
import json
import random

import pytest

from aos_operator import sdk
from aos_operator.report.comparison import comparison_tables
from aos_operator.report.leaderboard import leaderboard_tables
from aos_operator.report.tables import report_tables
from tests.runs import ROOT, workload
from tests.stand_ins.sample_runs import MODEL, noisy_run, rush
from tests.stand_ins.stored_run import Work, stored_run

TWO_POLICIES = [{"kind": "Sequential"}, {"kind": "Fixed"}]


def facts(found):
    return {it.label: it.text for it in found.finding.facts}


def unfinish(folder):
    stored = json.loads((folder / "run.json").read_text())
    stored["resource"]["status"]["phase"] = "Running"
    stored["resource"]["status"]["progress"]["trials"] += 1
    (folder / "run.json").write_text(json.dumps(stored))
    return folder


def test_pairing_shows_a_difference_that_overlapping_intervals_hide(tmp_path):
    old, new = noisy_run(tmp_path, "old"), noisy_run(tmp_path, "new", 0.05, displayName="New prompt")
    board, comparison = sdk.leaderboard(old, new), sdk.compare(old, new)
    higher, lower = (it.result.intervals.stream_score for it in board.standings)
    assert higher[0] < lower[1]
    assert board.finding.sentence == "Of the two runs, New prompt scored 5.0 points higher than old."
    assert comparison.finding.sentence == "In streams, New prompt scored 5.0 points higher than old."
    assert board.finding.difference == comparison.finding.difference
    low, high = comparison.finding.difference.interval
    assert 4 < low < 5 < high < 6
    assert f"95% interval {low:+.1f} to {high:+.1f}" in facts(board)["Paired difference"]
    assert facts(board)["Cost"] == "Each run: 0.64 USD (0.01 USD a task)."
    assert [(it.label, it.is_clear) for it in board.charts[0].rows] == [("old", True)]


def test_an_interval_that_holds_0_is_no_clear_difference(tmp_path):
    finding = sdk.compare(noisy_run(tmp_path, "old"), noisy_run(tmp_path, "new", 0.002)).finding
    assert finding.difference.difference > 0.1
    assert finding.sentence == "In streams, there is no clear difference between new and old."


@pytest.mark.parametrize(("attempts", "why"), [(1, "too little data"), (5, "did not vary")])
def test_a_difference_without_an_interval_says_why_and_names_stand_ins(tmp_path, attempts, why):
    old = stored_run(tmp_path / "old", rush("old", attempts=attempts))
    new = stored_run(tmp_path / "new", rush("new", attempts=attempts), lambda *_: Work(0.5))
    for found in (sdk.compare(old, new), sdk.leaderboard(old, new)):
        assert found.finding.sentence.endswith("how sure that is; each is a stand-in for a model.")
        assert why in facts(found)["Paired difference"]
        assert facts(found)["Cost"] == "Each run: none, since it has no model."


def test_no_policy_is_picked_for_its_result(tmp_path):
    def work(trial, _):
        return Work({"sequential": 0.8, "fixed-2": 0.2}.get(trial.policy, 0.5) + trial.attempt / 1000, 1)

    old = stored_run(tmp_path / "old", rush("old", attempts=5), lambda *_: Work(0.503, 1))
    sentence = sdk.compare(old, stored_run(tmp_path / "new", rush("new", attempts=5), work)).finding.sentence
    assert sentence.startswith("In streams, averaged over 2 policies, there is no clear difference")
    assert "which run is ahead depends on the tier or setting" in sentence


def test_a_leaderboard_says_how_its_two_were_picked(tmp_path):
    spec = {"policies": TWO_POLICIES, "workloads": [workload(name="x"), workload(name="y")], "attempts": 3}
    runs = [noisy_run(tmp_path, name, gain, **spec) for name, gain in {"a": 0, "b": 0.2, "c": 0.1}.items()]
    board = sdk.leaderboard(runs)
    opening = "At the top of 3 runs, each under its best policy and averaged over 2 tiers, b under "
    assert board.finding.sentence.startswith(opening)
    assert " higher than c under " in board.finding.sentence
    assert facts(board)["The rest"].endswith("clearly ahead of 2 of the 2 other runs.")
    assert facts(board)["Cost"].endswith("All 3 runs: 1.80 USD.")
    assert [it.label for it in board.charts[1].rows] == [f"{it}: fixed-2 minus sequential" for it in "abc"]


def test_a_better_agent_can_have_the_same_delta(tmp_path):
    def better(name, gain):
        def work(trial, task):
            luck = random.Random(f"{name}{trial.policy}{trial.attempt}{task}").random() / 10
            return Work(gain + luck + (0.1 if trial.policy else 0.4), 1)

        return stored_run(tmp_path / name, rush(name, attempts=8), work)

    comparison = sdk.compare(better("old", 0), better("new", 0.3))
    assert comparison.finding.difference.interval[0] > 25
    assert "The interval holds 0" in facts(comparison)["Difference of the deltas"]
    assert [it.deltas and round(it.deltas.a, -1) for it in comparison.rows] == [None, -30, -30]


def test_two_deltas_can_be_more_than_100_points_apart(tmp_path):
    def run(name, alone):
        def work(trial, _):
            return Work(abs(1 - alone - trial.attempt / 100) if trial.policy else alone, 1)

        return stored_run(tmp_path / name, rush(name, attempts=5), work)

    deltas = sdk.compare(run("old", 1), run("new", 0)).rows[1].deltas
    assert 180 < deltas.interval[0] < deltas.difference == 194 < deltas.interval[1] <= 200


def test_an_unfinished_run_has_scores_so_far_and_no_interval(tmp_path):
    old, new = noisy_run(tmp_path, "old"), unfinish(noisy_run(tmp_path, "new", 0.05))
    comparison, board = sdk.compare(old, new), sdk.leaderboard(old, new)
    assert comparison.finding.sentence.startswith("So far in streams, new scored 5.0 points higher")
    assert comparison.finding.sentence.endswith("; new is incomplete.")
    assert "no interval until every trial has finished" in facts(comparison)["Paired difference"]
    assert comparison.summaries[1].cost == "0.64 USD so far"
    assert ([it.run for it in board.standings], [it.run for it in board.so_far]) == (["old"], ["new"])
    assert board.finding.sentence.endswith("1 incomplete run(s) are not ranked.")
    assert "none: unfinished" in leaderboard_tables(board)[1].rows[0]
    assert sdk.leaderboard(new).finding.sentence == "No run is complete, so none is ranked."


def test_unlike_runs_give_no_difference_or_say_that_they_are_unlike(tmp_path):
    runs = noisy_run(tmp_path, "old"), noisy_run(tmp_path, "new", 0.1, machine={"cpu": "8"})
    refusal = "new cannot be compared with old, since they differ in machine."
    assert (sdk.compare(*runs).finding.sentence, sdk.leaderboard(runs).finding.difference) == (refusal, None)
    for forced in (sdk.compare(*runs, force=True), sdk.leaderboard(runs, force=True)):
        assert forced.finding.sentence.endswith("so this is not like for like.")


def test_a_cost_that_is_not_known_is_not_0(tmp_path):
    folder = stored_run(tmp_path, rush(model=MODEL))
    assert sdk.leaderboard(folder).summaries[0].cost == "not known, since it has no model.prices"


def test_runs_of_one_display_name_are_told_apart_and_stay_comparable(tmp_path):
    old, new = (noisy_run(tmp_path, it, displayName="Nightly", notes=it) for it in ("old", "new"))
    comparison = sdk.compare(old, new)
    assert (comparison.heading, comparison.card_differences) == ("Nightly (new) against Nightly (old)", {})
    assert [it.title for it in sdk.leaderboard(old, old).summaries] == ["Nightly (old)", "Nightly (old) (2)"]


def test_compare_writes_every_form_and_keeps_its_exit_code(aosctl, tmp_path):
    old, new = noisy_run(tmp_path, "old", 0.1), noisy_run(tmp_path, "new")
    sentence = sdk.compare(old, new).finding.sentence
    for suffix in ("html", "md", "json", "txt", "csv"):
        assert aosctl("compare", old, new, "--fail-on-drop", 5, "--file", f"out.{suffix}").exit_code == 1
        assert suffix == "csv" or sentence in (tmp_path / f"out.{suffix}").read_text()
    assert (tmp_path / "out.html").read_text().count("Regression: w/fixed-2 fell by") == 1
    assert (tmp_path / "out.html").read_text() == sdk.html_comparison(sdk.compare(old, new, fail_on_drop=5))
    _, row = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["deltas.interval.high"]) < -9


def test_every_table_with_a_delta_has_its_interval_or_the_reason(tmp_path):

    for attempts, cell in {1: "none: too little data", 5: "none: did not vary"}.items():
        run = stored_run(tmp_path / str(attempts), rush(attempts=attempts))
        tables = [
            *report_tables(sdk.report(run)).values(),
            *comparison_tables(sdk.compare(run, run)),
            *leaderboard_tables(sdk.leaderboard(run)),
        ]
        beside = [
            {row[it.headings.index("Delta") + 1] for row in it.rows}
            for it in tables
            if "Delta" in it.headings
        ]
        assert beside == [{cell}] * 5


def test_the_sentence_says_that_runs_are_simulated(tmp_path):
    for name in "ab":
        sdk.simulate(ROOT / "examples/run.yaml", attempts=1, to=tmp_path / name)
    comparison = sdk.compare(tmp_path / "a", tmp_path / "b")
    assert comparison.finding.sentence.endswith("; each is simulated.")
    assert facts(comparison)["Cost"] == "Each run: none, since it is simulated."
