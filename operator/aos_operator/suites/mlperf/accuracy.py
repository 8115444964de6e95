"""MLPerf's accuracy check, which compares a live answer with the recorded one.

It shows drift in a serving stack, and not whether a task would be solved. A change to these rules would make
scores incomparable with MLPerf's.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from aos_operator.suites.mlperf.conversation import Conversation, RecordedTurn

_WORKFLOW_ID = re.compile(r"sim_\d+")
_STATED_INTENT = re.compile(r"\bintent:\s*(I\d{3})\b", re.IGNORECASE)
_ANY_INTENT = re.compile(r"\bI\d{3}\b")

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`""")
_BETWEEN_COMMANDS = re.compile(r"&&|[|;\n]")
_BEFORE_PROGRAM = re.compile(r"[A-Za-z_]\w*=.*|env|time|nice|sudo|exec|command", re.ASCII)
_VERSION = re.compile(r"(\.\d+){1,2}$")
# Each line has a program that counts, followed by the names that count as it.
_PROGRAM_NAMES = """
    python python2 python3 py
    pip pip3
    cat less more
    grep egrep fgrep rg ag
    awk gawk
    find locate
    source .
    curl wget
    apt apt-get
"""
_PLAIN_PROGRAMS = """
    alias conda cp cut cython date diff export false git head ls make mkdir mv pylint pytest rm sed sort tail
    tee timeout touch tr true uniq unset wc which xargs yum
"""
_PROGRAMS = (
    {name: names[0] for names in map(str.split, _PROGRAM_NAMES.splitlines()) for name in names}
    | {name: name for name in _PLAIN_PROGRAMS.split()}
    | dict.fromkeys(("sphinx-build", "sphinx-quickstart"), "sphinx")
)


class Call(NamedTuple):
    name: str
    arguments: object  # JSON text, or the object that it encodes


class Answer(NamedTuple):
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()


def count_scored_turns(conversation: Conversation) -> int:
    return sum(score(conversation.id, it, Answer()) is not None for it in conversation.turns)


def score(conversation_id: str, turn: RecordedTurn, answer: Answer) -> float | None:
    """Return a score from 0 to 1, or None if the recording has nothing to compare the answer with."""
    if _WORKFLOW_ID.fullmatch(conversation_id):
        codes = {it.upper() for it in turn.intent_codes if it}
        return float(intent_of(answer) in codes) if codes else None
    recorded, live = programs_in(recorded_scripts(turn)), programs_in(_scripts(answer.calls))
    return (recorded & live).total() / (recorded | live).total() if recorded else None


def intent_of(answer: Answer) -> str | None:
    texts = (answer.reasoning, answer.text)
    stated = (found[1].upper() for it in texts if (found := _STATED_INTENT.search(it)))
    mentioned = (codes[-1] for it in texts if (codes := _ANY_INTENT.findall(it)))
    return next(stated, None) or next(mentioned, None)


def recorded_scripts(turn: RecordedTurn) -> list[str]:
    functions = (it["function"] for it in (turn.answer or {}).get("tool_calls", ()))
    return _scripts(Call(it["name"], it["arguments"]) for it in functions)


def _scripts(calls: Iterable[Call]) -> list[str]:
    return [_script_of(it.arguments) for it in calls if it.name == "bash"]


def programs_in(scripts: Iterable[str]) -> Counter[str]:
    """Count the known programs that the shell scripts run."""
    programs: Counter[str] = Counter()
    for script in scripts:
        for command in _BETWEEN_COMMANDS.split(_QUOTED.sub(" ", script)):
            path = next((it for it in command.split() if not _BEFORE_PROGRAM.fullmatch(it)), "")
            if program := _PROGRAMS.get(_VERSION.sub("", path.rpartition("/")[2].lower())):
                programs[program] += 1
    return programs


def _script_of(arguments: object) -> str:
    """Like MLPerf's scorer, `json` accepts NaN and half a surrogate pair, which msgspec does not."""
    try:
        fields = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return ""
    script = (fields.get("command") or fields.get("cmd")) if isinstance(fields, dict) else None
    return script if isinstance(script, str) else ""
