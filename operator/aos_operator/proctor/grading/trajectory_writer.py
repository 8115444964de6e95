"""Writes one step's trajectory from the pod's journal. It is a process of its own, with limited memory."""

import json
import os
import resource
import sys
import uuid
from pathlib import Path

import msgspec

from aos_operator.proctor.grading.trajectory import MAX_BYTES, Request
from aos_operator.proctor.link.journal import read_events
from aos_operator.store.exchanges import unpack_in_order
from aos_operator.stream.events import Prepared, Turn
from aos_operator.trajectory.atif import Json, Origin, Trajectory

# This is below the proctor's own limit, so that no conversation can get the pod OOM-killed.
_MAX_MEMORY_BYTES = 384 * 2**20


def build(request: Request) -> Json | None:
    """Return None if the step has no turn."""
    with Path(request.journal).open("rb") as file:
        version, turns = "", []
        for event, offset in read_events(file, request.journal_size):
            if isinstance(event, Prepared):
                version = event.agent_version
            elif isinstance(event, Turn) and event.task == request.task:
                turns.append((event, offset))
        trajectory = Trajectory(Origin(request.agent, version, request.model, request.clock_origin))
        # The turns of earlier steps are unpacked too, since they can be the bases of this step's.
        exchanges = unpack_in_order(
            (turn.number, os.pread(file.fileno(), turn.size, offset)) for turn, offset in turns if turn.size
        )
        for turn, _ in turns:
            exchange = next(exchanges)[1] if turn.size else None
            if turn.sent >= request.since:
                trajectory.add(turn, exchange)
    return trajectory.document(str(uuid.uuid4()))


def write(document: Json, path: Path) -> None:
    """Stop as soon as the file is over its limit."""
    with path.open("wb") as file:
        for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(document):
            file.write(piece.encode())
            if file.tell() > MAX_BYTES:
                return


def main() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    request = msgspec.json.decode(sys.argv[1], type=Request)
    if document := build(request):
        write(document, Path(request.target))


if __name__ == "__main__":
    main()
