"""Tracks the time that each agent loses to a model endpoint that throttles, rejects requests or is down.

An outage lasts from the agent's first request that the endpoint fails until it sends one that the endpoint
does not fail, so the agent's own back-off counts. An agent is identified by its task id, or by MANAGER.
"""

from collections import defaultdict
from collections.abc import Iterable

from aos_operator.stream.events import Turn
from aos_operator.stream.terms import MANAGER


class Outages:
    def __init__(self) -> None:
        self._past_outages: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._outage_start: dict[str, float] = {}
        self._ended: dict[str, tuple[float, bool]] = {}
        self._answered: set[str] = set()
        self.errors: dict[str, str] = {}  # by agent: the error of its latest outage
        self.last_error = ""
        self.gave_up: set[str] = set()  # agents that exited by themselves during an outage
        self.never_answered: dict[str, str] = {}  # by agent with no answer yet: its first rejection
        self.out_of_credit = ""  # the endpoint's message, if the account could not pay

    def add(self, turn: Turn, tasks_in_hand: Iterable[str] | None = None) -> None:
        """An agent that takes messages has each outage as its `tasks_in_hand` would have it alone."""
        agent = turn.task
        if turn.is_answered:
            self._answered.add(agent)
            self.never_answered.pop(agent, None)
        elif turn.status is not None and not turn.endpoint_failed:
            self.add_rejection(agent, turn.error)
        if turn.out_of_credit:
            self.out_of_credit = turn.error
        for it in [agent] if tasks_in_hand is None else tasks_in_hand:
            self._follow_outage(it, turn)

    def _follow_outage(self, agent: str, turn: Turn) -> None:
        if turn.endpoint_failed:
            self._outage_start.setdefault(agent, turn.sent)
            self.errors[agent] = self.last_error = turn.error
            # A failed turn can be journalled after the end of the agent that was waiting for it.
            if agent in self._ended:
                at, by_itself = self._ended[agent]
                self.end(agent, at, by_itself=by_itself)
        elif turn.status is not None:
            self._end_outage(agent, turn.sent)

    def add_rejection(self, agent: str, error: str) -> None:
        """Records a rejected request. It matters only while the agent has never had an answer."""
        if agent not in self._answered:
            self.never_answered.setdefault(agent, error)

    def end(self, agent: str, at: float, *, by_itself: bool) -> None:
        """Records that an agent ended.

        `by_itself` ignores the exit code, since many exit 0 after an API error.
        """
        self._ended[agent] = at, by_itself
        if by_itself and agent in self._outage_start:
            self.gave_up.add(agent)
        self._end_outage(agent, at)

    def seconds(self, until: float) -> float:
        """Returns the time that any agent spent in an outage. Overlapping outages count once."""
        return self._union_seconds(self.errors, 0.0, until)

    def seconds_of(self, task: str, started: float, ended: float) -> float:
        """Returns the time that a task lost to outages, including those of the agent that manages it."""
        return self._union_seconds((task, MANAGER), started, ended)

    def _end_outage(self, agent: str, at: float) -> None:
        if (since := self._outage_start.pop(agent, None)) is not None:
            self._past_outages[agent].append((since, max(since, at)))

    def _union_seconds(self, agents: Iterable[str], begin: float, end: float) -> float:
        spans: list[tuple[float, float]] = []
        for agent in agents:
            spans += self._past_outages.get(agent, ())
            spans += [(self._outage_start[agent], end)] if agent in self._outage_start else []
        total, covered_to = 0.0, begin
        for start, stop in sorted(spans):
            stop = min(stop, end)
            total += max(0.0, stop - max(start, covered_to))
            covered_to = max(covered_to, stop)
        return total
