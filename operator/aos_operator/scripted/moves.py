"""Decides the scripted model's next reply, from the conversation and the tasks that are in progress."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.scripted import launcher
from aos_operator.scripted.conversation import Conversation, Json, Prompt, Reply, Result
from aos_operator.scripted.script import Line, Script
from aos_operator.scripted.tools import (
    call,
    example_of,
    find_shell,
    find_tool,
    has_name,
    poll_call,
    shell_call,
)

# mini-swe-agent ends only when a command prints this.
SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
MAX_WAITS = 20
MAX_DISPATCHER_FAILURES = 3
# MCP clients give up on a call after as little as 30 seconds.
_POLL_SECONDS = range(15, 25)

_FINISH_TOOLS = ("attempt_completion", "task_complete", "complete_task", "finish", "submit")
_ASKS_FOR_SUMMARY = re.compile(
    r"summar(y|ize|ise)\b.{0,80}\b(conversation|session|context|history)|handoff summary", re.I
)
_ESCAPES = re.compile(r"\\+(u[0-9a-fA-F]{4}|[nrt])|&#?\w{1,6};")


class OpenTask(NamedTuple):
    """A task that has started and not ended."""

    id: str
    instruction: str
    command: str = ""  # runs its reference solution; empty if it has none


def next_reply(conversation: Conversation, script: Script, tasks: Sequence[OpenTask]) -> Reply:
    position = _position_in_script(conversation, tasks) if script.lines else 0
    line = script.lines[position] if position < len(script.lines) else None
    if conversation.answer_schema is not None:
        return Reply(json.dumps(example_of(conversation.answer_schema)))
    if line and not (line.shell or line.tool):
        return Reply(line.text)
    if _is_side_request(conversation, tasks):
        return _answer_side_request(conversation, tasks)
    if line:
        return _play(conversation, line)
    if not script.solves:
        return _finish(conversation, "The script has ended.")
    if find_tool(conversation.tools, "todo_next"):
        return _manage(conversation, tasks)
    given = _given_tasks(conversation, tasks)
    if not given and any("todo_next" in it for it in conversation.prompts):
        return _look_for(conversation, "todo_next")
    work = next(filter(None, (_work(conversation, it) for it in given)), None)
    if work or not given:
        return work or _finish(conversation, "No task's instruction is in this conversation.")
    return _finish(conversation, "Done." if given[-1].command else "This task has no reference solution.")


def _position_in_script(conversation: Conversation, tasks: Sequence[OpenTask]) -> int:
    """Count the replies so far. Where tasks come as messages, each new one starts the script again."""
    position, seen = 0, set[str]()
    for entry in conversation.history:
        position += isinstance(entry, Reply)
        if isinstance(entry, Prompt) and (new := _mentioned(entry.text, tasks) - seen):
            position, seen = 0, seen | new
    return position


def _is_side_request(conversation: Conversation, tasks: Sequence[OpenTask]) -> bool:
    """Whether the agent asks for something of its own, such as a title, or a summary to compact with."""
    if not conversation.tools or (conversation.must_call and len(conversation.tools) == 1):
        return find_shell(conversation.tools) is None
    last = conversation.history[-1] if conversation.replies else None
    return (
        isinstance(last, Prompt)
        and _ASKS_FOR_SUMMARY.search(last.text) is not None
        and not _mentioned(last.text, tasks)
    )


def _answer_side_request(conversation: Conversation, tasks: Sequence[OpenTask]) -> Reply:
    """The text may replace the conversation, so it notes how far each task has come."""
    if conversation.must_call and conversation.tools:
        return Reply(call=call(conversation.tools[0], {}))
    given = _given_tasks(conversation, tasks)
    notes = (_note(it, is_solved=_is_solved(conversation, it)) for it in given)
    return Reply(" ".join(["Scripted reply.", *notes]))


def _note(task: OpenTask, *, is_solved: bool) -> str:
    return f"[{'solved' if is_solved else 'to solve'}: {task.id}]"


def _has_note(conversation: Conversation, task: OpenTask, *, is_solved: bool) -> bool:
    return any(_note(task, is_solved=is_solved) in it.text for it in conversation.history)


def _play(conversation: Conversation, line: Line) -> Reply:
    if line.shell:
        reply = _run(conversation, line.shell)
    elif tool := find_tool(conversation.tools, line.tool):
        reply = Reply(call=call(tool, line.arguments))
    else:
        reply = _lacks(conversation, f"tool {line.tool}")
    return Reply(reply.text or line.text, reply.call)


def _look_for(conversation: Conversation, name: str) -> Reply:
    """Some agents offer MCP tools only after a search."""
    search = find_tool(conversation.tools, "tool_search", "search_tools")
    if search and not any(it.call.name == search.name for it in conversation.results):
        return Reply(call=call(search, {"query": "todo", "max_results": 20}))
    return _lacks(conversation, f"tool {name}")


def _lacks(conversation: Conversation, what: str) -> Reply:
    return Reply(f"The agent offers no {what}, only: {', '.join(it.name for it in conversation.tools)}.")


def _run(conversation: Conversation, command: str) -> Reply:
    shell = find_shell(conversation.tools)
    return Reply(call=shell_call(shell, command)) if shell else _lacks(conversation, "shell tool")


def _finish(conversation: Conversation, text: str) -> Reply:
    if any(SUBMIT in it for it in conversation.prompts) and find_shell(conversation.tools):
        return Reply(text, _run(conversation, f"echo {SUBMIT}").call)
    # An agent that ends only by a tool of its own either demands a call, or asks again after plain text.
    was_ignored = conversation.replies[-1:] == [Reply(text)]
    if (conversation.must_call or was_ignored) and (tool := find_tool(conversation.tools, *_FINISH_TOOLS)):
        return Reply(text, call(tool, {}))
    return Reply(text)


def _letters(text: str) -> str:
    """Agents wrap, indent and escape a prompt, so only its ASCII letters and digits are compared."""
    return re.sub("[^A-Za-z0-9]+", "", _ESCAPES.sub("", text))


def _mentioned(text: str, tasks: Sequence[OpenTask]) -> set[str]:
    """One instruction may be part of another, so the longest are found first and taken out."""
    rest, found = _letters(text), set()
    for task in sorted(tasks, key=lambda it: -len(it.instruction)):
        if (instruction := _letters(task.instruction)) in rest:
            rest = rest.replace(instruction, " " * bool(instruction), 1)
            found.add(task.id)
    return found


def _given_tasks(conversation: Conversation, tasks: Sequence[OpenTask]) -> list[OpenTask]:
    """Return the tasks that the agent has told the model of. An agent that drops its prompt solves none."""
    claims = [it for it in conversation.results if _claimed(it)]
    # A claim is known by its id if the agent shortened it, and by its instruction if the id is escaped.
    texts = [*conversation.prompts, *(it.text for it in claims[-1:])]
    told = _mentioned("".join(texts), tasks) | set(map(_claimed, claims))
    return [
        task
        for task in tasks
        if task.id in told or any(_has_note(conversation, task, is_solved=it) for it in (False, True))
    ]


def _since_start(conversation: Conversation, task: OpenTask) -> list[Result]:
    """Return the results from that of the call which started the task's solution."""
    results = conversation.results
    start = next((index for index, it in enumerate(results) if it.call.holds(task.command)), len(results))
    return results[start:]


