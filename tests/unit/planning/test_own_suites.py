"""What a run makes of a folder of tasks."""

import dataclasses
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.egress import CLOSED, PUBLIC, EgressScope
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.resolution import glob_matcher
from aos_operator.planning.reuse import regrading_problems
from aos_operator.planning.task_validation import gpu_problems, task_warnings
from aos_operator.stream.terms import Sharing
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest
from aos_operator.suites.variables import expand_variables
from tests.runs import run, task
from tests.task_folders import SANDBOX, aos_workload, harbor_task


def plan_for(folder, suite=None, **spec):
    read, _ = read_folder(folder)
    return validate_manifest(run(suite={"digest": compute_suite_digest(read)} | (suite or {}), **spec), read)


@given(st.text("ab*?.", max_size=6), st.text("ab.\n", max_size=6))
def test_globs_match_as_a_shells_do(glob, text):
    assert glob_matcher([glob])(text) == fnmatchcase(text, glob)


def test_an_unsupported_task_stops_the_run_until_it_is_excluded(tmp_path):
    harbor_task(tmp_path / "a[1]", '[task]\nname = "a[1]"\nkeywords = ["quick"]\n' + SANDBOX)
    harbor_task(tmp_path / "b")
    harbor_task(tmp_path / "win", '[environment]\nos = "windows"')
    with pytest.raises(InvalidInputError, match=r"task 'win' cannot be run.*windows"):
        plan_for(tmp_path)
    for select, ids in (
        ({"exclude": ["w*"]}, ["a[1]", "b"]),
        ({"tags": ["qu*"]}, ["a[1]"]),
        ({"tasks": ["a[1]", "?"], "exclude": ["b"]}, ["a[1]"]),
    ):
        assert list(plan_for(tmp_path, {"select": select}).used_tasks) == ids
    with pytest.raises(InvalidInputError, match="'quik' matches no tag; did you mean 'quick'"):
        plan_for(tmp_path, {"select": {"tags": ["quik"]}})


def test_defaults_fill_only_what_a_task_omits(tmp_path):
    harbor_task(tmp_path / "bare", "")
    harbor_task(tmp_path / "own")
    with pytest.raises(InvalidInputError, match=r"defaults\.image: task 'bare' names no image"):
        plan_for(tmp_path)
    bare, own = plan_for(
        tmp_path, {"defaults": {"image": "mine:1", "resources": {"cpu": "2"}}}
    ).tasks.values()
    assert (bare.environment.image, bare.environment.millicores) == ("mine:1", 2000)
    assert (own.environment.image, own.environment.millicores) == ("aos-operator/sandbox:local", 250)


def test_overrides_let_a_task_run_on_a_smaller_machine(tmp_path):
    harbor_task(tmp_path, SANDBOX.replace("0.25", "16"))
    with pytest.raises(InvalidInputError, match=r"needs 16 and the machine has 4.*suite\.overrides"):
        plan_for(tmp_path)
    (it,) = plan_for(tmp_path, {"overrides": {"cpu": "2"}}).tasks.values()
    assert (it.environment.millicores, it.environment.memory_bytes) == (2000, 128 * 2**20)


def test_a_suites_workloads_share_a_container_and_scale_in_time(tmp_path):
    aos_workload(tmp_path / "heavy/x", {"a": 0, "b": 100})
    aos_workload(tmp_path / "medium/y", {"c": 0})
    plan = plan_for(tmp_path, {"timeScale": 0.01, "select": {"workloads": ["heavy"]}})
    (workload,) = plan.workloads.values()
    assert (plan.machine.sharing, plan.machine.size.millicores) == (Sharing.CONTAINER, 250)
    assert [(it.task, it.due) for it in plan.schedule(workload, attempt=1)] == [("a", 0), ("b", 1)]
    assert workload.time_limit == "144.000s"


