"""A task's services, with real supervisors."""

import asyncio

import pytest

from aos_operator.proctor.sandbox import control, services
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import GradingSettings
from aos_operator.suites.task import Environment, Grader, HealthCheck, ImageConfig, Service, Step, Task
from tests.waiting import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("MIN_HEALTH_SECONDS", {"hook-service-db": b"bad config\n", "hook-health-check-db": b"refused\n"}),
        ("MAX_START_SECONDS", {"hook-service-db": b"bad config\n"}),
    ],
)
async def test_a_service_that_never_becomes_healthy_has_its_own_output_kept(
    tmp_path, new_sandbox, monkeypatch, skip_time, results_of, limit, expected
):
    monkeypatch.setattr(services, limit, 60)
    commands = results_of(control, "Command")
    main, db = [
        TaskShell(await new_sandbox(container=it), FileStager(tmp_path, tmp_path), GradingSettings())
        for it in ("main", "db")
    ]
    check = HealthCheck("echo refused; false", interval=0.1, timeout=600, retries=1)
    environment = Environment(image_config=ImageConfig(), health_check=check)
    service = Service("db", environment, command=("sh", "-c", "echo bad config; sleep 600"))
    task = Task("a", Environment(), (Step("Go.", Grader(1, command="true")),), services=(service,))
    running, kept = services.Services({"db": db}), {}

    starting = asyncio.create_task(
        running.start(task, main, lambda source, output: kept.update({source: output.content()}))
    )
    await until(lambda: {it.output.content() for it in commands} >= {b"bad config\n", b"refused\n"})
    skip_time(60)
    with pytest.raises(SandboxCommandError):
        await starting
    running.stop_restarting()

    assert kept == expected
