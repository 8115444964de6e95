"""Decides which of a command's processes its timeout stops, in a task whose servers outlive the agent."""

import signal
from collections import defaultdict
from collections.abc import Iterable

from aos_operator.proctor.sandbox.wire import Process

# What nohup ignores, and what a script's `&` does.
_BACKGROUND_MASKS = (1 << signal.SIGHUP - 1, 1 << signal.SIGINT - 1 | 1 << signal.SIGQUIT - 1)


def foreground_pids(processes: Iterable[Process], first_pid: int) -> list[int]:
    """Return a command's first process and its descendants, less those that were put in the background."""
    children: defaultdict[int, list[Process]] = defaultdict(list)
    found: list[Process] = []
    for process in processes:
        (found if process.pid == first_pid else children[process.parent]).append(process)
    for parent in found:
        found += [child for child in children.pop(parent.pid, []) if not _is_in_background(child, parent)]
    return [process.pid for process in found]


def _is_in_background(process: Process, parent: Process) -> bool:
    return process.session != parent.session or any(
        process.ignored_signals & mask == mask != parent.ignored_signals & mask for mask in _BACKGROUND_MASKS
    )
