"""What the proctor can do in the sandbox. All that comes back from it is hostile input."""

import asyncio
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from aos_operator.proctor.channel import Channel
from aos_operator.proctor.command import Command
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.output import KEPT_AT_EACH_END
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Upload

# For the proctor's own commands: copying files in, stopping a process tree, reading a reward.
CHORE_TIMEOUT = 120.0
# Copying this little takes less time than handing it to a thread.
_FEW_FILES, _FEW_BYTES = 8, 256 * 1024


class ChoreError(Exception):
    """The sandbox is alive but could not do something simple."""


class Reading(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    oom_kills: int


def enter(workdir: str | None) -> str:
    """Shell text that moves into a task's working directory."""
    if workdir is None:
        return ""
    return f"{_ensure(workdir)}cd {quote(workdir)} || exit\n"


def _ensure(folder: str) -> str:
    return f"[ -d {quote(folder)} ] || mkdir -p {quote(folder)}\n"


class Sandbox:
    def __init__(self, channel: Channel, blobs: Path) -> None:
        self._channel = channel
        self._blobs = blobs
        self._stop_tree_script = Path(__file__).with_name("stop_tree.sh").read_text()

    @contextmanager
    def command(self, kept_at_each_end: int = KEPT_AT_EACH_END) -> Iterator[Command]:
        with closing(Command(self._channel, kept_at_each_end)) as command:
            yield command

    async def chore(self, script: str) -> bytes:
        with self.command() as command:
            return await self._finish(command, script)

    async def deliver(self, uploads: Sequence[Upload], workdir: str | None, *, first: str = "") -> None:
        """Copies files in. They are on the shared volume only for as long as that takes."""
        with self.command() as command:
            files = [file for upload in uploads for file in upload.files]
            if len(files) <= _FEW_FILES and sum(file.size for file in files) <= _FEW_BYTES:
                self._stage(uploads, command.folder)
            else:
                await asyncio.to_thread(self._stage, uploads, command.folder)
            copies = (
                f"{_ensure(upload.folder)}cp -Rf {command.folder}/{index}/. {quote(upload.folder)}\n"
                for index, upload in enumerate(uploads)
            )
            await self._finish(command, "set -e\n" + first + enter(workdir) + "".join(copies))

    async def read(self) -> Reading:
        answer = await self._channel.ask("sample")
        if len(answer) != 4 or not all(word.isdecimal() and len(word) <= 20 for word in answer):
            raise SandboxLostError("the sandbox gave a reading that makes no sense")
        nanoseconds, anonymous, shared, kills = map(int, answer)
        return Reading(nanoseconds / 1e9, anonymous + shared, kills)

    async def stop(self, command: Command) -> None:
        """Kills the command and all that it started, and leaves other commands alone."""
        waiter = "" if command.has_ended else command.waiter_pid or ""
        await self.chore(f"number={command.number} found={waiter}\n{self._stop_tree_script}")

    async def stop_all(self) -> None:
        await self._channel.ask("stop-all")

    async def _finish(self, command: Command, script: str) -> bytes:
        await command.start(script, is_chore=True)
        if not await command.wait(CHORE_TIMEOUT):
            raise ChoreError(f"it did not finish within {CHORE_TIMEOUT:g}s")
        if command.exit_code != 0:
            # A command also ends like this when the whole sandbox does, which is the graver news.
            await self.read()
            raise ChoreError(last_line(command.output.content()) or "it was killed")
        return command.output.content()

    def _stage(self, uploads: Sequence[Upload], folder: Path) -> None:
        for index, upload in enumerate(uploads):
            (folder / str(index)).mkdir()
            for file in upload.files:
                target = folder / str(index) / file.path
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self._blobs / file.digest, target)
                target.chmod(0o755 if file.executable else 0o644)
