"""Backfilling, which lets a younger task start while an older one does not fit, and its Quota policy."""

from itertools import islice

from aos_operator.stream.policies.policy import Admit, Hold, Policy, View
from aos_operator.stream.terms import Size

MAX_LOOKAHEAD_TASKS = 64


def _find_backfill(view: View, machine: Size) -> str | None:
    """Returns a waiting task that may start ahead of the oldest, if there is one.

    The tasks that overtake a task must together leave enough capacity for it. So a task starts at the latest
    when all that were released before it are gone, and none starves.
    """

    def size_of(task: str) -> Size:
        return view.tasks[task].reserves

    available = view.free
    for index, task in enumerate(islice(view.waiting, MAX_LOOKAHEAD_TASKS)):
        if index and size_of(task).fits_in(available):
            return task
        overtaking = (
            size_of(it)
            for it in view.holding
            if view.tasks[it].release_index > view.tasks[task].release_index
        )
        spare = machine - sum(overtaking, size_of(task))
        available = Size(
            min(available.millicores, spare.millicores), min(available.memory_bytes, spare.memory_bytes)
        )
    return None


class Reserved(Policy):
    """Adaptive on a Quota machine: admits the oldest task if it fits, or else a younger one that does."""

    def __init__(self, machine: Size) -> None:
        self._machine = machine

    def pick(self, view: View) -> Admit | Hold:
        wanted = view.tasks[view.oldest].reserves
        if wanted.fits_in(view.free):
            return Admit(
                view.oldest, f"it reserves {_format_size(wanted)}, and {_format_size(view.free)} are free"
            )
        if task := _find_backfill(view, self._machine):
            return Admit(task, f"it fits in the free {_format_size(view.free)}, and an older task does not")
        return Hold(
            "capacity", f"it reserves {_format_size(wanted)}, and only {_format_size(view.free)} are free"
        )


def _format_size(size: Size) -> str:
    return f"{size.cores:g} CPU and {size.memory_bytes / 2**20:.0f} MiB"
