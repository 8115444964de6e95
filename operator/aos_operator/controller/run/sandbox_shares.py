"""Records how many of the installation's sandboxes each run holds and waits for."""

from collections.abc import Callable

from aos_operator.controller.kube.objects import Key
from aos_operator.controller.run.schedule import Capacity, Waiter


class SandboxShares:
    """No trial is ever stopped to make room, so shares even out as trials end."""

    def __init__(self, cap: int, wake: Callable[[Key], None]) -> None:
        self.cap = cap
        self._wake = wake
        self._held: dict[Key, int] = {}
        self._wanted: dict[Key, int] = {}  # longest waiting first

    def capacity_for(self, run: Key, *, is_cluster_full: bool = False) -> Capacity:
        line = list(self._wanted)
        place = line.index(run) if run in self._wanted else len(line)
        waiters = tuple(
            Waiter(self._held.get(other, 0), self._wanted[other], has_waited_longer=index < place)
            for index, other in enumerate(line)
            if other != run
        )
        return Capacity(self.cap, sum(self._held.values()) - self._held.get(run, 0), waiters, is_cluster_full)

    def update(self, run: Key, held: int, wanted: int = 0) -> None:
        """Any change wakes the other runs that wait, so that they are scheduled again."""
        before = self._held.pop(run, 0), self._wanted.get(run, 0)
        if held:
            self._held[run] = held
        # A run that was given sandboxes goes to the back of the line.
        if held > before[0] or not wanted:
            self._wanted.pop(run, None)
        if wanted:
            self._wanted[run] = wanted
        if (held, wanted) != before:
            for other in self._wanted.keys() - {run}:
                self._wake(other)
