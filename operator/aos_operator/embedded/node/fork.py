"""Runs a Python function as one of the node's components.

It forks and starts no new interpreter, because the node's mounts may hide this Python's files.
"""

import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_OWN_NAME = Path("/proc/self/comm")


class Fork:
    """Has the attributes of Popen that the supervisor uses."""

    def __init__(self, name: str, function: Callable[[], None], log: BinaryIO) -> None:
        self.returncode: int | None = None
        # The host finds a component by its name, so the child must have it from its first moment.
        own_name = _OWN_NAME.read_text().strip()
        _OWN_NAME.write_text(name)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _run(function, log)
        finally:
            _OWN_NAME.write_text(own_name)


def _run(function: Callable[[], None], log: BinaryIO) -> None:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for output in (1, 2):
            os.dup2(log.fileno(), output)
        function()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