def _is_solved(conversation: Conversation, task: OpenTask) -> bool:
    results = _since_start(conversation, task)
    has_exited = any(launcher.EXITED in it.text for it in results)
    return not task.command or has_exited or _has_note(conversation, task, is_solved=True)


def _work(conversation: Conversation, task: OpenTask) -> Reply | None:
    """Start the task's solution or wait for it. Return None once there is nothing more to do."""
    if _is_solved(conversation, task):
        return None
    if not (results := _since_start(conversation, task)):
        return _run(conversation, task.command)
    # Codex keeps a slow command in a session, and closes old sessions when new ones are opened.
    session = re.search(r"running with session ID (\d{1,18})", results[-1].text)
    if session and (poll := find_tool(conversation.tools, "write_stdin")):
        return Reply(call=poll_call(poll, {"session_id": int(session[1]), "chars": ""}))
    count = sum(it.call.holds(task.command) for it in results)
    return _run(conversation, launcher.wait_command(task.command, count)) if count <= MAX_WAITS else None


def _field(result: Result, name: str) -> str:
    """Return the start of a field's value. Some agents wrap the dispatcher's JSON in JSON of their own."""
    found = re.search(rf'{name}\\*": *\\*"?\\*([^"\\,}}]+)', result.text)
    return found[1] if found else ""


def _claimed(result: Result) -> str:
    task = _field(result, "task_id") if has_name(result.call.name, "todo_next") else ""
    return "" if task == "null" else task


def _manage(conversation: Conversation, tasks: Sequence[OpenTask]) -> Reply:
    """Take the dispatcher's tasks one at a time."""
    results = conversation.results

    def dispatch(name: str, arguments: Json) -> Reply:
        tool = find_tool(conversation.tools, name)
        return Reply(call=call(tool, arguments)) if tool else _lacks(conversation, f"tool {name}")

    def was_called(name: str, task: OpenTask) -> bool:
        return any(has_name(it.call.name, name) and task.id in it.call.arguments.values() for it in results)

    polls = [it for it in results if any(has_name(it.call.name, name) for name in ("todo_next", "todo_wait"))]
    if polls and "FINISH" in _claimed(polls[-1]) and _field(polls[-1], "stream_done") == "true":
        return _finish(conversation, "The stream has ended.")
    if (
        sum(not _field(it, "stream_done") for it in polls[-MAX_DISPATCHER_FAILURES:])
        == MAX_DISPATCHER_FAILURES
    ):
        return _finish(conversation, f"The dispatcher does not answer: {polls[-1].text[:200]}")
    # The timeout varies because agents stop a model that repeats itself.
    timeout = {"timeout_sec": _POLL_SECONDS[len(polls) % len(_POLL_SECONDS)]}
    for task in _given_tasks(conversation, tasks):
        if find_tool(conversation.tools, "todo_start"):
            if not was_called("todo_start", task):
                return dispatch("todo_start", {"task_id": task.id})
            return dispatch("todo_wait", timeout)
        if not was_called("todo_update", task):
            report = {"task_id": task.id, "status": "completed" if task.command else "failed"}
            return _work(conversation, task) or dispatch("todo_update", report)
    return dispatch("todo_next", timeout)
