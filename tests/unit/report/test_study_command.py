"""`aosctl plan --pilot`, on made-up pilots."""

import json
import random

import pytest

from aos_operator import sdk
from tests.runs import run, task, workload
from tests.stand_ins.replayed_run import loaded_server
from tests.stand_ins.sample_runs import MODEL
from tests.stand_ins.stored_run import ORIGIN, Work, stored_run

TASKS = [task(f"t{it}") for it in range(6)]
USUAL = {
    "agent": {"kind": "command", "command": "x"},
    "model": MODEL | {"prices": {"input": 2, "output": 10}},
    "machine": {"sharing": "Container"},
    "workloads": [workload()],
    "policies": [{"kind": "Sequential"}],
    "attempts": 5,
}
STAND_IN = {"agent": {"kind": "reference"}, "model": None}


def manifest(name, **spec):
    return run(name, TASKS, **{key: it for key, it in (USUAL | spec).items() if it is not None})


def tier_of(count):
    return [workload(name=f"w{it}", tier="all", tasks=[f"t{it}"]) for it in range(count)]


@pytest.fixture
def pilot(tmp_path):
    """Each task takes 2 s and 0.01 USD."""

    def stored(name="pilot", reward=None, lost=lambda _: None, **spec):
        rewards = random.Random(name)
        reward = reward or (lambda _: rewards.uniform(0.3, 0.9))
        stored_run(
            tmp_path / name, manifest(name, **spec), lambda trial, _: Work(reward(trial), 2, turns=1), lost
        )
        return tmp_path / name

    return stored


@pytest.fixture
def plan(aosctl, tmp_path):
    def planned(*pilots, detect=5, output="json", **spec):
        (tmp_path / "run.yaml").write_text(json.dumps(manifest("study", **spec)))
        options = [part for it in pilots for part in ("--pilot", it)]
        done = aosctl(
            "plan", "run.yaml", *options, *(["--detect", detect] * (detect is not None)), "-o", output
        )
        if done.exit_code:
            return f"exit {done.exit_code}: {done.stderr}"
        return json.loads(done.stdout) if output == "json" else " ".join(done.stdout.split())

    return planned


def test_it_gives_the_attempts_with_their_range_cost_and_time(pilot, plan):
    found = plan(folder := pilot(), parallelism=4)
    (row,) = found["rows"]
    option, attempts = row["moreAttempts"], found["attempts"]
    assert option["range"][0] < option["attempts"] == attempts < option["range"][1]
    assert 80 <= option["powerPercent"] < 83
    # An attempt has six isolated trials of 2 s, and a stream of 12 s.
    effort = {
        "trials": 7 * attempts,
        "usd": round(0.12 * attempts, 2),
        "seconds": 6 * attempts,
        "fitsOneRun": True,
    }
    assert found["effort"] == option["effort"] == effort
    text = plan(folder, output="text")
    assert f"needs attempts: {attempts} ({7 * attempts} trials, about {0.12 * attempts:.2f} USD" in text
    assert "a pilot needs 3 in the tier" in text
    assert plan(folder, detect=2.5)["attempts"] > 3 * attempts
    assert sdk.plan("run.yaml", pilot=folder, detect=-5).attempts == attempts
    assert len(sdk.plan("run.yaml").trials) == 35


def test_the_time_includes_the_gaps_between_the_pilots_trials(pilot, plan):
    folder = pilot()
    without, start = plan(folder)["effort"], ORIGIN
    for file in sorted(folder.glob("trials/*/0/journal.jsonl")):
        text = file.read_text()
        file.write_text(text.replace(str(ORIGIN), str(start)))
        start += 3 + (2 if '"isolated"' in text.lower() else 12)
    assert plan(folder)["effort"]["seconds"] == without["seconds"] + 3 * without["trials"]


def test_two_pilots_give_a_row_for_each_figure_that_compare_gives(pilot, plan):
    found = plan(
        pilot("a"),
        pilot("b", model=USUAL["model"] | {"name": "other"}, policies=[{"kind": "Fixed"}]),
        detect=20,
    )
    rows = [(it["setting"], it["figure"], it["unit"]) for it in found["rows"]]
    assert rows == [
        ("isolated", "score", "tasks"),
        ("sequential", "score", "workloads"),
        ("sequential", "delta", "workloads"),
    ]
    assert found["attempts"] == max(it["moreAttempts"]["attempts"] for it in found["rows"])
    assert found["effort"]["usd"] == pytest.approx(2 * 0.12 * found["attempts"])


def test_a_floor_is_named_and_more_workloads_are_offered(pilot, plan):
    noise = random.Random(0)
    folder = pilot(
        reward=lambda it: 0.9 - (0.04 * int(it.workload[1]) if it.workload else 0) + noise.uniform(0, 0.02),
        workloads=tier_of(6),
    )
    (row,) = plan(folder, workloads=tier_of(6))["rows"]
    assert (row["moreAttempts"], row["floor"]) == (None, pytest.approx(7.9, abs=0.5))
    more = row["moreUnits"]
    assert (more["attempts"], 15 < more["units"] < 40) == (5, True)
    assert (more["effort"]["trials"], more["effort"]["usd"]) == (
        10 * more["units"],
        pytest.approx(more["units"] / 10),
    )
    assert "no number of attempts promises 80% power" in plan(folder, output="text", workloads=tier_of(6))


