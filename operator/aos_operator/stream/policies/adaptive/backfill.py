"""Which task may go ahead of an older one that does not fit."""

from collections.abc import Callable
from itertools import islice

from aos_operator.stream.policies.policy import Admit, Hold, Policy, View
from aos_operator.stream.terms import Size

LOOKS_AHEAD = 64


def overtaker(view: View, size_of: Callable[[str], Size], free: Size, machine: Size) -> str | None:
    """Those that go ahead of a task always leave room for it between them.

    So a task starts no later than when all that were released before it are gone, and none starves.
    """
    room = free
    for place, task in enumerate(islice(view.waiting, LOOKS_AHEAD)):
        if place and size_of(task).fits_in(room):
            return task
        ahead = (size_of(it) for it in view.holding if view.needs[it].place > view.needs[task].place)
        spare = machine - sum(ahead, size_of(task))
        room = Size(min(room.millicores, spare.millicores), min(room.memory_bytes, spare.memory_bytes))
    return None


class Reserved(Policy):
    """For a Quota machine: the oldest task if it fits, and else a younger one that fills the gap."""

    def __init__(self, machine: Size) -> None:
        self._machine = machine

    def pick(self, view: View) -> Admit | Hold:
        wanted = view.needs[view.oldest].reserves
        if wanted.fits_in(view.free):
            return Admit(view.oldest, f"it reserves {_shown(wanted)}, and {_shown(view.free)} are free")
        if task := overtaker(view, lambda it: view.needs[it].reserves, view.free, self._machine):
            return Admit(task, f"it fits in the free {_shown(view.free)}, and an older task does not")
        return Hold("room", f"it reserves {_shown(wanted)}, and only {_shown(view.free)} are free")


def _shown(size: Size) -> str:
    return f"{size.cores:g} CPU and {size.memory_bytes / 2**20:.0f} MiB"