def test_variables_come_from_the_run_and_never_from_our_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "ours")
    harbor_task(tmp_path, SANDBOX + '[verifier]\nenv = {A = "${TOKEN}", B = "${OTHER:-x}"}')
    with pytest.raises(InvalidInputError, match="needs TOKEN; give a value"):
        plan_for(tmp_path)
    (it,) = plan_for(tmp_path, grading={"env": {"TOKEN": "t"}}).tasks.values()
    assert expand_variables(it.steps[0].grader.env, {"TOKEN": "${OTHER}"}) == {"A": "${OTHER}", "B": "x"}
    assert expand_variables(it.steps[0].grader.env, {}) == {"A": "", "B": "x"}


@pytest.mark.parametrize(
    ("count", "kind", "words"), [(0, "", "gpu.perPod is 0"), (1, "T4", "type h100"), (1, "H100", None)]
)
def test_gpus_that_the_cluster_lacks_reject_the_task(tmp_path, count, kind, words):
    plan = plan_for(harbor_task(tmp_path, SANDBOX + 'gpus = 1\ngpu_types = ["H100"]'))
    assert [words in it.message for it in gpu_problems(plan, count, kind)] == [True] * bool(words)


@pytest.mark.parametrize(
    ("toml", "reach", "is_warned"),
    [
        ("", PUBLIC, False),
        ("allow_internet = false", CLOSED, False),
        (
            'network_mode = "allowlist"\nallowed_hosts = ["a.example"]',
            EgressScope(False, {"a.example"}),
            False,
        ),
        ('network_mode = "allowlist"\nallowed_hosts = ["*.example"]', PUBLIC, True),
        ('[agent]\nnetwork_mode = "no-network"', PUBLIC, True),
    ],
)
def test_a_tasks_own_network_limit_narrows_its_pod_or_is_warned_of(tmp_path, toml, reach, is_warned):
    plan = plan_for(harbor_task(tmp_path, SANDBOX + toml))
    assert plan.egress(plan.used_tasks[0]) == reach
    assert ["more of the network" in it for it in task_warnings(plan)] == [True] * is_warned


@pytest.mark.parametrize(
    ("grading", "words"),
    [({"mode": "Separate"}, "sees nothing"), ({"artifacts": ["/logs"]}, "must not overlap")],
)
def test_grading_that_cannot_work_is_rejected(grading, words):
    with pytest.raises(InvalidInputError, match=words):
        validate_manifest(run(grading=grading))


@pytest.mark.parametrize(
    ("changes", "spec", "words"),
    [
        ({"test": "false", "artifacts": ["/out/a"]}, {}, None),
        ({"artifacts": ["/other"]}, {}, "did not store /other"),
        ({"instruction": "Do more."}, {}, "asks for something else"),
        ({"id": "b"}, {}, "must have the tasks and workloads"),
        ({}, {"attempts": 2}, "must be as in the run"),
    ],
)
def test_only_the_same_trials_can_be_graded_again(changes, spec, words):
    earlier = validate_manifest(run(tasks=[task("a", artifacts=["/out"])]))
    plan = validate_manifest(run(tasks=[task("a", artifacts=["/out"]) | changes], **spec))
    assert [words in it.message for it in regrading_problems(plan, earlier)] == [True] * bool(words)


def test_a_probe_of_a_fresh_pod_is_never_silent():
    checks = [{"name": "kept", "probe": {"command": "test -e /etc/keep"}}]
    tasks = [task("a", test=None, checks=checks, artifacts=["/out"])]
    in_place, apart = (
        validate_manifest(run(tasks=tasks, grading={"mode": it})) for it in ("InPlace", "Separate")
    )
    assert ["fresh pod" in it for it in task_warnings(apart)] == [True]
    assert ["sandbox that is gone" in it.message for it in regrading_problems(apart, in_place)] == [True]


def test_a_grader_that_now_reads_the_trajectory_cannot_grade_earlier_outputs():
    earlier = validate_manifest(run(tasks=[task("a", artifacts=["/out"])]))
    tasks = tuple(replace(it, needs_trajectory=True) for it in earlier.suite.tasks)
    plan = dataclasses.replace(earlier, suite=replace(earlier.suite, tasks=tasks))
    assert ["stored no trajectory" in it.message for it in regrading_problems(plan, earlier)] == [True]