def test_a_pilot_of_one_attempt_can_only_size_the_workloads(pilot, plan):
    (row,) = plan(pilot(workloads=tier_of(6), attempts=1), detect=20, workloads=tier_of(6))["rows"]
    assert (row["moreAttempts"], row["moreUnits"]["attempts"]) == (None, 1)
    assert "run at least 2 attempts" in row["notes"][0]


def test_a_pilot_of_some_of_the_workloads_will_do_unless_their_differences_count(pilot, plan):
    folder = pilot(workloads=tier_of(2))
    assert plan(folder, workloads=tier_of(4))["attempts"] < plan(folder, workloads=tier_of(2))["attempts"]
    assert "the pilot has only 2" in plan(folder, workloads=tier_of(5))


def test_a_quiet_pilot_is_told_what_rare_losses_of_a_whole_stream_would_need(pilot, plan):
    (row,) = plan(pilot(reward=lambda it: 0.9 - it.attempt / 100 * bool(it.policy)))["rows"]
    assert (row["moreAttempts"]["attempts"], 110 < row["attemptsIfCollapses"] < 150) == (5, True)
    assert "lose everything" in row["notes"][0]


def test_a_replay_is_no_pilot(plan, tmp_path):
    assert plan(loaded_server(tmp_path)).startswith("exit 2: error: --pilot: sizes a study of agents' scores")


def test_caveats_come_with_the_answer(pilot, plan):
    assert "ran a stand-in" in (found := plan(pilot("a", **STAND_IN), **STAND_IN))["notes"][0]
    assert found["effort"]["usd"] is None
    folder = pilot()
    next(folder.glob("trials/*/0/journal.jsonl")).unlink()
    assert "only its 34 finished trial(s) count" in plan(folder)["notes"][0]
    assert "raise it" in plan(folder, budget={"usd": 0.5})["notes"][-1]
    assert "over a run's limits" in plan(folder, detect=0.1, output="text")
    found = plan(folder, policies=[{"kind": "Sequential", "name": "renamed"}, {"kind": "Fixed"}])
    assert [bool(it["moreAttempts"]) for it in found["rows"]] == [True, False]
    assert (found["attempts"], "no pilot scored it" in found["rows"][1]["notes"][0]) == (None, True)


def test_another_seed_or_a_suite_that_is_only_in_a_store_is_no_mismatch(pilot, plan):
    streams = [workload("Poisson", "1h")]
    folder = pilot(workloads=streams)
    digest = json.loads((folder / "run.json").read_text())["suiteDigest"]
    found = plan(
        folder, workloads=streams, seed=7, suite={"digest": digest, "defaults": {"image": "sandbox"}}
    )
    assert isinstance(found, dict), found
    assert (found["attempts"] > 0, found["notes"]) == (True, [])


@pytest.mark.parametrize(
    ("ran", "planned", "words"),
    [
        ({"attempts": 2}, {}, "too small to show how attempts differ; run at least 3 attempts"),
        ({"reward": lambda it: 0.7 if it.policy else 0.9}, {}, "all gave the same figure, yet up to 53%"),
        ({"lost": lambda _: "a fault"}, {}, "no pilot scored it"),
        (STAND_IN, {}, "ran a stand-in, which says nothing about command"),
        ({"isolated": {"enabled": False}}, {}, "no pilot scored it"),
        ({}, {"policies": [{"kind": "Fixed"}]}, "no pilot scored it"),
        ({}, {"policies": []}, "the run has no delta"),
        ({}, {"model": MODEL | {"name": "other"}}, "differs from the run in model.name; plan with"),
        ({}, {"machine": {"sharing": "Container", "cpu": 2}}, "in machine"),
        ({}, {"isolated": {"timeLimit": "1m"}}, "in isolated.timeLimit"),
        ({}, {"workloads": [workload(name="other")]}, "workloads' names"),
        ({}, {"workloads": [workload(tasks=["t0"])]}, "workloads' tasks"),
        ({}, {"workloads": [workload(limit="1m")]}, "workloads' time limits"),
        (
            {"workloads": [workload(limit="1h")]},
            {"workloads": [workload("Poisson", "1h")]},
            "workloads' arrivals",
        ),
        ({}, {"detect": None}, "--detect: is needed with --pilot"),
        ({}, {"detect": "nan"}, "--detect: must be from 0.1 to 100"),
        ({}, {"detect": 0}, "--detect: must be from 0.1 to 100"),
    ],
)
def test_a_pilot_that_cannot_give_a_right_answer_is_refused(pilot, plan, ran, planned, words):
    said = plan(pilot(**ran), **planned)
    assert (str(said).startswith("exit 2"), words in said) == (True, True), said


def test_the_pilots_must_be_one_or_two_real_runs(pilot, plan, aosctl):
    folder = pilot()
    assert "give one run for a delta, or two" in plan()
    assert "(found 3)" in plan(folder, folder, folder)
    assert "names one run twice" in plan(folder, folder)
    aosctl("simulate", "run.yaml", "--profiles", folder, "--to", "out")
    assert "is a simulation" in plan("out/")
    assert "give one FILE" in aosctl("plan", "run.yaml", "run.yaml", "--pilot", folder, "--detect", 5).stderr
