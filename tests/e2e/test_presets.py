"""Agents that are only data: the makers' own programs on real pods, against the scripted model."""

import pytest
from typer.testing import CliRunner

from aos_operator.agents import presets
from aos_operator.api.preset import Package
from aos_operator.cli.main import app
from tests.runs import ROOT, marker_task, run, workload

pytestmark = pytest.mark.long


def scores(status):
    return {it["policy"]: it["streamScore"] for it in status["results"]}


@pytest.mark.parametrize("kind", presets.KINDS)
def test_a_shipped_agent_solves_tasks_and_manages_a_stream(bench, kind):
    built = CliRunner().invoke(app, ["agent", "build", kind], catch_exceptions=False)
    assert built.exit_code == 0, built.output
    preset = presets.shipped_preset(kind)
    # Two launches at once share the image's home folder.
    policies = ["Unbounded", *["Agent"] * bool(preset.mcp_transports)]
    manifest = run(
        tasks=[marker_task("a"), marker_task("b")],
        agent={"kind": kind},
        model={"scripted": {}},
        machine={"sharing": "Container", "cpu": "900m", "memory": "1536Mi"},
        workloads=[workload({"a": "0s", "b": "0s"}, limit="3m")],
        policies=[{"kind": it} for it in policies],
        isolated={"enabled": False},
        preflight=False,
    )
    status = bench.run(manifest)
    assert scores(status) == {it.lower(): 100 for it in policies}
    assert status["agentVersion"] == Package.parse(preset.packages[0]).version


def test_an_agent_is_added_by_a_run_file_alone(bench):
    done = bench.aosctl("run", ROOT / "examples/own-acp-agent.yaml", "--name", "run")
    assert done.returncode == 0, done.stdout + done.stderr
    status = bench.succeeded("run")
    assert scores(status) == {"sequential": 100, "agent": 100}
    assert status["agentVersion"] == "0.117.1"


def test_a_bundle_that_was_never_built_fails_the_run_by_name(bench):
    agent = {"kind": "pi", "version": "0.0.0"}
    bench.kubectl.apply(run(agent=agent, model={"scripted": {}}, policies=[], preflight=False))
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "aosctl agent build" in status["message"]
    assert "aos-operator/agent-pi:0.0.0" in status["message"]
