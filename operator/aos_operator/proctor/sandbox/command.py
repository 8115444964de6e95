"""One command in the sandbox. Its script is a file, and its output and exit code come back through pipes."""

import asyncio
import os
import shutil
from typing import BinaryIO

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.sandbox.channel import Channel
from aos_operator.proctor.sandbox.pipes import open_pipe

_READ_SIZE = 64 * 1024
# Past this much output the pipe is read at about 6 MB/s, so that an endless flood costs little CPU.
_THROTTLE_AFTER_BYTES = 128 * 2**20
_THROTTLE_SECONDS = 0.01
# A pipe holds at most 1 MiB, so this many reads empty one that has no writer left.
_READS_TO_DRAIN = 17


class Command:
    def __init__(self, channel: Channel, bytes_at_each_end: int) -> None:
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._pipes: dict[str, int] = {}
        self._launch: asyncio.Task[None] | None = None
        self._diverted_to: BinaryIO | None = None
        self._bytes_left = 0
        self._is_closed = False
        self.number = channel.next_number()
        self.folder = channel.folder / "commands" / str(self.number)
        self.folder.mkdir(parents=True)
        self.output = BoundedOutput(bytes_at_each_end)
        self.exit_code: int | None = None  # stays None if it was killed along with the process waiting for it
        self.waiter_pid: int | None = None  # the shell in the sandbox that waits for the command

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @property
    def has_overflowed(self) -> bool:
        return self._bytes_left < 0

    def divert_output(self, file: BinaryIO, max_bytes: int) -> None:
        """Write the output to `file` instead of `self.output`, and close the pipe beyond `max_bytes`."""
        self._diverted_to, self._bytes_left = file, max_bytes

    async def start(self, script: str, *, is_internal: bool = False) -> None:
        (self.folder / "script").write_text(script + "\n")
        for name, on_readable in (("output", self._read_output), ("status", self._read_status)):
            self._pipes[name] = open_pipe(self.folder / name, os.O_RDONLY)
            self._loop.add_reader(self._pipes[name], on_readable)
        self._launch = asyncio.create_task(self._request_run("chore" if is_internal else "run"))
        await asyncio.shield(self._launch)

    async def _request_run(self, verb: str) -> None:
        reply = "".join(await self._channel.ask(verb, self.number))
        self.waiter_pid = int(reply) if reply.isdecimal() else None
        for name in ("output", "status"):
            (self.folder / name).unlink()

    async def wait(self, timeout: float | None) -> bool:
        """Return whether the command ended in time. Processes that it left running may still write output."""
        try:
            async with asyncio.timeout(timeout):
                await self._ended.wait()
        except TimeoutError:
            return False
        return True

    def close(self) -> None:
        if self._launch and not self._launch.done():
            # The loop has not opened the pipes yet, and would block forever on one that has no reader.
            self._launch.add_done_callback(lambda _: self.close())
            return
        self._drain()
        self._is_closed = True
        self._close_pipe("status")
        # Output that is not diverted is read to its end, or a server left running would die of SIGPIPE.
        if self._diverted_to:
            self._close_pipe("output")
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, name: str, size: int) -> bytes:
        try:
            data = os.read(self._pipes[name], size)
        except (BlockingIOError, KeyError):
            return b""
        if not data:
            self._close_pipe(name)
        return data

    def _read_output(self) -> None:
        self._store_output(self._read("output", _READ_SIZE))
        if (self._is_closed or self.output.total > _THROTTLE_AFTER_BYTES) and "output" in self._pipes:
            self._loop.remove_reader(self._pipes["output"])
            self._loop.call_later(_THROTTLE_SECONDS, self._resume_output)

    def _store_output(self, data: bytes) -> None:
        if self._is_closed:
            return
        if self._diverted_to is None:
            self.output.add(data)
            return
        self._bytes_left -= len(data)
        if self.has_overflowed:
            self._close_pipe("output")
        else:
            self._diverted_to.write(data)

    def _resume_output(self) -> None:
        if "output" in self._pipes:
            self._loop.add_reader(self._pipes["output"], self._read_output)

    def _read_status(self) -> None:
        status = self._read("status", 8).strip()
        if status.isdigit():
            self.exit_code = int(status)
        if status or "status" not in self._pipes:
            self._close_pipe("status")
            self._drain()
            self._ended.set()

    def _drain(self) -> None:
        for _ in range(_READS_TO_DRAIN):
            if not (data := self._read("output", _READ_SIZE)):
                break
            self._store_output(data)

    def _close_pipe(self, name: str) -> None:
        if (pipe := self._pipes.pop(name, None)) is not None:
            self._loop.remove_reader(pipe)
            os.close(pipe)
