import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError
from aos_operator.planning.assignment import build_begin, build_offer, policy_prompt
from aos_operator.planning.budgets import requests_per_task, usable_parallelism
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.validation import build_plan
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import McpServer, McpTransport
from tests.runs import run, task
from tests.task_folders import harbor_task

MODEL = {"name": "m", "url": "http://vllm:8000/v1"}
CONTAINER = {"sharing": "Container"}
MANAGED = [{"kind": "Agent"}]
MESSAGES = [{"kind": "Agent", "delivery": "Messages"}]
ACP = {"kind": "acp", "command": "agent --acp"}


def plan(kind="codex", **spec):
    defaults = {
        "tasks": [task(name) for name in "abcd"],
        "agent": {"kind": kind},
        "model": MODEL,
        "machine": CONTAINER,
    }
    return validate_manifest(run(**defaults | spec))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"kind": "mini-swe-agent", "policies": MANAGED}, "mini-swe-agent cannot manage a stream: .*MCP"),
        ({"policies": MANAGED, "machine": {}}, "set it to Pod or Container"),
        ({"policies": MANAGED, "tasks": [task("a"), task("b", workdir="/b")]}, "one workdir"),
        ({"policies": MESSAGES}, "needs an agent that speaks the Agent Client Protocol, and codex does not"),
        ({"agent": ACP, "policies": MESSAGES, "machine": {"sharing": "Pod"}}, "set it to Container"),
        ({"policies": [MESSAGES[0] | {"tools": ["todo_peek"]}]}, "delivery: Messages has none"),
        ({"policies": [{"kind": "Fixed", "delivery": "Messages"}]}, "delivery applies only to kind: Agent"),
        ({"model": None}, "codex needs a model"),
        ({"kind": "reference"}, "reference calls no model"),
        ({"kind": "claude-code"}, "claude-code speaks only Anthropic"),
        ({"agent": {"kind": "command", "command": "x", "version": "1"}}, "no version to check"),
        ({"machine": {}, "model": MODEL | {"maxConcurrentRequests": 1}}, "raise it to 2"),
    ],
)
def test_what_cannot_work_together_is_rejected_with_the_reason(spec, words):
    with pytest.raises(InvalidInputError, match=words):
        plan(**spec)


def test_every_pod_checks_for_mcp_over_http_if_any_policy_has_a_dispatcher():
    def needs(policies):
        made = plan(agent=ACP, policies=policies)
        return {
            it.policy: list(build_begin(made, it, "a", probe_model=False).agent.acp_check.mcp_needs)
            for it in made.trials()
        }

    assert needs(MESSAGES) == {None: [], "agent-messages": []}
    assert needs(MESSAGES + MANAGED)[None] == [McpTransport.HTTP]


def test_a_solver_gets_the_same_prompt_alone_and_in_a_stream_and_additions_change_the_digest():
    made = plan(
        policies=[{"kind": "Fixed"}, *MANAGED, {"kind": "Agent", "name": "advised", "prompt": "Keep busy."}]
    )
    begins = {it.policy: build_begin(made, it, "a", probe_model=False) for it in made.trials("run")}
    briefings = {policy: (it.manager or it.agent).briefing for policy, it in begins.items()}
    assert briefings[None] == briefings["fixed-2"]
    assert "todo_" not in briefings[None]
    assert "4 CPU core(s) and 8192 MiB" in briefings["agent"]
    assert briefings["advised"] == briefings["agent"] + "\nKeep busy.\n"
    assert len({policy_prompt(made, policy) for policy in made.policies}) == 3


@pytest.mark.parametrize("url", ["https://host", "https://host/", "https://host/v1"])
def test_an_anthropic_url_may_be_given_with_or_without_its_version(url):
    made = plan("claude-code", model={"name": "m", "api": "Anthropic", "url": url})
    model = build_begin(made, made.trials("run")[0], "a", probe_model=True).model
    assert (model.url, model.key_header, model.probe_routes) == (
        "https://host/v1",
        "x-api-key",
        ("messages",),
    )


@given(st.integers(4, 40), st.integers(1, 20), st.sampled_from(["Quota", "Container"]))
def test_the_trials_that_run_at_once_never_hold_more_requests_than_the_limit(limit, parallelism, sharing):
    policies = [{"kind": "Sequential"}, {"kind": "Fixed", "slots": 3}, {"kind": "Unbounded"}]
    made = plan(
        model=MODEL | {"maxConcurrentRequests": limit}, machine={"sharing": sharing}, policies=policies
    )
    at_once = usable_parallelism(made, parallelism)
    each = requests_per_task(made, at_once)
    fullest = max(made.sizes.max_tasks_at_once(it.workload, it.policy) for it in made.trials("run"))
    assert each >= 1
    assert each * fullest * at_once <= limit


@pytest.mark.parametrize("sharing", ["Quota", "Container"])
def test_fewer_requests_than_slots_is_rejected(sharing):
    with pytest.raises(InvalidInputError, match=r"maxConcurrentRequests: .*raise it to 2"):
        plan(model=MODEL | {"maxConcurrentRequests": 1}, machine={"sharing": sharing})


