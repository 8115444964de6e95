"""A task's services, with real supervisors."""

import pytest

from aos_operator.proctor.sandbox import services
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import GradingSettings
from aos_operator.suites.task import Environment, Grader, HealthCheck, ImageConfig, Service, Step, Task

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("MIN_HEALTH_SECONDS", {"hook-service-db": b"bad config\n", "hook-health-check-db": b"refused\n"}),
        ("MAX_START_SECONDS", {"hook-service-db": b"bad config\n"}),
    ],
)
async def test_a_service_that_never_becomes_healthy_has_its_own_output_kept(
    tmp_path, new_sandbox, monkeypatch, limit, expected
):
    monkeypatch.setattr(services, limit, 2)
    main, db = [
        TaskShell(await new_sandbox(container=it), FileStager(tmp_path, tmp_path), GradingSettings())
        for it in ("main", "db")
    ]
    check = HealthCheck("echo refused; false", interval=0.1, retries=1)
    environment = Environment(image_config=ImageConfig(), health_check=check)
    service = Service("db", environment, command=("sh", "-c", "echo bad config; sleep 60"))
    task = Task("a", Environment(), (Step("Go.", Grader(1, command="true")),), services=(service,))
    running, kept = services.Services({"db": db}), {}

    with pytest.raises(SandboxCommandError):
        await running.start(task, main, lambda source, output: kept.update({source: output.content()}))
    running.stop_restarting()

    assert kept == expected
