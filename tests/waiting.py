"""Ways for an asynchronous test to wait that a stall of the machine cannot upset."""

import asyncio
import inspect


async def until(condition):
    """Waits until `condition` gives or awaits a true value. The limit only ends a test that would hang."""
    for _ in range(6000):
        found = condition()
        if await found if inspect.isawaitable(found) else found:
            return
        await asyncio.sleep(0.01)
    raise AssertionError("gave up waiting")


async def settle():
    """Lets other tasks run until they are blocked, if they use no timer and no I/O."""
    for _ in range(100):
        await asyncio.sleep(0)
