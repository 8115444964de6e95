"""The connection to a real runner, as the operator or a proctor makes it."""

import asyncio
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from aos_operator.planning.manifests import validate_manifest
from aos_operator.protocol import policy_runner
from aos_operator.protocol.messages import PolicyAccess
from aos_operator.protocol.policy import PolicyFailedError, Program, runner_arguments
from aos_operator.protocol.policy_link import PolicyLink, PolicyLostError
from aos_operator.stream.events import Admitted, Ended, Released, Scheduled
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.policies.policy import PolicyContext
from aos_operator.stream.queue import Queue
from aos_operator.stream.terms import Outcome, Sharing, Size
from aos_operator.timing import first_of
from tests.runs import run, task
from tests.waiting import until

TASKS = validate_manifest(run(tasks=[task(it) for it in "abc"])).tasks
COUNTING = """
calls = []
def pick(view):
    calls.append(view.now)
    print(len(calls), [it.id for it in view.waiting], [it.id for it in view.running])
    return view.waiting[0].id
"""


@contextmanager
def runner(*flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *runner_arguments(), str(port), *flags]
    with subprocess.Popen(command, env={policy_runner.TOKEN_VARIABLE: "right"}) as process:
        try:
            yield port, process
        finally:
            process.terminate()


def make_queue(*history):
    policy = Custom(PolicyContext(Size(1000, 1000), Sharing.CONTAINER, 100))
    queue = Queue(policy, policy.context.machine, 100)
    for event in (*(Scheduled(at=0, task=it, due=0) for it in TASKS), *history):
        queue.apply(event)
    return policy, queue


async def connect(port, source=COUNTING, history=()):
    policy, queue = make_queue(*history)
    link = PolicyLink(
        PolicyAccess("127.0.0.1", port, "right", Program("p", source, {}, "")), policy, TASKS.get
    )
    await link.open()
    return link, queue


async def decide(link, queue):
    answered, events = asyncio.Event(), queue.advance(1)
    await first_of(link.run(answered.set), answered.wait())
    return events + queue.advance(1)


def test_after_a_restart_the_variables_stay_and_the_view_follows_the_journal():
    async def scenario(port):
        # The first connection stays open, as that of an operator whose node has died.
        first, queue = await connect(port)
        journal = await decide(first, queue)
        await decide(first, queue)  # a decision that was never stored
        second, queue = await connect(port, history=journal)
        with closing(first), closing(second):
            return await decide(second, queue), await second.finish()

    with runner() as (port, _):
        events, output = asyncio.run(scenario(port))
    assert events == [Admitted(at=1, task="b")]
    assert output.decode().splitlines()[-1] == "3 ['b', 'c'] ['a']"


def test_a_client_without_the_token_gets_nothing_and_holds_nothing_up():
    async def scenario(port):
        link, queue = await connect(port)
        with closing(link), socket.create_connection(("127.0.0.1", port)):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"wrong\n")
            writer.write_eof()
            assert await reader.read() == b""
            writer.close()
            return await decide(link, queue)

    with runner() as (port, _):
        assert asyncio.run(scenario(port))[-1] == Admitted(at=1, task="a")


def test_a_proctors_runner_stops_listening_and_a_runner_that_is_stopped_is_lost():
    async def scenario(port, process):
        link, queue = await connect(port)
        with closing(link):
            with pytest.raises(ConnectionRefusedError):
                await asyncio.open_connection("127.0.0.1", port)
            process.terminate()
            assert process.wait() == 0
            with pytest.raises(PolicyLostError):
                await decide(link, queue)

    with runner(policy_runner.ONCE) as (port, process):
        asyncio.run(scenario(port, process))


def test_a_failure_counts_even_if_the_stream_ends_before_it_is_read(tmp_path):
    asked = tmp_path / "asked"

    async def scenario(port):
        source = f"import os, time\ndef pick(view):\n    os.mkdir('{asked}'); time.sleep(0.3); 1 / 0"
        link, queue = await connect(port, source)
        with closing(link):
            queue.advance(1)
            await first_of(link.run(lambda: None), until(asked.exists))
            await link.finish()

    with runner() as (port, _), pytest.raises(PolicyFailedError, match="ZeroDivisionError"):
        asyncio.run(scenario(port))


def test_the_queue_trusts_no_answer():
    policy, queue = make_queue(Released(at=0, task="a"), Admitted(at=0, task="a"))
    queue.apply(Scheduled(at=0, task="later", due=50))
    queue.advance(1)
    assert not policy.answer("later")
    assert not policy.answer("a")
    assert policy.answer("b")
    queue.apply(Ended(at=1, task="b", outcome=Outcome.INFRASTRUCTURE_ERROR, message=""))
    assert queue.advance(1) == []
    assert policy.question.ended == ["b"]
