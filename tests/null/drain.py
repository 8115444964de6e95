"""Drains the second node once, when a stream on it is half-way through."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.e2e.node_tools import kubectl
from tests.e2e.nodes import FIRST, SECOND, drain

# Then the node returns, since on a small host the first alone cannot hold all three experiments for long.
OUT_SECONDS = 30
_TAINT = "null-experiment:PreferNoSchedule"


class Drain:
    def __init__(self, home):
        self._home = home
        self._is_due = False
        self._woken = threading.Event()
        self._output = ""

    def notice(self, record):
        """Call this with each try that is under way."""
        ended = sum(it.ended is not None for it in record.tasks.values())
        nodes = {it.ready.node for it in record.pods.values() if it.ready and not it.finished}
        if record.header.policy and 2 * ended >= len(record.tasks) > 0 and SECOND in nodes:
            self._is_due = True
            self._woken.set()

    def evictions(self, namespace):
        return self._output.count(f"evicting pod {namespace}/")

    @property
    def has_happened(self):
        return bool(self._output)

    @contextmanager
    def waiting(self):
        """Meanwhile pods go to the second node while it has room, so that the drain has something to hit."""
        kubectl(self._home, "taint", "node", FIRST, _TAINT, "--overwrite")
        with ThreadPoolExecutor() as pool:
            drained = pool.submit(self._drain_when_due)
            try:
                yield self
            finally:
                self._woken.set()
            drained.result()

    def _drain_when_due(self):
        self._woken.wait()
        kubectl(self._home, "taint", "node", FIRST, f"{_TAINT}-")
        if self._is_due:
            try:
                self._output = drain(self._home, SECOND)
                time.sleep(OUT_SECONDS)
            finally:
                kubectl(self._home, "uncordon", SECOND)
