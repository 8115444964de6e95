"""Turns a recorded conversation into a task."""

from collections.abc import Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from aos_operator.stream.text import one_line
from aos_operator.suites.mlperf.accuracy import count_scored_turns
from aos_operator.suites.mlperf.conversation import Conversation
from aos_operator.suites.mlperf.requests import session_id
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import Environment, Grader, Recording, Step, Task

_MAX_INSTRUCTION_CHARS = 300


def conversation_task(
    conversation: Conversation, contents: SuiteContents, notes: tuple[str, ...] = ()
) -> Task:
    """The task's instruction is only for display, and its accuracy check needs no grader."""
    opening = conversation.turns[0].messages[0]["content"]
    recording = Recording(
        file=contents.add("conversation.json", msgspec.json.encode(conversation)),
        conversation=conversation.id,
        requests=len(conversation.turns),
        scored_turns=count_scored_turns(conversation),
        delay_seconds=round(sum(it.delay for it in conversation.turns), 3),
        has_system_prompt=bool(conversation.system),
    )
    instruction = one_line(opening if isinstance(opening, str) else "", _MAX_INSTRUCTION_CHARS)
    step = Step(instruction, Grader(timeout=0))
    return Task(conversation.id, Environment(), (step,), notes=notes, recording=recording)


def wrap_round(tasks: Sequence[Task], count: int) -> tuple[Task, ...]:
    """Return `count` conversations, in as many passes through the tasks as that takes."""
    passes = (_in_pass(task, number) for number in range(1, count + 1) for task in tasks)
    return tuple(islice(passes, count))


def _in_pass(task: Task, pass_number: int) -> Task:
    assert task.recording is not None
    recording = replace(task.recording, pass_number=pass_number)
    return replace(task, id=session_id(recording.conversation, pass_number), recording=recording)
