"""The Custom policy: the queue's stand-in for a user's code, which runs elsewhere.

`pick` cannot wait for that code. It leaves a question, which whoever drives the queue takes to the code and
answers. The next `pick` acts on the answer.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.policies.policy import Admit, Hold, Policy, PolicyContext, View
from aos_operator.stream.task_use import Reading, TaskMeters, TaskUse
from aos_operator.stream.terms import SAMPLE_PERIOD, Sharing, Size

_MACHINE = ""


class Question(NamedTuple):
    """The state of the queue. Tasks are given as changes since the last question, to keep it short."""

    now: float
    arrived: list[tuple[str, float, Size]]  # with their release times and reservations, oldest first
    ended: list[str]
    running: list[tuple[str, float, TaskUse | None]]  # with their admission times, oldest first
    cores: float  # in use
    memory_bytes: int  # in use
    free: Size


class Custom(Policy):
    """Asks whenever the queue has changed, and once in each sample period, while any task waits."""

    def __init__(self, context: PolicyContext) -> None:
        self.context = context
        self.question: Question | None = None  # until it is answered
        self.on_question: Callable[[], None] = lambda: None
        self._meter = TaskMeters()
        self._meter.start(_MACHINE, 0.0)
        self._readings = 0
        self._released = 0  # how many of the released tasks have been considered for `arrived`
        self._described: set[str] = set()  # the tasks that the user's code takes to be waiting or running
        self._admitted: set[str] = set()  # those that it takes to be running
        self._asked_in: object = None  # the state of the queue at the last question
        self._choice: str | None = None
        self._hold: Hold | None = None

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:
        self._readings += 1
        self._meter.add(view.now, {_MACHINE: Reading(cpu_seconds, memory_bytes)})

    def answer(self, task: str | None) -> bool:
        """Takes the answer to `question`. Returns False if that task was not waiting."""
        assert self.question is not None
        if task is not None and (task in self._admitted or task not in self._described):
            return False
        self.question, self._choice = None, task
        self._hold = None if task else Hold("none", "the policy chose to start no task")
        return True

    def pick(self, view: View) -> Admit | Hold | None:
        choice, self._choice = self._choice, None
        # The task may have been excluded since the question.
        if choice is not None and choice in view.waiting:
            if view.tasks[choice].reserves.fits_in(view.free):
                return Admit(choice)
            self._hold = Hold("size", f"the policy chose {choice}, which does not fit yet")
        # Each of a Quota machine's pods is sampled at its own moments.
        tick = view.now // SAMPLE_PERIOD if self.context.sharing is Sharing.QUOTA else self._readings
        state = (tick, len(view.tasks), len(view.waiting), len(view.active), view.free)
        if self.question is None and state != self._asked_in:
            self._asked_in, self.question = state, self._question(view)
            self.on_question()
        hold, self._hold = self._hold, None
        return hold

    def _question(self, view: View) -> Question:
        new = islice(view.tasks, self._released, None) if len(view.tasks) > self._released else ()
        unended = (it for it in new if it in view.waiting or it in view.active)
        arrived = [(it, view.tasks[it].released, view.tasks[it].reserves) for it in unended]
        self._released = len(view.tasks)
        self._described.update(it[0] for it in arrived)
        ended = sorted(self._admitted.difference(view.active))
        self._admitted = set(view.active)
        self._described.difference_update(ended)
        # A task seldom ends while it waits, and looking for one takes time in a long queue.
        if len(self._described) > len(view.waiting) + len(view.active):
            ended += sorted(self._described.difference(view.waiting, view.active))
            self._described.difference_update(ended)
        parts = (view.use if self.context.sharing is Sharing.QUOTA else self._meter.use).values()
        return Question(
            view.now,
            arrived,
            ended,
            [(task, at, view.use.get(task)) for task, at in view.active.items()],
            sum(it.cores for it in parts),
            sum(it.memory_bytes for it in parts),
            view.free,
        )


def build(settings: PolicySettings, context: PolicyContext) -> Policy:
    return Custom(context)
