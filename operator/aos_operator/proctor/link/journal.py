"""The pod's journal: a file on the proctor's volume, in the format in which it is sent to the operator."""

import io
import os
import shutil
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.protocol.messages import CHUNK_BYTES, Journalled, frame
from aos_operator.stream.events import ArtifactsKept, Event, OutputKept, Turn
from aos_operator.timing import Wakeup


def read_events(file: BinaryIO, size: int) -> Iterator[tuple[Event, int]]:
    """Yield the events in a journal's first `size` bytes, each with the offset of its stored bytes."""
    decoder, offset = msgspec.json.Decoder(Journalled), 0
    while offset < size:
        file.seek(offset)
        event, offset = decoder.decode(file.readline()).event, file.tell()
        yield event, offset
        if isinstance(event, OutputKept | ArtifactsKept | Turn):
            offset += event.size


class PodJournal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("x+b")
        self._offsets = array("Q", [0])  # where each event starts, and where the last one ends
        self.appended = Wakeup()
        # Of running commands, by task and source.
        self.live_outputs: dict[tuple[str, str], BoundedOutput] = {}

    def add(self, event: Event, payload: bytes = b"") -> None:
        self._append(event, io.BytesIO(payload))

    def add_with_file(self, event: Event, path: Path) -> None:
        with path.open("rb") as payload:
            self._append(event, payload)

    def _append(self, event: Event, payload: BinaryIO) -> None:
        self._file.write(frame(Journalled(replace(event, seq=len(self._offsets)))))
        shutil.copyfileobj(payload, self._file)
        self._file.flush()
        self._offsets.append(self._file.tell())
        self.appended.notify()

    def register_output(self, task: str, source: str, output: BoundedOutput) -> None:
        """Make a running command's output available to `aosctl logs`."""
        self.live_outputs[task, source] = output

    def store_output(self, at: float, task: str, source: str, output: BoundedOutput) -> None:
        """Move a finished command's output into the journal."""
        self.live_outputs.pop((task, source), None)
        if content := output.content():
            self.add(
                OutputKept(at=at, task=task, source=source, size=len(content), dropped=output.dropped),
                content,
            )

    @property
    def size(self) -> int:
        return self._offsets[-1]

    def offset_after(self, cursor: int) -> int:
        """Return the file offset that follows the first `cursor` events."""
        return self._offsets[cursor]

    def read_from(self, offset: int) -> bytes:
        return os.pread(self._file.fileno(), CHUNK_BYTES, offset)
