"""Starts the image's entrypoint beside the commands, as in Harbor, and waits until it is ready."""

import asyncio
import re
import time
from collections.abc import Sequence

from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.hook_log import KeepOutput
from aos_operator.proctor.sandbox.wire import Process
from aos_operator.protocol.pod_layout import SUPERVISOR
from aos_operator.stream.hooks import HookKind
from aos_operator.stream.text import last_line
from aos_operator.suites.task import ImageConfig
from aos_operator.timing import first_of

MAX_WAIT_SECONDS = 60.0
# An entrypoint that never runs its arguments is ready when its processes have been at rest for this long.
SETTLE_SECONDS = 2.0
_POLL_SECONDS = 0.05

# The arguments that Harbor gives an entrypoint, and the process that they become.
_KEEP_ALIVE = ("sh", "-c", "sleep infinity")
_SLEEP = ("sleep", "infinity")
_SHORT_SLEEP = re.compile(r"\S*sleep [1-5]?\d(\.\d+)?s?")
_IDLE = (SUPERVISOR, "idle")  # for an image that has no shell


async def start_entrypoint(sandbox: Sandbox, image: ImageConfig | None, keep: KeepOutput) -> None:
    """Raises SandboxCommandError if the entrypoint fails, since the task's state is then not as intended."""
    if not (image and image.entrypoint):
        return
    has_shell = await sandbox.has_program("sh") and await sandbox.has_program("sleep")
    with sandbox.command() as command:
        arguments = image.entrypoint + (_KEEP_ALIVE if has_shell else _IDLE)
        await sandbox.start(command, arguments, None, {}, image.user)
        if await first_of(command.wait(None), wait_until_settled(sandbox)) and command.exit_code != 0:
            keep(HookKind.ENTRYPOINT.source(), command.output)
            raise SandboxCommandError(describe_failure("the image's entrypoint", command))


async def wait_until_settled(sandbox: Sandbox) -> None:
    """Return when the container's processes have come to rest, or one has begun to sleep for ever."""
    started = busy_at = time.monotonic()
    known: set[int] = set()
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        processes, now = await sandbox.processes(), time.monotonic()
        if any(it.arguments in (_SLEEP, _IDLE) for it in processes):
            return
        pids = {it.pid for it in processes}
        if pids != known or is_busy(processes):
            known, busy_at = pids, now
        if now - busy_at >= SETTLE_SECONDS or now - started >= MAX_WAIT_SECONDS:
            return


def describe_failure(description: str, command: Command) -> str:
    output = command.output.content()
    return f"{description} exited {command.exit_code}{crlf_hint(output)}: {last_line(output)}"


def is_keep_alive(process: Process) -> bool:
    return process.arguments in (_KEEP_ALIVE, _SLEEP, _IDLE)


def is_busy(processes: Sequence[Process]) -> bool:
    """Whether a process is running, waiting for a disk, or pausing a script that has more to do."""
    return any(it.state in "RD" or _SHORT_SLEEP.fullmatch(" ".join(it.arguments)) for it in processes)