def plan_with_script(field, script):
    if field in ("test", "solution"):
        return plan(tasks=[task("a", **{field: script})])
    return plan(agent={"kind": "command", "command": "true", field: script})


@pytest.mark.parametrize("field", ["command", "setup", "test", "solution"])
@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("#!/bin/bash\r\nmake\r\n", "CRLF"),
        ("set -e\ncd /src\r\nmake\r\n", "CRLF"),
        ("make\r", "CRLF"),
        ("\ufeffmake\n", "byte order mark"),
        ("m\0a\0k\0e\0", "NUL"),
    ],
)
def test_a_script_that_a_shell_would_misread_is_rejected(field, script, words):
    with pytest.raises(InvalidInputError, match=rf"\.{field}: .*{words}"):
        plan_with_script(field, script)


def test_a_here_document_may_hold_a_crlf_as_data():
    script = "cat > dos.txt <<END\nline\r\nEND\n"
    assert plan_with_script("command", script).spec.agent.command == script


HTTP = McpServer("notes", McpTransport.HTTP, "http://notes:8000/mcp")
SSE = McpServer("events", McpTransport.SSE, "http://events:8000/sse")


def plan_with_settings(kind, settings, **spec):
    """Task b has the settings."""
    model = None if kind in ("reference", "noop") else MODEL
    base = plan(kind, model=model, **spec)
    tasks = tuple(replace(it, **settings) if it.id == "b" else it for it in base.suite.tasks)
    return build_plan(base.spec, replace(base.suite, tasks=tasks))


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        (
            "codex",
            {"mcp_servers": (HTTP, SSE)},
            r"mcp_servers\[1\].transport sse, and codex .*set a transport",
        ),
        ("codex", {"mcp_servers": (replace(HTTP, name="my notes"),)}, r"\[0\].name 'my notes'.*rename it"),
        (
            "mini-swe-agent",
            {"skills_folder": "/skills"},
            "skills_dir, and mini-swe-agent takes no skills; use",
        ),
        ("kimi-code", {"skills_folder": "${KEY}"}, "skills_dir; write the path plainly"),
    ],
)
def test_a_task_is_refused_if_the_agent_cannot_be_given_its_settings(kind, settings, words):
    with pytest.raises(InvalidInputError, match=f"task 'b' has .*{words}"):
        plan_with_settings(kind, settings)


@pytest.mark.parametrize("kind", ["reference", "noop"])
def test_an_agent_that_tests_a_suite_ignores_servers_and_skills(kind):
    made = plan_with_settings(kind, {"mcp_servers": (SSE,), "skills_folder": "/skills"})
    assert build_offer(made, "b", 1, 0).launches[0].files == {}


@pytest.mark.parametrize(
    "settings", [{"mcp_servers": (HTTP,)}, {"skills_folder": "/skills"}, {"needs_trajectory": True}]
)
def test_a_managed_task_that_needs_an_agent_of_its_own_needs_a_container_of_its_own(settings):
    with pytest.raises(InvalidInputError, match=r"task 'b' has .*use sharing: Pod"):
        plan_with_settings("codex", settings, policies=MANAGED)
    tasks = [task("a"), task("b", workdir="/b")]
    made = plan_with_settings("codex", settings, policies=MANAGED, machine={"sharing": "Pod"}, tasks=tasks)
    assert made.used_tasks == ["a", "b"]


def plan_with_solutions(folder, solution, answers, **spec):
    for name, answer in zip("ab", answers, strict=True):
        harbor_task(folder / name, solution=solution, files={"solution/answer": answer})
    return build_plan(plan("reference", model=None, **spec).spec, read_folder(folder)[0])


@pytest.mark.parametrize(
    "solution", ["cp /solution/answer .", "cd /solution; cat answer", "cp -r '/solution/' ."]
)
def test_solutions_that_need_one_path_must_agree_or_take_turns(tmp_path, solution):
    with pytest.raises(InvalidInputError, match=r"'a' and 'b' .* /solution/answer; use sharing: Pod"):
        plan_with_solutions(tmp_path, solution, "12")
    for answers, spec in (
        ("11", {}),
        ("12", {"policies": [{"kind": "Sequential"}]}),
        ("12", {"policies": []}),
    ):
        made = plan_with_solutions(tmp_path, solution, answers, **spec)
        _, shared = build_offer(made, "a", 1, 0).launches[0].uploads
        assert (shared.folder, [it.path for it in shared.files]) == ("/solution", ["answer"])
    made = plan_with_solutions(tmp_path, solution, "12", machine={})
    assert [it.folder for it in build_offer(made, "a", 1, 0).launches[0].uploads] == ["/solution"]


@pytest.mark.parametrize(
    "solution", ['cp "$(dirname "$0")/answer" /app/solution/', "# /solution/answer", "cp x /solution.py"]
)
def test_solutions_that_find_their_files_beside_them_do_not_clash(tmp_path, solution):
    (upload,) = build_offer(plan_with_solutions(tmp_path, solution, "12"), "a", 1, 0).launches[0].uploads
    assert upload.folder.startswith("/solution/tasks/")
