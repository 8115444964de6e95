"""Wires the proctor's parts together. It serves its journal until the operator deletes the pod."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aos_operator.proctor import isolation
from aos_operator.proctor.assignment import Assignment
from aos_operator.proctor.channel import Channel
from aos_operator.proctor.journal import PodJournal
from aos_operator.proctor.node import node_type
from aos_operator.proctor.pipes import Pipes
from aos_operator.proctor.proxy_check import proxy_objection
from aos_operator.proctor.sandbox import Sandbox
from aos_operator.proctor.server import LinkServer, listen
from aos_operator.proctor.staging import Sources
from aos_operator.proctor.trial import conduct
from aos_operator.protocol.messages import IDENTITY_VARIABLE, NODE_VARIABLE, PEER_VARIABLE, tls_context
from aos_operator.protocol.pod_layout import DATA_FOLDER, PRIVATE_FOLDER
from aos_operator.stream.events import SandboxReady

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
    readings, network = await asyncio.gather(channel.connect(), isolation.look())
    network, node = await isolation.confirm(network), os.environ[NODE_VARIABLE]
    objection = isolation.objection(network) or await proxy_objection(os.environ)
    journal.add(SandboxReady(at=0, readings=readings, node=node, node_type=node_type(), network=network))
    async with asyncio.TaskGroup() as group:
        group.create_task(LinkServer(context, assignment, journal, BLOBS).serve(listener))
        if objection:
            journal.add(objection)
        else:
            await conduct(Sandbox(channel, Sources(BLOBS, Path(DATA_FOLDER))), journal, assignment)
