"""A simulation replays a few real trials, and must be no surer than they are."""

import json
import random

import pytest

from aos_operator.planning.manifests import validate_manifest
from aos_operator.simulator.prediction import predict
from aos_operator.simulator.profile import Profile, Profiles
from aos_operator.simulator.run import Simulation
from tests.runs import run, task, workload
from tests.stand_ins.stored_run import Work, stored_run
from tests.unit.simulator.simulated import MACHINE, phase

POLICIES = [{"kind": "Sequential"}, {"kind": "Fixed"}]


@pytest.fixture
def simulate(aosctl, tmp_path):
    def simulated(*options, real_attempts=5, workloads=1, name="pilot", lost=lambda _: None):
        streams = [workload(name=f"w{it}", tier="all") for it in range(workloads)]
        tasks, machine = list(map(task, "abc")), MACHINE | {"memory": "4Gi"}
        manifest = run(
            name, tasks, attempts=real_attempts, machine=machine, workloads=streams, policies=POLICIES
        )
        rewards = random.Random(name)
        by_attempt = [rewards.uniform(0.2, 0.8) for _ in range(real_attempts + 1)]
        stored_run(tmp_path / name, manifest, lambda trial, _: Work(by_attempt[trial.attempt], 2), lost)
        (tmp_path / "run.yaml").write_text(json.dumps(manifest))
        return as_json("simulate", "run.yaml", "--profiles", name, *options)

    def as_json(*arguments):
        done = aosctl(*arguments, "-o", "json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    simulated.as_json = as_json
    return simulated


@pytest.mark.parametrize("workloads", [1, 3, 5])
def test_more_simulated_attempts_or_workloads_leave_the_real_runs_interval(simulate, workloads):
    simulate(name="pilot", workloads=1)
    real = simulate.as_json("report", "pilot/")["results"][0]["intervals"]["streamScore"]
    found = simulate("--attempts", "30", "--to", "out", workloads=workloads, name="pilot")
    result = found["predictions"][0]["result"]
    low, high = result["intervals"]["streamScore"]
    assert [low, high] == pytest.approx(real, abs=1.5)
    assert f"(95% interval {low:.1f} to {high:.1f})" in found["advice"][0]
    assert "rest on 5 real attempt(s)" in found["notes"][1]
    assert simulate.as_json("report", "out/")["results"][0] == result


def test_a_comparison_of_simulations_is_no_surer_than_that_of_their_real_runs(simulate):
    for name in "ab":
        simulate("--attempts", "30", "--to", f"{name}-out", name=name)
    real, simulated = (
        simulate.as_json("compare", *folders)["rows"][-1]["scores"]["interval"]
        for folders in (("a/", "b/"), ("a-out/", "b-out/"))
    )
    assert simulated == pytest.approx(real, abs=1.5)


@pytest.mark.parametrize(
    "pilot",
    [{"real_attempts": 4}, {"lost": lambda trial: trial.task == "b" and trial.attempt == 2 and "a fault"}],
)
def test_too_few_real_attempts_give_no_interval_however_many_are_simulated(simulate, pilot):
    found = simulate("--attempts", "30", "--no-journals", **pilot)
    assert "streamScore" not in found["predictions"][0]["result"]["intervals"]
    assert "as many real attempts of each task" in found["notes"][-1]
    assert "(no interval)" in found["advice"][0]


def test_a_folder_that_does_not_say_how_many_attempts_were_real_has_no_interval(simulate, tmp_path):
    simulate("--attempts", "10", "--to", "out")
    stored = json.loads((tmp_path / "out/run.json").read_text())
    del stored["design"]["recordedAttempts"]
    (tmp_path / "out/run.json").write_text(json.dumps(stored))
    assert "streamScore" not in simulate.as_json("report", "out/")["results"][0]["intervals"]


def test_more_than_100_attempts_can_be_simulated_and_too_many_are_refused(simulate, aosctl):
    assert simulate("--attempts", "101", "--no-journals")["predictions"][0]["result"]["scored"] == 303
    for attempts, words in ((10_001, "from 1 to 10000"), (5000, "lower attempts to 4000")):
        assert words in aosctl("simulate", "run.yaml", "--profiles", "pilot", "--attempts", attempts).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("real_attempts", "attempts", "workloads"), [(5, 15, 1), (5, 7, 1), (6, 12, 2)])
def test_the_interval_covers_the_score_that_endless_real_attempts_would_give(
    real_attempts, attempts, workloads
):
    rng, names, rounds = random.Random(0), "abcd", 300

    def predicted(recorded, simulated):
        streams = [workload(limit="8s", name=f"w{it}", tier="all") for it in range(workloads)]
        spec = {"attempts": simulated, "workloads": streams, "isolated": {"enabled": False}}
        plan = validate_manifest(
            run("run", list(map(task, names)), machine=MACHINE, policies=POLICIES[:1], **spec)
        )
        # A slow task keeps later ones from finishing, so a stream's losses are correlated.
        by_task = {
            name: [Profile([phase(rng.uniform(0.5, 4))], rng.random()) for _ in range(recorded)]
            for name in names
        }
        profiles = Profiles("a test", by_task, True, recorded_attempts=recorded)
        return predict(Simulation("run", plan, "", profiles), 1, None)[0]

    truth = predicted(1200 // workloads, 1200 // workloads).result.stream_score
    found = [predicted(real_attempts, attempts).interval for _ in range(rounds)]
    covered = sum(low <= truth <= high for low, high in found) / rounds
    print(f"covered {covered:.1%}")
    assert 0.91 <= covered <= 0.98
