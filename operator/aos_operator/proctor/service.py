"""Wires the proctor's parts together. It serves its journal until the operator deletes the pod."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aos_operator.proctor import network_check
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.link.server import LinkServer, listen
from aos_operator.proctor.network_check import proxy_objection
from aos_operator.proctor.run.trial import conduct
from aos_operator.proctor.sandbox.channel import Channel
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.pipes import Pipes
from aos_operator.proctor.sandbox.staging import Sources
from aos_operator.protocol.messages import IDENTITY_VARIABLE, NODE_VARIABLE, PEER_VARIABLE, tls_context
from aos_operator.protocol.pod_layout import DATA_FOLDER, PRIVATE_FOLDER
from aos_operator.stream.events import SandboxReady


def node_type() -> str:
    system, model = os.uname(), None
    with suppress(OSError), Path("/proc/cpuinfo").open() as facts:
        model = re.search(r"^(?:model name|CPU part)\s*:\s*(.+)", facts.read(4096), re.MULTILINE)
    return (
        f"{os.cpu_count()} x {model[1] if model else 'unknown CPU'}, {system.machine}, Linux {system.release}"
    )


PRIVATE = Path(PRIVATE_FOLDER)
BLOBS = PRIVATE / "blobs"
IDENTITY = PRIVATE / "identity.pem"


async def serve(pipes: Pipes) -> None:
    # The pod's process limit is shared with the sandbox. Take the one thread now, while there is room.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=1))
    await asyncio.to_thread(BLOBS.mkdir)

    listener = listen()
    IDENTITY.write_text(os.environ[IDENTITY_VARIABLE])
    context = tls_context(server=True, identity=IDENTITY, peer_certificate=os.environ[PEER_VARIABLE])
    journal, assignment = PodJournal(PRIVATE / "journal"), Assignment()
    channel = Channel(pipes)
    # Connections are accepted only after this, so an answer tells the operator that the sandbox is ready.
    readings, network = await asyncio.gather(channel.connect(), network_check.look())
    network, node = await network_check.confirm(network), os.environ[NODE_VARIABLE]
    objection = network_check.objection(network) or await proxy_objection(os.environ)
    journal.add(SandboxReady(at=0, readings=readings, node=node, node_type=node_type(), network=network))
    async with asyncio.TaskGroup() as group:
        group.create_task(LinkServer(context, assignment, journal, BLOBS).serve(listener))
        if objection:
            journal.add(objection)
        else:
            await conduct(Sandbox(channel, Sources(BLOBS, Path(DATA_FOLDER))), journal, assignment)
