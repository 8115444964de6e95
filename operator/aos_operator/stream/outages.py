"""What a model endpoint that throttles, refuses or is down has cost each agent.

An agent loses time from its first request that the endpoint fails until it sends one that it does not, so
its own back-off counts. Agents are known by their task, or as MANAGER.
"""

from collections import defaultdict
from collections.abc import Iterable

from aos_operator.stream.events import Turn
from aos_operator.stream.terms import MANAGER


class Outages:
    def __init__(self) -> None:
        self._over: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._since: dict[str, float] = {}
        self._ended: dict[str, tuple[float, bool]] = {}
        self._answered: set[str] = set()
        self.errors: dict[str, str] = {}  # of the agents that met an outage, the latest
        self.last_error = ""
        self.gave_up: set[str] = set()  # agents that exited by themselves during an outage
        self.never_answered: dict[str, str] = {}  # the first refusal of agents that have had no answer
        self.out_of_credit = ""

    def add(self, turn: Turn) -> None:
        agent = turn.task
        if turn.is_answered:
            self._answered.add(agent)
            self.never_answered.pop(agent, None)
        elif turn.status is not None and not turn.endpoint_failed:
            self.refuse(agent, turn.error)
        if turn.out_of_credit:
            self.out_of_credit = turn.error
        if turn.endpoint_failed:
            self._since.setdefault(agent, turn.sent)
            self.errors[agent] = self.last_error = turn.error
            # A failed turn can be journalled after the end of the agent that was waiting for it.
            if agent in self._ended:
                at, by_itself = self._ended[agent]
                self.end(agent, at, by_itself=by_itself)
        elif turn.status is not None:
            self._recover(agent, turn.sent)

    def refuse(self, agent: str, error: str) -> None:
        if agent not in self._answered:
            self.never_answered.setdefault(agent, error)

    def end(self, agent: str, at: float, *, by_itself: bool) -> None:
        """Many agents exit 0 after an API error, so the exit code does not matter."""
        self._ended[agent] = at, by_itself
        if by_itself and agent in self._since:
            self.gave_up.add(agent)
        self._recover(agent, at)

    def seconds(self, until: float) -> float:
        """Time that several agents lose together counts once."""
        return self._covered(self.errors, 0.0, until)

    def seconds_of(self, task: str, started: float, ended: float) -> float:
        return self._covered((task, MANAGER), started, ended)

    def _recover(self, agent: str, at: float) -> None:
        if (since := self._since.pop(agent, None)) is not None:
            self._over[agent].append((since, max(since, at)))

    def _covered(self, agents: Iterable[str], begin: float, end: float) -> float:
        spans: list[tuple[float, float]] = []
        for agent in agents:
            spans += self._over.get(agent, ())
            spans += [(self._since[agent], end)] if agent in self._since else []
        total, covered_to = 0.0, begin
        for start, stop in sorted(spans):
            stop = min(stop, end)
            total += max(0.0, stop - max(start, covered_to))
            covered_to = max(covered_to, stop)
        return total
