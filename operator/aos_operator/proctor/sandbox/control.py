"""What the proctor can do in the sandbox. All that comes back from it is hostile input."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import Literal, NamedTuple

from aos_operator.proctor.buffers import KEPT_AT_EACH_END
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.channel import Channel
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.scripts import ensure, enter
from aos_operator.proctor.sandbox.staging import Sources
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Upload

# For the proctor's own commands: copying files in, stopping a process tree, reading a reward.
CHORE_TIMEOUT = 120.0
_SLOWEST_COPY = 2 * 2**20  # bytes a second
# Copying this little takes less time than handing it to a thread.
_FEW_FILES, _FEW_BYTES = 8, 256 * 1024


class ChoreError(Exception):
    """The sandbox is alive but could not do something simple."""


class Reading(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    oom_kills: int


class Sandbox:
    def __init__(self, channel: Channel, sources: Sources) -> None:
        self._channel = channel
        self.sources = sources
        self.image_workdir = "/"  # found at set-up
        self._stop_tree_script = Path(__file__).with_name("stop_tree.sh").read_text()

    @contextmanager
    def command(self) -> Iterator[Command]:
        with closing(Command(self._channel, KEPT_AT_EACH_END)) as command:
            yield command

    async def chore(self, script: str) -> bytes:
        with self.command() as command:
            return await self._finish(command, script)

    async def save_output(self, script: str, path: Path, most_bytes: int, timeout: float) -> bool:
        """Whether all of it was within the limit. If not, its reader goes and the script ends."""
        with self.command() as command, await asyncio.to_thread(path.open, "wb") as file:
            command.divert_output(file, most_bytes)
            try:
                await self._finish(command, script, timeout)
            except ChoreError:
                if not command.has_overflowed:
                    raise
        return not command.has_overflowed

    async def deliver(self, uploads: Sequence[Upload], workdir: str | None, *, first: str = "") -> None:
        def stage(folder: Path) -> tuple[str, int]:
            size = sum(self.sources.stage(it, folder / str(index)) for index, it in enumerate(uploads))
            copies = (
                f"{ensure(upload.folder)}cp -Rf {folder}/{index}/. {quote(upload.folder)}\n"
                for index, upload in enumerate(uploads)
            )
            return first + enter(workdir) + "".join(copies), size

        files = [file for upload in uploads for file in upload.files]
        is_little = len(files) <= _FEW_FILES and sum(file.size for file in files) <= _FEW_BYTES
        await self.copy_in(stage, is_little=is_little and not any(upload.data for upload in uploads))

    async def copy_in(self, stage: Callable[[Path], tuple[str, int]], *, is_little: bool = False) -> None:
        """`stage` fills a folder, and returns the script that copies from it and the number of bytes.

        The files are on the shared volume only for as long as that takes.
        """
        with self.command() as command:
            script, size = (
                stage(command.folder) if is_little else await asyncio.to_thread(stage, command.folder)
            )
            await self._finish(command, f"set -e\n{script}", CHORE_TIMEOUT + size / _SLOWEST_COPY)

    async def read(self) -> Reading:
        answer = await self._channel.ask("sample")
        if len(answer) != 4 or not all(word.isdecimal() and len(word) <= 20 for word in answer):
            raise SandboxLostError("the sandbox gave a reading that makes no sense")
        nanoseconds, anonymous, shared, kills = map(int, answer)
        return Reading(nanoseconds / 1e9, anonymous + shared, kills)

    async def stop(self, command: Command, *, spare_detached: bool = False) -> None:
        """Kills the command and all that it started, and leaves other commands alone.

        With `spare_detached`, a process whose parent has gone is left alone too, as a server would be.
        """
        waiter = "" if command.has_ended else command.waiter_pid or ""
        if waiter or not spare_detached:
            spare = "yes" if spare_detached else ""
            settings = f"signal=KILL number={command.number} found={waiter} spare={spare}"
            await self.chore(f"{settings}\n{self._stop_tree_script}")

    async def signal(self, commands: Iterable[Command], signal: Literal["STOP", "CONT"]) -> set[int]:
        """Returns the processes that got it. To be quick, it finds them by parent and by session alone."""
        waiters = " ".join(str(it.waiter_pid) for it in commands if not it.has_ended)
        said = await self.chore(f"signal={signal} number= found='{waiters}' spare=\n{self._stop_tree_script}")
        return {int(word) for word in said.split() if word.isdigit() and len(word) < 10}

    async def stop_all(self) -> None:
        await self._channel.ask("stop-all")

    async def _finish(self, command: Command, script: str, timeout: float = CHORE_TIMEOUT) -> bytes:
        await command.start(script, is_chore=True)
        if not await command.wait(timeout):
            raise ChoreError(f"it did not finish within {timeout:.0f}s")
        if command.exit_code != 0:
            # A command also ends like this when the whole sandbox does, which is the graver news.
            await self.read()
            raise ChoreError(last_line(command.output.content()) or "it was killed")
        return command.output.content()
