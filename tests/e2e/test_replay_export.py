"""Real agents' runs are exported, and replayed at another server."""

import json

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from aos_operator.stream.events import Turn
from tests import trajectories
from tests.runs import marker_task, run, workload
from tests.stand_ins.replay_server_pod import ReplayServerPod

pytestmark = pytest.mark.long

REPLIES = [{"text": "Looking.", "shell": "sleep 1; echo seen-$((6 * 7))"}, {"shell": "echo seen-$((7 * 7))"}]


# Between them they speak the four APIs. OpenCode also asks for a title, beside its work.
@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini-cli", "opencode"])
def test_an_agents_traffic_is_replayed_request_for_request(bench, tmp_path, kind):
    built = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert built.exit_code == 0, built.output
    bench.run(
        run(
            tasks=[marker_task("a")],
            agent={"kind": kind, "image": built.stdout.strip()},
            model={"scripted": {"replies": REPLIES, "solve": True}},
            machine={"sharing": "Container", "cpu": "900m", "memory": "1536Mi"},
            workloads=[workload({"a": "0s"}, limit="3m")],
            policies=[{"kind": "Sequential"}],
            isolated={"enabled": False},
            preflight=False,
        )
    )
    done = bench.aosctl("export", "run", "--format", "mlperf", "--to", tmp_path, "-o", "json")
    assert done.returncode == 0, done.stderr
    summary, real = json.loads(done.stdout), bench.events(Turn)
    (file,) = summary["files"]
    assert (file["requests"], summary["leftOut"]) == (len(real), {})

    server = ReplayServerPod(bench.kubectl)
    server.configure(keeps_bodies=True)
    manifest = trajectories.run(server.model, name="replay")
    del manifest["spec"]["suite"]
    assert bench.run_suite(manifest, tmp_path / file["path"])["phase"] == "Succeeded"

    log = server.log()
    assert len(log) == len(real)
    last = max(log, key=lambda it: it["messages"])
    own = [it for it in log if it["session"] == last["session"]]
    messages, tools = last["body"]["messages"], last["body"]["tools"]
    # The two set commands and the solution, each with its result.
    assert [it["role"] for it in messages] == ["system", "user", *["assistant", "tool"] * 3]
    assert [it["messages"] for it in own] == [2, 4, 6, 8]
    assert messages[0]["content"].startswith("[salt: 4461]")
    assert "Do a." in messages[1]["content"]
    assert messages[2]["content"] == "Looking."
    for call, result, output in zip(messages[2::2], messages[3::2], ("seen-42", "seen-49", ""), strict=True):
        (call,) = call["tool_calls"]
        assert call["function"]["name"] in [it["function"]["name"] for it in tools]
        assert result["tool_call_id"] == call["id"]
        assert output in result["content"]
    assert own[1]["began"] - own[0]["ended"] >= 1
    # No text was lost: the translation takes out little but the real request's JSON.
    assert len(json.dumps(last["body"])) > 0.85 * max(it.request_bytes for it in real)
