"""Time lost to a model endpoint that throttles or is down.

An agent loses time from its first request that the endpoint fails until it sends one that it does not, so
its own back-off counts. Time that several agents lose together counts once.
"""

from aos_operator.stream.events import Turn


class Outages:
    def __init__(self) -> None:
        self._over: list[tuple[float, float]] = []
        self._since: dict[str, float] = {}  # by task; "" is the agent that manages a stream
        self._ended: dict[str, float] = {}
        self.last_error = ""
        self.made_an_agent_give_up = False

    def add(self, turn: Turn) -> None:
        if turn.endpoint_failed:
            self._since.setdefault(turn.task, turn.sent)
            self.last_error = turn.error
            # A request that hung is journalled after the agent that was waiting for it has been stopped.
            if turn.task in self._ended:
                self._recover(turn.task, self._ended[turn.task])
        elif turn.status is not None:
            self._recover(turn.task, turn.sent)

    def end(self, task: str, at: float, *, gave_up: bool) -> None:
        self._ended[task] = at
        self.made_an_agent_give_up |= gave_up and task in self._since
        self._recover(task, at)

    def _recover(self, task: str, at: float) -> None:
        if (since := self._since.pop(task, None)) is not None:
            self._over.append((since, max(since, at)))

    def seconds(self, until: float) -> float:
        total = covered_to = 0.0
        for start, stop in sorted([*self._over, *((since, until) for since in self._since.values())]):
            stop = min(stop, until)
            total += max(0.0, stop - max(start, covered_to))
            covered_to = max(covered_to, stop)
        return total
