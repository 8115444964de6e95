"""Dry runs with an agent that the scripted model has never met. test_real_agents.py has the shipped ones."""

import pytest

from aos_operator.stream.events import Turn
from tests.runs import marker_task, run, workload
from tests.stand_ins.scripted_agent import with_script

AGENT = """
import subprocess, time
text = {"type": "string"}
schemas = {"runTerminalCmd": {"properties": {"why": text, "cmd": text}, "required": ["why", "cmd"]}}
if os.environ.get("AOS_MCP_URL"):
    pool = Pool()
    listed = json.loads(pool.send("tools/list", {}).read().decode().partition("data:")[2])["result"]["tools"]
    schemas |= {"pool-" + it["name"]: it["inputSchema"] for it in listed}
tools = [{"type": "function", "function": {"name": name, "parameters": it}} for name, it in schemas.items()]
messages = [{"role": "user", "content": open(os.environ["AOS_PROMPT_FILE"]).read()}]
while True:
    request = {"model": os.environ["AOS_MODEL_NAME"], "messages": messages, "tools": tools}
    try:
        answer = json.load(post(os.environ["AOS_MODEL_URL"] + "/chat/completions", request))
        messages.append(answer["choices"][0]["message"])
    except (KeyError, OSError, http.client.HTTPException):
        continue
    print(messages[-1])
    if "tool_calls" not in messages[-1]:
        break
    (call,) = messages[-1]["tool_calls"]
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    if name == "runTerminalCmd":
        result = subprocess.getoutput(arguments["cmd"])
    else:
        result = json.dumps(pool(name.removeprefix("pool-"), **arguments))
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
TASKS = [marker_task("a"), marker_task("b")]
SOLVED = dict.fromkeys("ab", ("Completed", 1))


def dry_run(model, sharing="Container", policy="Agent", tasks=TASKS):
    return run(
        tasks=tasks,
        agent=with_script(AGENT),
        model=model,
        machine={"sharing": sharing, "cpu": "400m", "memory": "256Mi"},
        workloads=[workload({"a": "0s", "b": "2s"})],
        policies=[{"kind": policy}],
        isolated={"enabled": False},
    )


@pytest.mark.parametrize("sharing", [pytest.param("Container", marks=pytest.mark.smoke), "Pod"])
def test_the_scripted_model_leads_an_unknown_agent_through_a_stream(bench, sharing):
    status = bench.run(dry_run({"scripted": {}}, sharing))
    assert bench.outcomes() == SOLVED
    assert status["model"]["turns"] == len(bench.events(Turn)) > 2 * len(TASKS)
    assert status["scripted"]
    assert bench.kubectl("get", "benchmarkrun", "run").split()[-1] == "scripted"
    assert "The model is scripted" in bench.aosctl("watch", "run").stdout
    assert bench.metric("aos_run_info", model="scripted") == 1


def test_its_latency_counts_and_faults_pass_through_the_gateway(bench):
    faults = {"rateLimit": 25, "overload": 25, "disconnect": 25}
    scripted = {"timeToFirstToken": "200ms", "inputTokens": 1000, "outputTokens": 5, "cachedPercent": 60}
    prices = {"input": 1000, "cachedInput": 500, "output": 60_000}
    model = {"scripted": scripted | {"faults": faults}, "prices": prices, "maxLostPercent": 100}
    bench.run(dry_run(model, "Quota", "Sequential"))
    assert bench.outcomes() == SOLVED
    turns = bench.events(Turn)
    answered = [it for it in turns if not it.error]
    assert [(it.cached_tokens, it.usd, it.latency >= 0.2) for it in answered] == [(600, 1, True)] * 4
    assert {it.status for it in turns if it.error and it.endpoint_failed} == {200, 429, 503}


def test_a_script_runs_with_no_solution_in_the_sandbox(bench):
    replies = [{"text": "Looking.", "shell": "test -e /solution || touch /workspace/a"}, {"text": "Bye."}]
    bench.run(dry_run({"scripted": {"replies": replies}}, policy="Sequential"))
    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("Completed", 0)}
    assert b"Bye." in bench.output("a")
