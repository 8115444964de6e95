"""Records how many of the installation's sandboxes each run holds and waits for."""

from collections.abc import Callable

from aos_operator.api.agent import AgentKind
from aos_operator.controller.kube.objects import Key, Object, key_of
from aos_operator.controller.run.schedule import Capacity, Waiter
from aos_operator.outbound.route import host_and_port
from aos_operator.store.space import sandboxes_with_space


def _replayed_server(run: Object | None) -> tuple[str, int] | None:
    """Returns the host and port of a replay's server. A Service's several names give the same host."""
    if (
        run is None
        or run["spec"]["agent"]["kind"] != AgentKind.REPLAY
        or "url" not in run["spec"].get("model", {})
    ):
        return None
    try:
        host, port = host_and_port(run["spec"]["model"]["url"])
    except ValueError:  # validation fails such a run
        return None
    return (host.partition(".svc")[0] if "." in host else f"{host}.{key_of(run).namespace}"), port


class SandboxShares:
    """The ledger behind `Capacity`. No trial is preempted, so runs' shares even out only as trials end."""

    def __init__(
        self, cap: int, wake: Callable[[Key], None], find_run: Callable[[Key], Object | None]
    ) -> None:
        self._find_run = find_run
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
        return Capacity(
            self.cap, held_by_others, waiters, is_cluster_full, store_limit, self._is_server_busy(run)
        )

    def _is_server_busy(self, run: Key) -> bool:
        """Whether the run is a replay, and another replay has a trial at the same server."""
        server = _replayed_server(self._find_run(run))
        others = (self._find_run(it) for it in self._held if it != run)
        return server is not None and server in map(_replayed_server, others)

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
