"""The test plays the sandbox's loop, so that it can choose the moment at which the loop acts."""

import asyncio
import os

from aos_operator.proctor.sandbox.channel import Channel
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.pipes import create_pipes


def test_a_command_given_up_before_the_loop_gets_to_it_does_not_hang_the_loop(tmp_path):
    async def play():
        channel = Channel(create_pipes(tmp_path))
        replies = os.open(tmp_path / "replies", os.O_WRONLY)
        os.write(replies, b"0 none\n")
        await channel.connect()

        command = Command(channel, 100)
        starting = asyncio.create_task(command.start("true"))
        await asyncio.sleep(0)
        starting.cancel()
        await asyncio.wait([starting])
        command.close()

        # This open fails where the loop's would block.
        os.close(os.open(command.folder / "output", os.O_WRONLY | os.O_NONBLOCK))
        os.write(replies, b"%d 7\n" % command.number)
        for _ in range(100):
            await asyncio.sleep(0)
        return command.folder

    assert not asyncio.run(play()).exists()
