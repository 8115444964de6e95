"""Creates the named pipes on the shared volume, and puts the shell loop there for the sandbox to run."""

import os
from pathlib import Path
from typing import NamedTuple

from aos_operator.protocol.pod_layout import LOOP_SCRIPT


class Pipes(NamedTuple):
    folder: Path
    requests: int
    replies: int


def open_pipe(path: Path, flags: int) -> int:
    os.mkfifo(path)
    path.chmod(0o666)
    return os.open(path, flags | os.O_NONBLOCK)


def create_pipes(folder: Path) -> Pipes:
    # O_RDWR opens the pipe without waiting for the loop. When the proctor exits, the loop reads end-of-file
    # and exits too.
    requests = open_pipe(folder / "requests", os.O_RDWR)
    replies = open_pipe(folder / "replies", os.O_RDONLY)
    partial = folder / "loop.partial"
    partial.write_bytes(Path(__file__).with_name(LOOP_SCRIPT).read_bytes())
    partial.replace(folder / LOOP_SCRIPT)
    return Pipes(folder, requests, replies)
