"""Reads an agent's files in a process of its own, so that nothing in them can bring the proctor down."""

import asyncio
import os
import sys
from contextlib import suppress

from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.outbound import route
from aos_operator.stream.text import last_line

_FOR_THE_JUDGE = (JUDGE_KEY_VARIABLE, *route.VARIABLES)


class ChildError(Exception):
    pass


async def output_of(module: str, *arguments: str, timeout: float) -> bytes:
    env = {name: it for name, it in os.environ.items() if name in _FOR_THE_JUDGE or name[:4] != "AOS_"}
    pipe = asyncio.subprocess.PIPE
    try:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-m", module, *arguments, stdout=pipe, stderr=pipe, env=env
        )
    except (OSError, RuntimeError) as error:
        raise ChildError(f"the pod has no room for one more process: {error}") from error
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
