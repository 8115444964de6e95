"""What a task does when it has the machine to itself."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StrictFloat, StrictInt

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import TaskId
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.api.units import BytesOrZero, Offset, parse_bytes, parse_duration
from aos_operator.api.yaml_text import Document
from aos_operator.stream.arrivals import seeded_random, standard_normal, thinking_pause
from aos_operator.stream.terms import Outcome

# On the embedded cluster, from a Quota task's admission to its start.
DEFAULT_POD_START_SECONDS = 2.0


class Phase(NamedTuple):
    """With fewer cores than it wants, it takes longer in proportion."""

    seconds: float
    cores: float = 0.0
    memory_bytes: int = 0  # reached evenly by the phase's end if that is a rise, and at once if it is a fall


@dataclass(frozen=True)
class Profile:
    phases: Sequence[Phase]
    reward: float = 1.0
    outcome: Outcome = Outcome.COMPLETED
    set_up_seconds: float = 0.0  # from its admission until the agent begins
    grading_seconds: float = 0.0
    spread: float = 0.0  # of the logarithm of its length, from attempt to attempt


@dataclass(frozen=True)
class Profiles:
    source: str  # in words, for the result card
    by_task: Mapping[str, Sequence[Profile]]  # a key may be a glob
    have_pauses: bool  # whether the reference agent's pauses are in them already
    pod_start: float = DEFAULT_POD_START_SECONDS

    def of_task(self, task: str) -> Sequence[Profile]:
        matching = (its for glob, its in self.by_task.items() if fnmatchcase(task, glob))
        return self.by_task.get(task) or next(matching, ())

    def drawn(self, spec: RunSpec, task: str, attempt: int) -> Profile:
        """The same in every trial of an attempt, so that policies are compared on the same work."""
        choices = self.of_task(task)
        profile = choices[(attempt - 1) % len(choices)]
        phases = list(profile.phases)
        if profile.spread:
            factor = math.exp(
                profile.spread * standard_normal(seeded_random(spec.seed, "spread", task, attempt))
            )
            phases = [it._replace(seconds=it.seconds * factor) for it in phases]
        if (pause := spec.agent.pause) and not self.have_pauses:
            wait = thinking_pause(
                spec.seed, task, attempt, parse_duration(pause.mean), parse_duration(pause.stddev)
            )
            phases.insert(0, Phase(wait))
        return replace(profile, phases=phases)


STARTER_PROFILES = Path(__file__).with_name("starter-profiles.yaml")
MAX_PHASES = 20_000
_MOST_IN_ALL = 2_000_000


class PhaseEntry(Model):
    time: Offset
    cores: Annotated[StrictFloat, Field(ge=0, le=4096)] = 0
    memory: BytesOrZero = 0


class TaskEntry(Model):
    id: TaskId
    phases: Annotated[list[PhaseEntry], Field(min_length=1, max_length=MAX_PHASES)]
    repeat: Annotated[StrictInt, Field(ge=1, le=MAX_PHASES)] = 1
    reward: Annotated[StrictFloat, Field(ge=0, le=1)] = 1
    spread: Annotated[StrictFloat, Field(ge=0, le=2)] = 0
    set_up: Offset = "0s"
    grading: Offset = "0s"

    rules = (
        Rule(
            f"phases times repeat may be at most {MAX_PHASES}",
            "",
            lambda it: len(it.phases) * it.repeat <= MAX_PHASES,
        ),
    )


class ProfileFile(Model):
    format: Literal[1]
    pod_start: Offset = f"{DEFAULT_POD_START_SECONDS:g}s"
    tasks: Annotated[list[TaskEntry], Field(min_length=1, max_length=20_000)]


def parse_profiles(file: str, document: Document, source: str) -> Profiles:
    try:
        written = parse_spec(ProfileFile, document.content, root="")
    except InvalidInputError as error:
        placed = [Problem(f"{file}:{document.line_of(it.field)}", str(it)) for it in error.problems]
        raise InvalidInputError(placed) from error
    if sum(len(it.phases) * it.repeat for it in written.tasks) > _MOST_IN_ALL:
        raise InvalidInputError([Problem(file, f"has over {_MOST_IN_ALL:,} phases in all; lower repeat")])
    by_task = defaultdict(list)
    for it in written.tasks:
        phases = [Phase(parse_duration(one.time), one.cores, parse_bytes(one.memory)) for one in it.phases]
        by_task[it.id].append(
            Profile(
                phases * it.repeat,
                it.reward,
                set_up_seconds=parse_duration(it.set_up),
                grading_seconds=parse_duration(it.grading),
                spread=it.spread,
            )
        )
    return Profiles(source, dict(by_task), False, parse_duration(written.pod_start))
