"""What the stand-in model does next, whichever API asks."""

import re
from typing import NamedTuple

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# Ends a conversation that has gone wrong, well before its trial's time limit.
MAX_CALLS = 60


class Tool(NamedTuple):
    name: str
    namespace: str | None = None


class Call(NamedTuple):
    tool: Tool
    arguments: dict


class Step(NamedTuple):
    call: Call
    result: str


class Conversation(NamedTuple):
    prompt: str
    tools: list[Tool]
    steps: list[Step]


def next_move(conversation, tasks):
    """A Call, or the text that ends the turn. `tasks` maps an id to its instruction and its solution."""
    if not _find(conversation, "bash", "exec_command"):
        return "Ready."
    if len(conversation.steps) >= MAX_CALLS:
        return "This is going nowhere."
    if _find(conversation, "todo_next"):
        return _manage(conversation, tasks)
    return _ask_for_a_word(conversation) or _solve(conversation, tasks)


def _ask_for_a_word(conversation):
    """Calls each tool of mcp_server.py once."""
    called = {step.call.tool for step in conversation.steps}
    # Claude Code shows an MCP tool's name, and loads the rest on a search.
    search = _find(conversation, "toolsearch")
    if search and search not in called and "word_over_" in conversation.prompt:
        return Call(search, {"query": "word_over"})
    return next(
        (Call(it, {}) for it in conversation.tools if "word_over_" in it.name and it not in called), None
    )


def _manage(conversation, tasks):
    take_next = Call(_find(conversation, "todo_next"), {"timeout_sec": 120})
    steps = conversation.steps
    claims = [index for index, step in enumerate(steps) if step.call.tool.name.endswith("todo_next")]
    if not claims or steps[-1].call.tool.name.endswith("todo_update"):
        return take_next
    claim, *since = steps[claims[-1] :]
    # Some agents wrap the dispatcher's JSON in JSON of their own.
    task = re.search(r'task_id\\*": *\\*"([^"\\]+)', claim.result)
    if not task:
        return take_next if "timed_out" in claim.result else f"todo_next failed: {claim.result}"
    if task[1] == "<FINISH>":
        return "The stream has ended."
    report = Call(_find(conversation, "todo_update"), {"task_id": task[1], "status": "completed"})
    return _work(conversation, since, tasks[task[1]]["solution"]) or report


def _solve(conversation, tasks):
    task = next((it for it in tasks.values() if it["instruction"].strip() in conversation.prompt), None)
    if task is None:
        return "I do not know this task."
    if move := _work(conversation, conversation.steps, task["solution"]):
        return move
    return _shell(conversation, f"echo {SUBMIT}") if SUBMIT in conversation.prompt else "Done."


def _work(conversation, steps, solution):
    """None once the solution has run to its end."""
    if not steps:
        return _shell(conversation, solution)
    # Codex returns from a slow command while it is still running.
    if running := re.search(r"running with session ID (\d+)", steps[-1].result):
        return Call(_find(conversation, "write_stdin"), {"session_id": int(running[1]), "chars": ""})
    return None


def _shell(conversation, command):
    tool = _find(conversation, "bash", "exec_command")
    return Call(tool, {"cmd" if tool.name == "exec_command" else "command": command})


def _find(conversation, *names):
    """Agents put their own prefix before the name of an MCP tool."""
    return next((it for it in conversation.tools if it.name.lower().rpartition("__")[2] in names), None)
