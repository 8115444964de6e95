"""What the scripted model decides, for agents of every shape."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.scripted import launcher
from aos_operator.scripted.conversation import Call, Conversation, Prompt, Reply, Result, Tool
from aos_operator.scripted.model import Request, ScriptedModel
from aos_operator.scripted.moves import MAX_WAITS, SUBMIT, OpenTask, next_reply
from aos_operator.scripted.script import Fault, Line, Script

TEXT = {"type": "string"}
A, B = OpenTask("a", 'Write "1" <here>.\n', "sh a"), OpenTask("b", 'Write "1" <here>.\nThen stop.', "sh b")


def tool(name, required=(), **fields):
    return Tool(name, {"properties": fields, "required": list(required)})


BASH = tool("bash", command=TEXT)
POOL = [tool(f"mcp_aos_pool-todo_{it}") for it in ("next", "update")]


def reply(*history, tools=(BASH,), tasks=(A,), script=Script(), **more):  # noqa: B008
    entries = [Prompt(it) if isinstance(it, str) else it for it in history]
    return next_reply(Conversation(entries, list(tools), **more), script, tasks)


def ran(command, output=launcher.EXITED):
    call = Call("bash", {"command": command})
    return Reply(call=call), Result(call, output)


@pytest.mark.parametrize(
    ("shell", "arguments"),
    [
        (tool("developer__shell", command=TEXT), {"command": "sh a"}),
        (tool("shell", command={"type": "array"}), {"command": ["sh", "-c", "sh a"]}),
        (tool("run_commands", commands={"type": "array"}), {"commands": ["sh a"]}),
        (
            tool("RunCommand", ["Cwd"], CommandLine={"type": "STRING"}, Cwd=TEXT),
            {"Cwd": ".", "CommandLine": "sh a"},
        ),
        (
            tool(
                "terminal",
                ["risk", "is_input"],
                command={"anyOf": [{"type": "null"}, TEXT]},
                risk={"enum": ["LOW"]},
                is_input={"type": "boolean"},
            ),
            {"risk": "LOW", "is_input": False, "command": "sh a"},
        ),
        (tool("Bash", cmd=TEXT, timeout_ms={"type": "number"}), {"cmd": "sh a", "timeout_ms": 600_000}),
        (
            tool("Bash", cmd=TEXT, timeout={"type": "integer", "description": "In seconds, max 300."}),
            {"cmd": "sh a", "timeout": 300},
        ),
        (tool("Bash", cmd=TEXT, timeout={"type": "integer"}), {"cmd": "sh a"}),
    ],
)
def test_the_shell_tool_is_found_and_called_by_its_schema(shell, arguments):
    decoys = [
        tool(it, command=TEXT, input=TEXT) for it in ("write_bash", "str_replace_editor", "SlashCommand")
    ]
    others = [*decoys, tool("kill_shell"), tool("bash_help", topic=TEXT)]
    assert reply(A.instruction, tools=[*others, shell]).call == Call(shell.name, arguments)


def test_it_says_what_the_agent_lacks():
    assert reply(A.instruction, tools=[tool("read")]) == Reply("The agent offers no shell tool, only: read.")
    assert reply("The agent lost its prompt.") == Reply("No task's instruction is in this conversation.")
    assert reply("Use todo_next.", tasks=[]) == Reply("The agent offers no tool todo_next, only: bash.")
    assert "no reference solution" in reply(A.instruction, tasks=[A._replace(command="")]).text


@pytest.mark.parametrize("prompt", [json.dumps(A.instruction), "> Write &quot;1&quot;\n> &lt;here&gt;."])
def test_an_instruction_is_known_however_it_is_quoted(prompt):
    assert reply(prompt).call.arguments == {"command": "sh a"}


def test_tasks_that_come_as_messages_are_each_solved_once():
    assert reply(B.instruction, tasks=[A, B]).call.arguments == {"command": "sh b"}
    history = [B.instruction, *ran("sh b"), A.instruction]
    assert reply(*history, tasks=[A, B]).call.arguments == {"command": "sh a"}
    assert reply(*history, *ran("sh a"), tasks=[A, B]) == Reply("Done.")


def test_a_script_starts_again_at_each_task():
    script, history = Script((Line("One."), Line("Two.")), solves=False), [A.instruction, Reply("One.")]
    assert reply(*history, "Go on.", script=script) == Reply("Two.")
    assert reply(*history, B.instruction, script=script, tasks=[B]) == Reply("One.")


def test_it_waits_for_a_command_that_the_agent_left_running_but_not_for_ever():
    history = [A.instruction, *ran("sh a", "Moved to the background.")]
    assert reply(*history).call.arguments == {"command": "sh a wait 1"}
    assert reply(*history, *ran("sh a wait 1")) == Reply("Done.")
    assert reply(*history, *ran("sh a wait 1", "Denied.") * MAX_WAITS) == Reply("Done.")


def test_an_agent_that_needs_it_is_told_that_the_task_has_ended():
    done, tools = ran("sh a"), [BASH, tool("attempt_completion", ["result"], result=TEXT)]
    assert reply(A.instruction + SUBMIT, *done).call.arguments == {"command": f"echo {SUBMIT}"}
    assert reply(A.instruction, *done, tools=tools).call is None
    assert reply(A.instruction, *done, Reply("Done."), "Use a tool.", tools=tools).call.name == tools[1].name


@pytest.mark.parametrize("tools", [[], [BASH]], ids=["without tools", "with tools"])
def test_a_summary_carries_the_work_across_a_compaction(tools):
    history = [A.instruction, *ran("sh a"), B.instruction, "Write a summary of the conversation."]
    summary = reply(*history, tools=tools, tasks=[A, B])
    assert summary.call is None
    assert reply(summary.text, A.instruction, tasks=[A, B]).call.arguments == {"command": "sh b"}


def test_a_side_request_gets_the_form_that_it_asks_for():
    schema = {"required": ["next", "why"], "properties": {"next": {"$ref": "#/$defs/who"}, "why": TEXT}}
    answer = reply(A.instruction, answer_schema=schema | {"$defs": {"who": {"enum": ["user", "model"]}}})
    assert json.loads(answer.text) == {"next": "user", "why": "Scripted"}
    forced = reply(A.instruction, tools=[tool("set_title", ["title"], title=TEXT)], must_call=True)
    assert forced.call == Call("set_title", {"title": "Scripted"})


def polled(**answer):
    return Result(Call(POOL[0].name, {}), json.dumps({"output": json.dumps(answer)}))


def test_a_manager_polls_works_reports_and_stops():
    def move(*history, tasks=(A,)):
        found = reply("Use todo_next.", *history, tools=[BASH, *POOL], tasks=tasks)
        return found.call.name.rpartition("-")[2] if found.call else found.text

    claimed = polled(task_id="a", stream_done=False)
    assert move(polled(task_id=None, stream_done=False, timed_out=True)) == "todo_next"
    assert (move(claimed), move(claimed, *ran("sh a"))) == ("bash", "todo_update")
    odd = A._replace(id="Größe, 'x'")
    assert move(polled(task_id=odd.id, instruction=odd.instruction), tasks=[odd]) == "bash"
    assert move(claimed, *ran("sh a"), tasks=[]) == "todo_next"
    assert move(polled(task_id="<FINISH>", stream_done=True)) == "The stream has ended."
    assert move(*[polled(error="no")] * 2) == "todo_next"
    assert move(*[polled(error="no")] * 3).startswith("The dispatcher does not answer")


def test_a_task_meets_the_same_faults_alone_and_beside_others():
    def statuses(tasks, seed="1"):
        model = ScriptedModel(
            "m", Script(fault_percents={Fault.RATE_LIMIT: 30, Fault.OVERLOAD: 10}, seed=seed)
        )
        seen = [
            (it, model.respond(Request("POST", "messages", b'{"model": "m"}', task=it))) for it in tasks * 500
        ]
        return [response.status for task, response in seen if task == tasks[0]]

    alone = statuses(["a"])
    assert statuses(["a", "b"]) == alone != statuses(["a"], seed="2")
    assert (alone.count(429), alone.count(503)) == (pytest.approx(150, abs=35), pytest.approx(50, abs=25))
    assert set(statuses([None])) == {200}


KEYS = st.sampled_from(
    [
        "messages",
        "input",
        "contents",
        "parts",
        "content",
        "text",
        "role",
        "type",
        "tools",
        "name",
        "function",
        "parameters",
        "properties",
        "required",
        "command",
        "$ref",
        "tool_choice",
        "response_format",
        "json_schema",
        "schema",
        "items",
        "minItems",
        "functionCall",
        "args",
    ]
)
LEAVES = (
    st.none() | st.integers() | st.sampled_from(["bash", "function", "json", "array", "#", A.instruction])
)
ANY_JSON = st.recursive(LEAVES, lambda it: st.lists(it) | st.dictionaries(KEYS, it), max_leaves=8)


@given(
    st.sampled_from(["messages", "responses", "chat/completions", "models/m:generateContent"]),
    st.dictionaries(KEYS, ANY_JSON, max_size=4),
)
def test_a_request_of_any_shape_is_answered(path, body):
    request = Request("POST", path, json.dumps(body | {"model": "m"}).encode())
    assert ScriptedModel("m", Script(), lambda: [A]).respond(request).status == 200


def test_a_schema_that_describes_a_huge_value_gets_a_small_one():
    names = [str(it) for it in range(300)]
    schema = {"required": names, "properties": {it: {"$ref": "#"} for it in names}}
    assert len(reply("a", answer_schema=schema).text) < 100_000


def test_the_launcher_gives_the_solution_its_variables_and_can_be_waited_for(tmp_path):
    script = f'echo "$WORD"; until [ -e {tmp_path}/go ]; do sleep 0.1; done; exit 3'
    text = launcher.launcher_text(str(tmp_path), script, {"WORD": "it's $x", "not;a=name": ""})
    (tmp_path / ".aos-run").write_text(text)
    command, options = (
        launcher.run_command(str(tmp_path)),
        {"shell": True, "stdout": subprocess.PIPE, "text": True},
    )
    with subprocess.Popen(command, **options) as solution:
        assert solution.stdout.readline() == "it's $x\n"
        with subprocess.Popen(launcher.wait_command(command, 1), **options) as waiter:
            try:
                with pytest.raises(subprocess.TimeoutExpired):
                    waiter.wait(0.3)
            finally:
                (tmp_path / "go").touch()
            assert launcher.EXITED in waiter.stdout.read()
        assert (solution.stdout.read().strip(), solution.wait()) == (f"{launcher.EXITED} 3.", 3)
