"""Task profiles, which describe a task's CPU and memory use when it runs alone, and their file format."""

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
from aos_operator.api.suite import BuiltinSuite
from aos_operator.api.units import BytesOrZero, Offset, parse_bytes, parse_duration
from aos_operator.api.yaml_text import Document
from aos_operator.stream.arrivals import seeded_random, standard_normal, thinking_pause
from aos_operator.stream.terms import Outcome

# How long a Quota task's pod takes to start, as measured on the embedded cluster.
DEFAULT_POD_START_SECONDS = 2.0


class Phase(NamedTuple):
    """A stretch of constant CPU demand. With fewer cores than `cores`, it takes longer in proportion."""

    seconds: float
    cores: float = 0.0
    memory_bytes: int = 0  # memory rises to this evenly over the phase, or falls to it at once


@dataclass(frozen=True)
class Profile:
    phases: Sequence[Phase]
    reward: float = 1.0
    outcome: Outcome = Outcome.COMPLETED
    set_up_seconds: float = 0.0  # from its admission until the agent begins
    grading_seconds: float = 0.0
    spread: float = 0.0  # the standard deviation of the logarithm of its length, across attempts


@dataclass(frozen=True)
class Profiles:
    """The profiles of a suite's tasks. A task with several uses them in turn, one per attempt."""

    source: str  # where they came from, for the result card
    by_task: Mapping[str, Sequence[Profile]]  # a key may be a glob
    includes_pauses: bool  # whether the reference agent's pauses are already part of the phases
    pod_start: float = DEFAULT_POD_START_SECONDS
    recorded_attempts: int = 0  # as in Design

    def for_task(self, task: str) -> Sequence[Profile]:
        matching = (profiles for glob, profiles in self.by_task.items() if fnmatchcase(task, glob))
        return self.by_task.get(task) or next(matching, ())

    def draw(self, spec: RunSpec, task: str, attempt: int) -> Profile:
        """Returns the task's profile for an attempt, with its random variation and pause applied.

        It is the same in every trial of the attempt, so that policies are compared on the same work.
        """
        choices = self.for_task(task)
        profile = choices[(attempt - 1) % len(choices)]
        phases = list(profile.phases)
        if profile.spread:
            factor = math.exp(
                profile.spread * standard_normal(seeded_random(spec.seed, "spread", task, attempt))
            )
            phases = [it._replace(seconds=it.seconds * factor) for it in phases]
        if (pause := spec.agent.pause) and not self.includes_pauses:
            wait = thinking_pause(
                spec.seed, task, attempt, parse_duration(pause.mean), parse_duration(pause.stddev)
            )
            phases.insert(0, Phase(wait))
        return replace(profile, phases=phases)


BUILTIN_PROFILES = {
    suite: Path(__file__).with_name(f"{suite}-profiles.yaml")
    for suite in (BuiltinSuite.STARTER, BuiltinSuite.DESKTOP)
}
MAX_PHASES = 20_000
_MAX_TOTAL_PHASES = 2_000_000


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
    """The schema of the file that `aosctl simulate --profiles` takes."""

    format: Literal[1]
    pod_start: Offset = f"{DEFAULT_POD_START_SECONDS:g}s"
    tasks: Annotated[list[TaskEntry], Field(min_length=1, max_length=20_000)]


def parse_profiles(file: str, document: Document, source: str) -> Profiles:
    try:
        parsed = parse_spec(ProfileFile, document.content, root="")
    except InvalidInputError as error:
        located = [Problem(f"{file}:{document.line_of(it.field)}", str(it)) for it in error.problems]
        raise InvalidInputError(located) from error
    if sum(len(it.phases) * it.repeat for it in parsed.tasks) > _MAX_TOTAL_PHASES:
        raise InvalidInputError(
            [Problem(file, f"has over {_MAX_TOTAL_PHASES:,} phases in all; lower repeat")]
        )
    by_task = defaultdict(list)
    for it in parsed.tasks:
        phases = [
            Phase(parse_duration(phase.time), phase.cores, parse_bytes(phase.memory)) for phase in it.phases
        ]
        by_task[it.id].append(
            Profile(
                phases * it.repeat,
                it.reward,
                set_up_seconds=parse_duration(it.set_up),
                grading_seconds=parse_duration(it.grading),
                spread=it.spread,
            )
        )
    return Profiles(source, dict(by_task), False, parse_duration(parsed.pod_start))
