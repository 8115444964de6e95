"""The Agent Client Protocol on every kind of machine, and streams that are delivered as messages."""

import json

import pytest
import yaml

from aos_operator.stream.events import Delivered, Turn
from tests.runs import ROOT, marker_task, run, task, workload
from tests.stand_ins import acp_agent, scripted_agent

MACHINE = {"cpu": "500m", "memory": "256Mi"}
MESSAGES = {"kind": "Agent", "delivery": "Messages"}
SCRIPTED = {"scripted": {"replies": [{"text": "Yes."}]}}


def doing(name, code="pass"):
    return task(name, test=f"test -e {name}", instruction=f"Do it.\ndo: {code}; sh('touch {name}')")


def acp_run(sharing, policies, tasks=None, set_up="", **spec):
    return run(
        tasks=tasks or [doing("a"), doing("b")],
        agent={"kind": "acp", "command": acp_agent.command(set_up)},
        machine={"sharing": sharing, **MACHINE},
        workloads=[workload()],
        policies=policies,
        **spec,
    )


@pytest.mark.parametrize("sharing", ["Quota", "Pod"])
def test_an_agent_scores_the_same_alone_and_in_a_stream(bench, sharing):
    status = bench.run(acp_run(sharing, [{"kind": "Fixed"}]))
    assert [(it["streamScore"], it["delta"]) for it in status["results"]] == [(100, 0)]
    assert status["agentVersion"] == "1.2.3"


def test_a_manager_starts_solvers_on_a_pod_machine(bench):
    library = scripted_agent.with_script("")["command"].replace("def ask(", "def ask_model(")
    orders = (
        "do: pool = Pool(seen['session/new']['mcpServers'][0]['url'])\n"
        "do: [pool('todo_start', task_id=pool('todo_next')['task_id']) for _ in 'ab']\n"
        "do: while not pool('todo_wait')['stream_done']: pass"
    )
    bench.run(
        acp_run("Pod", [{"kind": "Agent", "prompt": orders}], set_up=library, isolated={"enabled": False})
    )
    assert bench.outcomes() == dict.fromkeys("ab", ("Completed", 1))


def test_an_agent_without_mcp_over_http_fails_the_run_before_any_task(bench):
    bench.kubectl.apply(acp_run("Container", [{"kind": "Agent"}], set_up="del HELLO['agentCapabilities']"))
    status = bench.ended()
    assert status["phase"] == "Failed"
    assert "mcpCapabilities lack the transport streamable-http, which policy Agent's" in status["message"]


@pytest.mark.smoke
def test_a_stream_of_messages_keeps_each_tasks_budget_and_reports_its_context(bench):
    turns = (
        "[call_model(tools=[{{'type': 'function', 'function': {{'name': 'f'}}}}]) for _ in range({})]".format
    )
    tasks = [doing("a", turns(2)), doing("b", turns(3)), doing("c", turns(2))]
    more = {"model": SCRIPTED, "budget": {"perTask": {"turns": 2}}, "isolated": {"enabled": False}}
    bench.run(acp_run("Container", [MESSAGES], tasks, "del HELLO['agentCapabilities']", **more))
    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("BudgetExhausted", 0), "c": ("Completed", 1)}

    report = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)
    (stream,) = report["context"]
    assert stream["policy"] == "agent-messages"
    assert sorted((it["task"], it["session"], it["turns"]) for it in stream["tasks"]) == [
        (it, 1, 2) for it in "abc"
    ]
    assert [it["turns"] for it in report["tasks"]] == [2, 2, 2]
    explanation = bench.aosctl("explain", "run", "--task", stream["tasks"][-1]["task"]).stdout
    assert "the agent was in mid-turn, and offers no steering" in explanation
    assert "as the prompt of a new turn of session 1" in explanation


CLAUDE_CODE = yaml.safe_load((ROOT / "examples/own-acp-agent.yaml").read_text())["spec"]["agent"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "steers"), [({"kind": "opencode"}, False), (CLAUDE_CODE, True)], ids=["held", "steered"]
)
def test_a_real_agent_takes_a_stream_as_messages(bench, tmp_path, agent, steers):
    manifest = run(
        tasks=[marker_task(name, "sleep 2") for name in ("first", "second", "third")],
        agent=agent,
        model={"scripted": {}},
        machine={"sharing": "Container", "cpu": "900m", "memory": "1536Mi"},
        workloads=[workload({"first": "0s", "second": "1s", "third": "2s"}, "5m")],
        policies=[MESSAGES],
        isolated={"enabled": False},
    )
    (file := tmp_path / "run.json").write_text(json.dumps(manifest))
    done = bench.aosctl("run", file)
    assert done.returncode == 0, done.stderr
    assert set(bench.outcomes().values()) == {("Completed", 1)}, bench.output("").decode()
    assert [(it.session, it.steered) for it in bench.events(Delivered)] == [
        (1, False),
        (1, steers),
        (1, steers),
    ]

    (stream,) = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)["context"]
    sizes = [it.input_tokens for it in bench.events(Turn) if it.has_tools]
    assert stream["tasks"][-1]["lastTokens"] == sizes[-1] > sizes[0]
    assert sum(it["compactions"] for it in stream["tasks"]) == 0
