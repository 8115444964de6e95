"""Reads an agent's files in a process of its own, so that nothing in them can bring the proctor down."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.outbound import route
from aos_operator.stream.text import last_line

_FOR_THE_JUDGE = (JUDGE_KEY_VARIABLE, *route.VARIABLES)
_START_WAITS = (0, 0.5, 1, 2, 4)  # seconds before each try


class ChildError(Exception):
    """The process failed or timed out. The agent's files may be the cause."""


class ChildStartError(Exception):
    """The process could not be started, so it read nothing of the agent's."""


async def output_of(
    module: str, *arguments: str, timeout: float, make_room: Callable[[], Awaitable[None]] | None = None
) -> bytes:
    """`make_room` stops the sandbox's processes, so that filling the pod earns an agent no excuse."""
    try:
        child = await _start(module, arguments)
    except ChildStartError:
        if make_room is None:
            raise
        await make_room()
        child = await _start(module, arguments)
    try:
        async with asyncio.timeout(timeout):
            output, complaint = await child.communicate()
    except TimeoutError as error:
        raise ChildError(f"it took more than {timeout:g}s") from error
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode != 0:
        raise ChildError(last_line(complaint) or f"it exited {child.returncode}")
    return output


async def _start(module: str, arguments: Sequence[str]) -> asyncio.subprocess.Process:
    env = {name: it for name, it in os.environ.items() if name in _FOR_THE_JUDGE or name[:4] != "AOS_"}
    pipe = asyncio.subprocess.PIPE
    # -P keeps the working directory, which may hold an agent's files, off the import path.
    for wait in _START_WAITS:
        await asyncio.sleep(wait)
        try:
            return await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", module, *arguments, stdout=pipe, stderr=pipe, env=env
            )
        except (OSError, RuntimeError) as error:
            failure = error
    raise ChildStartError(f"the proctor could not start a process: {failure}") from failure
