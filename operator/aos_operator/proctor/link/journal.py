"""The pod's journal, on the proctor's own volume in the form in which it is sent."""

import io
import os
import shutil
from array import array
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.protocol.messages import CHUNK, Journalled, frame
from aos_operator.stream.events import Event, OutputKept
from aos_operator.timing import Wakeup


class PodJournal:
    def __init__(self, path: Path) -> None:
        self._file = path.open("x+b")
        self._offsets = array("Q", [0])  # where each event starts, and where the last one ends
        self.grew = Wakeup()
        self.live_outputs: dict[tuple[str, str], BoundedOutput] = {}  # by task and source, until kept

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
        self.grew.notify()

    def show_output(self, task: str, source: str, output: BoundedOutput) -> None:
        self.live_outputs[task, source] = output

    def keep_output(self, at: float, task: str, source: str, output: BoundedOutput) -> None:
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
        return self._offsets[cursor]

    def read_from(self, offset: int) -> bytes:
        return os.pread(self._file.fileno(), CHUNK, offset)
