"""Which user a task's commands run as, given its image's configuration."""

import dataclasses

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.planning.images import grader_user
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.reuse import RETRY_OF, reuse_problems
from aos_operator.planning.validation import build_plan
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import ImageConfig
from tests.ale_tasks import ale_task
from tests.runs import run, task
from tests.task_folders import aos_workload, harbor_task

READY_MADE = '[environment]\ndocker_image = "ready:1"\n'
AOS_BENCH_SINGLE = '[metadata]\nsetting = "individual"\nparent_stream = "s"\n'
CHECKS = [{"name": "n", "probe": {"command": "true"}}]
PUSHED = {"digest": "sha256:" + "0" * 64, "defaults": {"image": "default:1"}}


def plan_of(folder, user="app", **spec):
    """Every image has this USER."""
    plan = RunPlan(parse_spec(RunSpec, run(**{"suite": PUSHED} | spec)["spec"]), read_folder(folder)[0])
    return dataclasses.replace(plan, image_configs=dict.fromkeys(plan.images, ImageConfig(user=user)))


def users(plan):
    (only,) = plan.tasks.values()
    return only.agent_user(only.steps[0]), grader_user(only, only.steps[0])


@pytest.mark.parametrize(
    ("make", "user"),
    [
        (lambda it: harbor_task(it, READY_MADE), "app"),
        (lambda it: harbor_task(it, AOS_BENCH_SINGLE + READY_MADE), "app"),
        (
            lambda it: harbor_task(it, test=None, files={"checks.yaml": f"version: 1\nchecks: {CHECKS}"}),
            "app",
        ),
        (lambda it: aos_workload(it, {"a": 0}, READY_MADE), "app"),
        (ale_task, None),
    ],
    ids=["Harbor", "AOS-Bench task", "Harbor with checks", "AOS-Bench workload", "ALE"],
)
def test_the_format_decides_whether_the_images_user_counts(tmp_path, make, user):
    make(tmp_path)
    plan = plan_of(tmp_path)
    assert (users(plan), plan.agent_is_root) == ((user, user), user is None)


@pytest.mark.parametrize(
    "suite", [{"builtin": "tiny"}, {"tasks": [task("a"), task("b", test=None, checks=CHECKS)]}]
)
def test_inline_tasks_run_as_root_even_when_their_suite_is_named_by_digest(suite):
    inline = validate_manifest(run(suite=suite))
    configs = dict.fromkeys(["default:1", *inline.images], ImageConfig(("/start",), "app"))
    plan = RunPlan(parse_spec(RunSpec, run(suite=PUSHED)["spec"]), inline.suite, configs)
    assert plan.agent_is_root
    assert {it.environment.image_config.entrypoint for it in plan.tasks.values()} == {("/start",)}


@pytest.mark.parametrize(
    ("toml", "dockerfile_user", "image_user", "expected"),
    [
        ("", "app\nUSER root", "", (None, None)),
        ("", "$FROM_THE_BASE", "app", ("app", "app")),
        ('[agent]\nuser = "a"\n[verifier]\nuser = "a"\n', "app", "app", ("a", "a")),
        (READY_MADE, "guess", "app", ("app", "app")),
        (READY_MADE, "root", "app", ("app", "app")),
        (READY_MADE + '[agent]\nuser = "a"\n', "root", "app", ("a", "app")),
        (READY_MADE + '[agent]\nuser = "a"\n[verifier]\nuser = "a"\n', "root", "", ("a", "a")),
        (READY_MADE + '[agent]\nuser = "root"\n[verifier]\nuser = "root"\n', "app", "app", ("root", "root")),
    ],
)
def test_a_dockerfile_beside_the_images_own_user(tmp_path, toml, dockerfile_user, image_user, expected):
    harbor_task(tmp_path, toml, files={"environment/Dockerfile": f"FROM base\nUSER {dockerfile_user}\n"})
    assert users(plan_of(tmp_path, image_user)) == expected


def test_the_machines_image_and_the_graders_each_have_their_own_configuration(tmp_path):
    harbor_task(tmp_path, READY_MADE + '[verifier.environment]\ndocker_image = "grader:1"\n')
    plan = plan_of(tmp_path, machine={"sharing": "Container", "image": "machine:1"})
    configs = {image: ImageConfig(user=image.partition(":")[0]) for image in plan.images}
    assert plan.images == {"machine:1", "grader:1"}
    assert users(dataclasses.replace(plan, image_configs=configs)) == ("machine", "grader")


def test_one_agent_may_manage_tasks_that_name_the_images_user_or_none(tmp_path):
    harbor_task(tmp_path / "a", READY_MADE)
    harbor_task(tmp_path / "b", READY_MADE + '[agent]\nuser = "app"\n')
    agent = {"kind": "command", "command": "true"}
    plan = plan_of(tmp_path, machine={"sharing": "Container"}, policies=[{"kind": "Agent"}], agent=agent)
    build_plan(plan.spec, plan.suite, plan.image_configs)
    with pytest.raises(InvalidInputError, match="have one user"):
        build_plan(plan.spec, plan.suite, {"ready:1": ImageConfig(user="other")})


@pytest.mark.parametrize(
    ("before", "user", "is_allowed"),
    [
        ({"ready:1": ImageConfig(user="app")}, "app", True),
        ({"ready:1": ImageConfig(user="other")}, "app", False),
        ({"ready:1": None}, "app", True),
        ({}, "", True),
        ({}, "app", False),
    ],
    ids=["same", "changed", "unread", "root, in a run with no records", "ran as root for lack of records"],
)
def test_trials_are_reused_only_if_they_had_the_same_users(tmp_path, before, user, is_allowed):
    plan = plan_of(harbor_task(tmp_path, READY_MADE), user)
    problems = reuse_problems(plan, dataclasses.replace(plan, image_configs=before), RETRY_OF)
    assert ["another user" in it.message for it in problems] == ([] if is_allowed else [True])
