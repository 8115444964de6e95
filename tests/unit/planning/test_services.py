"""What a run makes of tasks with services, and of tasks that would share ports or paths."""

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.units import MIB
from aos_operator.planning.validation import build_plan
from aos_operator.suites.task import HealthCheck, ImageConfig
from tests.task_folders import SANDBOX, harbor_task
from tests.unit.planning.test_own_suites import plan_for

COMPOSE = "environment/docker-compose.yaml"
SERVICES = """\
services:
  built: {build: ./built}
  db: {image: "db:1", mem_limit: 64m, healthcheck: {retries: 9}}
"""


def serving(folder, port):
    harbor_task(folder, files={COMPOSE: f"services: {{db: {{image: db, expose: [{port}]}}}}"})


def workloads(*task_lists):
    return [{"name": f"w{n}", "tasks": list(tasks)} for n, tasks in enumerate(task_lists)]


def test_what_a_run_sets_for_the_agent_is_not_a_services(tmp_path):
    harbor_task(tmp_path, files={COMPOSE: SERVICES, "environment/built/Dockerfile": "FROM base"})
    suite = {
        "defaults": {"resources": {"cpu": "2", "memory": "2Gi"}},
        "overrides": {"cpu": "3", "memory": "3Gi"},
        "built": {"repository": "example.com/tasks"},
    }
    plan = plan_for(tmp_path, suite, machine={"sharing": "Container", "image": "other:1"}, policies=[])
    (task,) = plan.tasks.values()
    main, built, db = task.environments
    assert (main.image, main.millicores) == ("other:1", 3000)
    assert built.image == f"example.com/tasks:{built.build[:32]}"
    assert (db.image, db.millicores, db.memory_bytes) == ("db:1", None, 64 * MIB)
    assert plan.images == {"other:1", "db:1", built.image}

    config = ImageConfig(user="postgres", command=("serve",), health_check=HealthCheck("ready"))
    (task,) = build_plan(plan.spec, plan.suite, {"db:1": config}).tasks.values()
    db = task.services[1].environment
    assert (db.image_config, db.default_user) == (config, "postgres")
    assert (db.health_check.command, db.health_check.retries) == ("ready", 9)


def test_services_cannot_join_a_container_stream(tmp_path):
    serving(tmp_path / "a", 80)
    with pytest.raises(InvalidInputError, match=r"task 'a' has services.*use Pod or Quota"):
        plan_for(tmp_path, machine={"sharing": "Container"})
    assert plan_for(tmp_path, machine={"sharing": "Container"}, policies=[]).used_tasks == ["a"]


def test_a_pod_has_each_port_once(tmp_path):
    serving(tmp_path / "a", 80)
    serving(tmp_path / "b", 81)
    harbor_task(tmp_path / "c", SANDBOX + 'healthcheck = {command = "curl http://localhost/up"}')
    pod = {"sharing": "Pod"}
    with pytest.raises(
        InvalidInputError, match=r"'a' and 'c' .* both use port 80.*Quota.*separate workloads"
    ):
        plan_for(tmp_path, machine=pod)
    for spec in (
        {"machine": pod, "workloads": workloads("ab", "bc")},
        {"machine": pod, "policies": []},
        {"machine": {"sharing": "Quota"}},
    ):
        assert plan_for(tmp_path, **spec).used_tasks == ["a", "b", "c"]


def declaring(folder, artifacts=(), inputs=None, workdir="/app"):
    files = {f"environment/{path}": text for path, text in (inputs or {}).items()}
    harbor_task(folder, f"artifacts = {list(artifacts)}\n{SANDBOX}workdir = '{workdir}'", files=files)


@pytest.mark.parametrize(
    ("first", "second", "path"),
    [
        ({"inputs": {"in": "1"}}, {"inputs": {"in": "2"}}, "/app/in"),
        ({"inputs": {"in": "1"}}, {"inputs": {"in/a": "1"}}, "/app/in/a"),
        ({"artifacts": ["out"]}, {"artifacts": ["/app/out"]}, "/app/out"),
        ({"artifacts": ["out/a"]}, {"artifacts": ["out"]}, "/app/out/a"),
        ({"artifacts": ["."], "workdir": ""}, {"inputs": {"d/in": "1"}, "workdir": ""}, "d/in"),
        ({"inputs": {"in": "1"}}, {"inputs": {"in": "1"}, "artifacts": ["in"]}, "/app/in"),
        ({"inputs": {"in": "1"}, "artifacts": ["a"]}, {"inputs": {"in": "1"}, "artifacts": ["ab"]}, None),
        ({"inputs": {"d/in": "1"}, "artifacts": ["d"]}, {"artifacts": ["d"], "workdir": "/other"}, None),
    ],
)
def test_a_container_has_one_content_for_each_declared_path(tmp_path, first, second, path):
    declaring(tmp_path / "a", **first)
    declaring(tmp_path / "b", **second)
    container = {"machine": {"sharing": "Container"}, "grading": {"artifacts": ["/everyones"]}}
    allowed = [
        container | {"policies": []},
        container | {"workloads": workloads("a", "b")},
        {"machine": {"sharing": "Pod"}},
    ]
    for spec in allowed if path else [container]:
        assert plan_for(tmp_path, **spec).used_tasks == ["a", "b"]
    if path:
        with pytest.raises(InvalidInputError, match=rf"artifact at {path}, .*use sharing: Pod"):
            plan_for(tmp_path, **container)
