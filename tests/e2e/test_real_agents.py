"""The makers' own programs, through the dispatcher and the gateway. Only the model is scripted."""

import json
import secrets
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.stream.events import Turn
from tests.runs import run, workload
from tests.stand_ins import agent_model_pod, server_pod

# The light ones, but for repair-makefile: Claude Code refuses a command that holds its `rm -rf`.
pytestmark = pytest.mark.long

TASKS = ["log-report", "reproducible-release", "slow-resolver", "strict-build", "version-ranges"]
KEY = f"sk-{secrets.token_hex(16)}"


@pytest.fixture
def image(home, kind):
    """Builds and loads take locks of their own, so workers need none."""
    result = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


@pytest.fixture
def model(bench):
    yield agent_model_pod.start(bench.kubectl, TASKS, KEY)
    print(bench.kubectl("logs", server_pod.NAME))  # shown if the test failed


def solve_stream(bench, kind, image, model, policy):
    """Checks what holds for every agent, and returns the turns."""
    version = image.rpartition(":")[2]
    status = bench.run(
        run(
            suite={"builtin": "starter"},
            agent={"kind": kind, "image": image, "version": version},
            model=model,
            machine={"sharing": "Container", "cpu": "450m", "memory": "1Gi"},
            workloads=[workload(tasks=TASKS, limit="5m")],
            policies=[policy],
            isolated={"enabled": False},
        )
    )
    assert bench.outcomes() == dict.fromkeys(TASKS, ("Completed", 1))
    assert [row["streamScore"] for row in status["results"]] == [100]
    assert status["agentVersion"] == version

    turns = bench.events(Turn)
    assert {turn.status for turn in turns} == {200}
    assert all(turn.input_tokens > turn.output_tokens > 0 for turn in turns)
    assert status["model"]["turns"] == len(turns)

    stored = [path for path in (bench.home.store / bench.store_keys().folder).rglob("*") if path.is_file()]
    assert stored
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []
    assert KEY not in bench.kubectl("get", "aos", "-o", "json")
    check_trajectories(bench, len(turns))
    return turns


def check_trajectories(bench, turns):
    with tempfile.TemporaryDirectory() as folder:
        assert bench.aosctl("export", "run", "--to", folder).returncode == 0
        documents = [json.loads(it.read_text()) for it in Path(folder).rglob("trajectory.json")]
    steps = [step for it in documents for step in it["steps"] if step["source"] == "agent"]
    assert len(steps) == turns
    assert all(it["message"] or it["tool_calls"] for it in steps)
    assert sum("observation" in it for it in steps) >= len(TASKS)


@pytest.mark.parametrize("kind", ["mini-swe-agent"])
def test_an_agent_solves_the_tasks_that_a_policy_hands_it(bench, kind, image, model):
    turns = solve_stream(bench, kind, image, model("OpenAI"), {"kind": "Fixed", "slots": 2})
    # For each task, the solution and then the command that submits it.
    assert sorted(turn.task for turn in turns) == sorted(TASKS * 2)


@pytest.mark.parametrize(
    ("kind", "api"), [("claude-code", "Anthropic"), ("codex", "OpenAI"), ("kimi-code", "OpenAI")]
)
def test_an_agent_manages_the_stream_itself(bench, kind, api, image, model):
    turns = solve_stream(bench, kind, image, model(api), {"kind": "Agent"})
    # Claim, solve and report each task, then learn that the stream has ended and say so.
    assert len(turns) >= 3 * len(TASKS) + 2
