"""Waits for a folder's files to change."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

# IN_CLOSE_WRITE, IN_MOVED_TO and IN_DELETE
_WRITTEN_OR_DELETED = 0x8 | 0x80 | 0x200


def changes(folder: Path) -> Iterator[None]:
    """Yield now, and whenever a file has been written or deleted since the last time."""
    libc = ctypes.CDLL(None, use_errno=True)
    events = libc.inotify_init1(os.O_CLOEXEC)
    if events < 0 or libc.inotify_add_watch(events, bytes(folder), _WRITTEN_OR_DELETED) < 0:
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f"cannot watch {folder}: {cause}; raise the host's fs.inotify limits")
    try:
        while True:
            yield
            os.read(events, 1 << 16)
    finally:
        os.close(events)
