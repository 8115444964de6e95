import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from aos_operator import sdk
from aos_operator.cli.main import app
from tests.runs import ROOT, run, task, workload
from tests.stand_ins.sample_runs import rush
from tests.stand_ins.stored_run import Work, stored_run

PROFILES = "format: 1\ntasks:\n  - id: '*'\n    phases: [{time: 30s}, {time: 10s, cores: 1, memory: 100Mi}]\n"


@pytest.fixture
def aosctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "profiles.yaml").write_text(PROFILES)
    write_run(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


def write_run(folder, **spec):
    defaults = {
        "tasks": [task(f"t{number}") for number in range(8)],
        "machine": {"sharing": "Container", "cpu": 4, "memory": "8Gi"},
        "workloads": [{"name": "w", "arrivals": {"mean": "4s", "stddev": "0s"}, "timeLimit": "110s"}],
        "policies": [{"kind": "Sequential"}, {"kind": "Adaptive"}],
    }
    (folder / "run.yaml").write_text(json.dumps(run(**defaults | spec)))


def predicted(aosctl, *options):
    done = aosctl("simulate", "run.yaml", "--profiles", "profiles.yaml", "-o", "json", *options)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_the_readers_take_its_journals_and_each_says_that_they_are_simulated(aosctl):
    rows, folder = predicted(aosctl)["predictions"], "results/run-simulated"
    assert [it["result"]["streamScore"] for it in rows] == [25, 100]
    assert json.loads(aosctl("report", folder, "-o", "json").stdout)["results"] == [
        it["result"] for it in rows
    ]
    predicted(aosctl, "--to", "again")
    for command in (
        *(("report", folder, "-o", form) for form in ("text", "json", "markdown", "html", "csv")),
        ("report", folder, "-o", "csv", "--rows", "results"),
        ("report", folder, "again/"),
        ("compare", folder, "again/"),
        ("explain", folder),
        ("explain", folder, "--task", "t7"),
    ):
        done = aosctl(*command)
        assert (done.exit_code, "simulated" in done.stdout.lower()) == (0, True), command
    assert "admitted at" in done.stdout
    for rejected in (("export", folder), ("simulate", "run.yaml", "--profiles", folder)):
        assert "is a simulation" in aosctl(*rejected).stderr


def test_a_sweep_finds_the_smallest_machine_and_the_fewest_slots(aosctl, tmp_path):
    found = predicted(aosctl, "--slots", "1-4, 8", "--cpu", "250m,2,4", "--rate", "1,0.1", "--plot", "p.html")
    assert len(found["predictions"]) == 6 * 3 * 2
    assert "are 2 CPU and 8Gi under fixed-4, with 100.0" in found["advice"][1]
    assert "at 0.1 times the rate: the best score is 25.0" in found["advice"][0]
    assert aosctl("report", found["predictions"][-1]["folder"]).exit_code == 0
    assert "SIMULATED" in (tmp_path / "p.html").read_text()


def test_the_example_needs_no_profiles_and_takes_its_agents_pauses(aosctl):
    done = aosctl("simulate", ROOT / "examples/run.yaml", "-o", "json", "--no-journals")
    sequential, *_, adaptive = (it["result"] for it in json.loads(done.stdout)["predictions"])
    assert sequential["neverStartedPercent"] > 30
    assert adaptive["streamScore"] == adaptive["isolatedScore"] == 100


def test_the_desktop_suite_needs_no_profiles_either(aosctl):
    done = aosctl("simulate", ROOT / "examples/desktop.yaml", "-o", "json", "--no-journals")
    assert [it["result"]["streamScore"] for it in json.loads(done.stdout)["predictions"]] == [100, 100]


def test_the_example_of_a_file_of_profiles_needs_more_than_two_slots(aosctl):
    example = ROOT / "examples/simulation"
    done = aosctl("simulate", example / "run.yaml", "--profiles", example / "profiles.yaml", "--no-journals")
    assert "4 CPU and 8Gi under adaptive" in done.stdout


def test_it_replaces_only_its_own_files(aosctl, tmp_path):
    predicted(aosctl, "--to", "out", "--cpu", "1,2", "--plot", "out/p.html")
    predicted(aosctl, "--to", "out", "--attempts", "2")
    (tmp_path / "out/trials/notes.txt").write_text("mine")
    predicted(aosctl, "--to", "out")
    left = {it.name for it in (tmp_path / "out").iterdir()}
    assert left == {"SIMULATED.txt", "run.json", "suite.json", "trials", "p.html"}
    assert len(list((tmp_path / "out/trials").iterdir())) == 8 + 2 + 1
    done = aosctl("simulate", "run.yaml", "--profiles", "profiles.yaml", "--to", ".")
    assert (done.exit_code, "holds no simulation" in done.stderr) == (2, True)


def test_an_agent_policy_is_skipped_with_a_note(aosctl, tmp_path):
    agent = {"kind": "acp", "command": "true"}
    policies = [{"kind": "Agent"}, {"kind": "Agent", "delivery": "Messages"}, {"kind": "Fixed"}]
    write_run(tmp_path, agent=agent, policies=policies)
    found = predicted(aosctl)
    assert [it["result"]["policy"] for it in found["predictions"]] == ["fixed-2"]
    assert found["notes"][1].endswith("left out: agent, agent-messages.")


@pytest.mark.parametrize(
    ("profiles", "options", "spec", "words"),
    [
        (
            PROFILES.replace("30s", "30"),
            [],
            {},
            "profiles.yaml:4: tasks[0].phases[0].time: must be a duration",
        ),
        (PROFILES.replace("cores", "core"), [], {}, "did you mean 'cores'"),
        (PROFILES.replace("format: 1", "format: 2"), [], {}, "profiles.yaml:1: format"),
        (PROFILES.replace("*", "t0"), [], {}, "lack 't1' and 6 more"),
        ("", [], {}, "must be one YAML document"),
        (PROFILES, ["--slots", "0"], {}, "--slots: must be a number from 1"),
        (PROFILES, ["--slots", "1-16"], {}, "--slots: with the run's other policies that is 17"),
        (PROFILES, ["--memory", "8GB"], {}, "--memory: must be a quantity such as 512Mi"),
        (PROFILES, ["--rate", "nan"], {}, "--rate: must be a number"),
        (PROFILES, ["--cpu", "50m"], {}, "needs 100m and the machine has 50m"),
        (
            PROFILES,
            [],
            {"workloads": [workload("External")], "policies": [{"kind": "Fixed"}]},
            "as a Schedule",
        ),
        (PROFILES, [], {"policies": []}, "none to simulate"),
    ],
)
def test_bad_input_is_named(aosctl, tmp_path, profiles, options, spec, words):
    (tmp_path / "profiles.yaml").write_text(profiles)
    write_run(tmp_path, **spec)
    done = aosctl("simulate", "run.yaml", "--profiles", "profiles.yaml", *options)
    assert (done.exit_code, words in done.stderr) == (2, True), done.output
    assert not (tmp_path / "results").exists()


def test_it_imports_nothing_that_only_unix_or_a_cluster_has(aosctl):
    script = (
        "import sys\nfor name in ('fcntl', 'pwd', 'grp', 'resource', 'termios', 'kubernetes', 'kopf'):\n"
        "    sys.modules[name] = None\nfrom aos_operator.cli.main import main\nmain()"
    )
    arguments = ["simulate", "run.yaml", "--profiles", "profiles.yaml", "--plot", "p.html"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_runs_pause_is_added_to_a_pilot_that_had_none_and_cannot_replace_another(tmp_path):
    def paused(mean):
        agent = {"kind": "reference"} | ({"pause": {"mean": mean}} if mean else {})
        return rush(agent=agent, policies=[{"kind": "Sequential"}])

    def score(pilot, planned):
        folder = stored_run(tmp_path / f"{pilot}-{planned}", paused(pilot), lambda *_: Work(seconds=5))
        return sdk.simulate(paused(planned), profiles=folder).predictions[0].result.stream_score

    assert [score("", ""), score("", "5s"), score("5s", "5000ms")] == [100, 50, 100]
    with pytest.raises(sdk.InvalidInputError, match=r"had another agent\.pause"):
        score("5s", "9s")
