"""The operations that the proctor performs in the sandbox: run, copy in, sample and kill.

The agent controls the sandbox, so everything that comes back from it is untrusted input.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import Literal, NamedTuple

from aos_operator.proctor.buffers import OUTPUT_BYTES_AT_EACH_END
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.channel import Channel
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.scripts import cd_script, mkdir_script
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Upload

# The timeout of the proctor's own commands: copying files in, stopping a process tree, reading a reward.
INTERNAL_TIMEOUT_SECONDS = 120.0
_MIN_COPY_RATE = 2 * 2**20  # bytes a second; a copy's timeout grows with its size at this rate
# Staging this little on the event loop is faster than handing it to a thread.
_MAX_INLINE_FILES, _MAX_INLINE_BYTES = 8, 256 * 1024


class SandboxCommandError(Exception):
    """A set-up or housekeeping command failed, though the sandbox is still running."""


class ResourceSample(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    oom_kills: int


class Sandbox:
    def __init__(self, channel: Channel, stager: FileStager) -> None:
        self._channel = channel
        self.stager = stager
        self.image_workdir = "/"  # found at set-up
        self._stop_tree_script = Path(__file__).with_name("stop_tree.sh").read_text()

    @contextmanager
    def command(self) -> Iterator[Command]:
        with closing(Command(self._channel, OUTPUT_BYTES_AT_EACH_END)) as command:
            yield command

    async def run_internal(self, script: str) -> bytes:
        """Run one of the proctor's own scripts and return its output.

        Raises SandboxCommandError if it fails.
        """
        with self.command() as command:
            return await self._run_to_completion(command, script)

    async def save_output(self, script: str, path: Path, max_bytes: int, timeout: float) -> bool:
        """Run a script with its output going to `path`, and return whether the output fit in `max_bytes`.

        If it does not fit, the pipe is closed, which ends the script.
        """
        with self.command() as command, await asyncio.to_thread(path.open, "wb") as file:
            command.divert_output(file, max_bytes)
            try:
                await self._run_to_completion(command, script, timeout)
            except SandboxCommandError:
                if not command.has_overflowed:
                    raise
        return not command.has_overflowed

    async def upload(self, uploads: Sequence[Upload], workdir: str | None, *, first: str = "") -> None:
        """Copy files into the sandbox. `first` is shell text to run before the copy."""

        def stage(folder: Path) -> tuple[str, int]:
            size = sum(self.stager.stage(it, folder / str(index)) for index, it in enumerate(uploads))
            copies = (
                f"{mkdir_script(upload.folder)}cp -Rf {folder}/{index}/. {quote(upload.folder)}\n"
                for index, upload in enumerate(uploads)
            )
            return first + cd_script(workdir) + "".join(copies), size

        files = [file for upload in uploads for file in upload.files]
        is_small = len(files) <= _MAX_INLINE_FILES and sum(file.size for file in files) <= _MAX_INLINE_BYTES
        await self.copy_in(stage, is_small=is_small and not any(upload.data for upload in uploads))

    async def copy_in(self, stage: Callable[[Path], tuple[str, int]], *, is_small: bool = False) -> None:
        """Copy files in through the shared volume, where they stay only until the copy ends.

        `stage` fills the given folder, and returns the script that copies from it and the number of bytes.
        """
        with self.command() as command:
            script, size = (
                stage(command.folder) if is_small else await asyncio.to_thread(stage, command.folder)
            )
            await self._run_to_completion(
                command, f"set -e\n{script}", INTERNAL_TIMEOUT_SECONDS + size / _MIN_COPY_RATE
            )

    async def sample(self) -> ResourceSample:
        reply = await self._channel.ask("sample")
        if len(reply) != 4 or not all(word.isdecimal() and len(word) <= 20 for word in reply):
            raise SandboxLostError("the sandbox gave a reading that makes no sense")
        nanoseconds, anonymous, shared, kills = map(int, reply)
        return ResourceSample(nanoseconds / 1e9, anonymous + shared, kills)

    async def stop(self, command: Command, *, spare_detached: bool = False) -> None:
        """Kill the command and all its descendants, and leave other commands running.

        With `spare_detached`, a process whose parent has exited, such as a server, is left running too.
        """
        waiter = "" if command.has_ended else command.waiter_pid or ""
        if waiter or not spare_detached:
            spare = "yes" if spare_detached else ""
            settings = f"signal=KILL number={command.number} found={waiter} spare={spare}"
            await self.run_internal(f"{settings}\n{self._stop_tree_script}")

    async def signal(self, commands: Iterable[Command], signal: Literal["STOP", "CONT"]) -> set[int]:
        """Signal the commands' process trees, and return the PIDs that were signalled.

        For speed, processes are found only by parent and by session.
        """
        waiters = " ".join(str(it.waiter_pid) for it in commands if not it.has_ended)
        output = await self.run_internal(
            f"signal={signal} number= found='{waiters}' spare=\n{self._stop_tree_script}"
        )
        return {int(word) for word in output.split() if word.isdigit() and len(word) < 10}

    async def stop_all(self) -> None:
        await self._channel.ask("stop-all")

    async def _run_to_completion(
        self, command: Command, script: str, timeout: float = INTERNAL_TIMEOUT_SECONDS
    ) -> bytes:
        await command.start(script, is_internal=True)
        if not await command.wait(timeout):
            raise SandboxCommandError(f"it did not finish within {timeout:.0f}s")
        if command.exit_code != 0:
            # A command also fails when the whole sandbox dies. In that case, this raises SandboxLostError.
            await self.sample()
            raise SandboxCommandError(last_line(command.output.content()) or "it was killed")
        return command.output.content()
