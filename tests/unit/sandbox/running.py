import asyncio

from tests.waiting import until


async def run(sandbox, script, user=None, env=None, workdir=None):
    """Returns the exit code and the output."""
    with sandbox.command() as command:
        await sandbox.start(command, script, workdir, env or {}, user)
        assert await command.wait(60)
        return command.exit_code, command.output.content().decode()


async def sh(sandbox, script):
    code, output = await run(sandbox, f"#!/bin/bash\nset -e\n{script}")
    assert code == 0, output
    return output


async def until_file(sandbox, name):
    await until(lambda: sandbox.files.stat(f"/workspace/{name}"))


async def sleepers(sandbox, count=None):
    """The arguments of the sandbox's `sleep` processes, once there are `count`."""
    async with asyncio.timeout(60):
        while True:
            found = {it.arguments[1] for it in await sandbox.processes() if it.arguments[:1] == ("sleep",)}
            if count in (None, len(found)):
                return found
            await asyncio.sleep(0.02)
