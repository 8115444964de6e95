"""Records how many of the installation's sandboxes each run holds and waits for."""

from collections.abc import Callable

from aos_operator.controller.kube.objects import Key
from aos_operator.controller.run.schedule import Capacity, Waiter
from aos_operator.store.space import sandboxes_with_space


class SandboxShares:
    """The ledger behind `Capacity`. No trial is preempted, so runs' shares even out only as trials end."""

    def __init__(self, cap: int, wake: Callable[[Key], None]) -> None:
        self.cap = cap
        self.free_store_bytes: int | None = None  # None if the store has no fixed size
        self._wake = wake
        self._held: dict[Key, int] = {}
        self._wanted: dict[Key, int] = {}  # longest waiting first

    def capacity_for(self, run: Key, *, is_cluster_full: bool = False) -> Capacity:
        queue = list(self._wanted)
        position = queue.index(run) if run in self._wanted else len(queue)
        waiters = tuple(
            Waiter(self._held.get(other, 0), self._wanted[other], has_waited_longer=index < position)
            for index, other in enumerate(queue)
            if other != run
        )
        held_by_others = sum(self._held.values()) - self._held.get(run, 0)
        store_limit = None if self.free_store_bytes is None else sandboxes_with_space(self.free_store_bytes)
        return Capacity(self.cap, held_by_others, waiters, is_cluster_full, store_limit)

    def update(self, run: Key, held: int, wanted: int = 0) -> None:
        """Records a run's share.

        Any change wakes the other waiting runs, so that they are scheduled again.
        """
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
