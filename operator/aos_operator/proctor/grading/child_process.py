"""Runs code that parses an agent's files in a child process, so that those files cannot crash the proctor."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.outbound import route
from aos_operator.stream.text import last_line

_JUDGE_VARIABLES = (JUDGE_KEY_VARIABLE, route.RELAY_VARIABLE, *route.VARIABLES)
_START_DELAYS = (0, 0.5, 1, 2, 4)  # seconds before each attempt to start
_EXIT_SECONDS = 5


class ChildError(Exception):
    """The process failed or timed out. The agent's files may be the cause."""


class ChildStartError(Exception):
    """The process could not be started, so the agent's files cannot be the cause."""


async def run_module(
    module: str,
    *arguments: str,
    timeout: float,
    kill_sandbox_processes: Callable[[], Awaitable[None]] | None = None,
) -> bytes:
    """Run `python -m module` and return its standard output.

    If the process cannot start, `kill_sandbox_processes` is called before another try.
    Otherwise an agent could get its task excused by using up the pod's PIDs.
    """
    try:
        child = await _start(module, arguments)
    except ChildStartError:
        if kill_sandbox_processes is None:
            raise
        await kill_sandbox_processes()
        child = await _start(module, arguments)
    try:
        async with asyncio.timeout(timeout):
            output, stderr = await child.communicate()
    except TimeoutError as error:
        raise ChildError(f"it took more than {timeout:g}s") from error
    finally:
        with suppress(ProcessLookupError, TimeoutError):
            child.kill()
            await asyncio.wait_for(child.wait(), _EXIT_SECONDS)
    if child.returncode != 0:
        raise ChildError(last_line(stderr) or f"it exited {child.returncode}")
    return output


async def _start(module: str, arguments: Sequence[str]) -> asyncio.subprocess.Process:
    env = {name: it for name, it in os.environ.items() if name in _JUDGE_VARIABLES or name[:4] != "AOS_"}
    pipe = asyncio.subprocess.PIPE
    # -P keeps the working directory, which may hold an agent's files, off the import path.
    for delay in _START_DELAYS:
        await asyncio.sleep(delay)
        try:
            return await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", module, *arguments, stdout=pipe, stderr=pipe, env=env
            )
        except (OSError, RuntimeError) as error:
            failure = error
    raise ChildStartError(f"the proctor could not start a process: {failure}") from failure
