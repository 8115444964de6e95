"""The makers' own programs, through the dispatcher and the gateway. Only the model is scripted."""

import json
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.stream.events import Turn
from tests.runs import ROOT, run, workload
from tests.task_folders import SANDBOX, harbor_task

pytestmark = pytest.mark.long

TASKS = ["log-report", "reproducible-release", "slow-resolver", "strict-build", "version-ranges"]


@pytest.fixture
def image(home, kind):
    """Builds and loads take locks of their own, so workers need none."""
    result = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def model(api, **scripted):
    return {"api": api, "scripted": scripted, "prices": {"input": 1, "output": 5}}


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
def test_an_agent_solves_the_tasks_that_a_policy_hands_it(bench, kind, image):
    turns = solve_stream(bench, kind, image, model("OpenAI"), {"kind": "Fixed", "slots": 2})
    # For each task, the solution and then the command that submits it.
    assert sorted(turn.task for turn in turns) == sorted(TASKS * 2)


@pytest.mark.parametrize(
    ("kind", "api"), [("claude-code", "Anthropic"), ("codex", "OpenAI"), ("kimi-code", "OpenAI")]
)
def test_an_agent_manages_the_stream_itself(bench, kind, api, image):
    turns = solve_stream(bench, kind, image, model(api), {"kind": "Agent"})
    # Claim, solve and report each task, then learn that the stream has ended and say so.
    assert len(turns) >= 3 * len(TASKS) + 2


SERVERS = {
    "http": 'transport = "streamable-http"\nurl = "http://localhost:8001/mcp"',
    "sse": 'transport = "sse"\nurl = "http://localhost:8002/sse"',
    # Slow to start, as on a busy machine.
    "stdio": 'transport = "stdio"\ncommand = "sh"\n'
    'args = ["-c", "sleep 3; exec python3 /srv/mcp_server.py stdio said-over-stdio"]',
}
START = """
setsid python3 mcp_server.py http said-over-http 8001 >/dev/null 2>&1 &
setsid python3 mcp_server.py sse said-over-sse 8002 >/dev/null 2>&1 &
# Kimi Code shows the model a listing of its working directory.
mv skills /opt/skills
until (: < /dev/tcp/127.0.0.1/8001 && : < /dev/tcp/127.0.0.1/8002); do sleep 0.1; done
"""
BAKE = """
for folder in ~/.claude/skills ~/.agents/skills; do mkdir -p $folder; cp -r baked/. $folder; done
rm -r baked
"""


def skill(name):
    return f"---\nname: {name}\ndescription: Helps with nothing.\n---\nDo nothing.\n"


def sees(*words):
    return " && ".join(f"grep -q {it} /logs/agent/trajectory.json" for it in words)


@pytest.mark.parametrize(
    ("kind", "api", "transports", "sharing", "pristine"),
    [
        ("claude-code", "Anthropic", ["http", "sse", "stdio"], "Container", "WhenNeeded"),
        ("codex", "OpenAI", ["http", "stdio"], "Pod", "WhenNeeded"),
        ("kimi-code", "OpenAI", ["http", "sse", "stdio"], "Container", "Always"),
    ],
)
def test_an_agent_gets_its_own_tasks_servers_and_skills(
    bench, tmp_path, kind, api, transports, sharing, pristine, image
):
    """The two tasks take turns on one machine. The trajectories show what each agent saw."""
    toml = f'{SANDBOX}workdir = "/srv"\n'
    own = 'skills_dir = "/opt/skills"\nhealthcheck = {command = "bash start.sh"}\n'
    own += "".join(f'[[environment.mcp_servers]]\nname = "{it}"\n{SERVERS[it]}\n' for it in transports)
    files = {
        "instruction.md": "Call each tool whose name has word_over_ in it.\n",
        "environment/start.sh": START,
        "environment/mcp_server.py": (ROOT / "tests/stand_ins/mcp_server.py").read_text(),
        "environment/skills/own-skill/SKILL.md": skill("own-skill"),
    }
    test = sees("own-skill", *(f"said-over-{it}" for it in transports))
    harbor_task(tmp_path / "first", toml + own, None, test, files)
    test = f"{sees('baked-skill')} && ! {sees('own-skill')} && ! {sees('said-over-')}"
    files = {"environment/bake.sh": BAKE, "environment/baked/baked-skill/SKILL.md": skill("baked-skill")}
    harbor_task(tmp_path / "second", toml + 'healthcheck = {command = "bash bake.sh"}', None, test, files)
    # Claude Code shows an MCP tool's name, and loads the rest on a search.
    search = [{"tool": "ToolSearch", "arguments": {"query": "word_over"}}] * (kind == "claude-code")
    manifest = run(
        agent={"kind": kind, "image": image},
        model=model(api, replies=[*search, *({"tool": f"word_over_{it}"} for it in transports)]),
        machine={"sharing": sharing, "cpu": "450m", "memory": "1Gi"},
        workloads=[workload(tasks=["first", "second"], limit="5m")],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
        grading={"pristine": pristine},
    )
    bench.run_suite(manifest, tmp_path)
    outputs = [bench.output(task, source) for task in ("first", "second") for source in ("agent", "grader")]
    assert bench.outcomes() == dict.fromkeys(["first", "second"], ("Completed", 1)), outputs


@pytest.mark.parametrize("kind", ["mini-swe-agent"])
def test_a_separate_grader_finds_in_the_trajectory_that_mini_was_told_of_a_server(
    bench, tmp_path, kind, image
):
    toml = f'{SANDBOX}[[environment.mcp_servers]]\nname = "http"\n{SERVERS["http"]}\n'
    toml = toml.replace("128", "768") + '[verifier]\nenvironment_mode = "separate"\n'
    harbor_task(tmp_path / "told", toml, None, sees("localhost:8001/mcp"))
    bench.run_suite(run(agent={"kind": kind, "image": image}, model=model("OpenAI"), policies=[]), tmp_path)
    assert bench.outcomes() == {"told": ("Completed", 1)}, bench.output("told", "grader")
