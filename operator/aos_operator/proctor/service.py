"""Starts the proctor's components. The journal is served until the operator deletes the pod."""

import asyncio
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aos_operator.proctor import network_check
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.link.server import LinkServer, listen
from aos_operator.proctor.run.trial import run_trial
from aos_operator.proctor.sandbox.connection import accept
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.wire import Hello
from aos_operator.protocol.messages import IDENTITY_VARIABLE, NODE_VARIABLE, PEER_VARIABLE, tls_context
from aos_operator.protocol.pod_layout import (
    DATA_FOLDER,
    PRIVATE_FOLDER,
    SUPERVISOR_TOKEN_VARIABLE,
    UNKNOWN_IMAGE_ADVICE,
)
from aos_operator.stream.events import Interrupted, SandboxReady
from aos_operator.stream.terms import Cause

_PRIVATE = Path(PRIVATE_FOLDER)
_BLOBS = _PRIVATE / "blobs"
_IDENTITY = _PRIVATE / "identity.pem"


def describe_node() -> str:
    """Describe the node's CPU and kernel for the report.

    Reading them here needs no permission to get Nodes.
    """
    system, model = os.uname(), None
    with suppress(OSError), Path("/proc/cpuinfo").open() as cpuinfo:
        model = re.search(r"^(?:model name|CPU part)\s*:\s*(.+)", cpuinfo.read(4096), re.MULTILINE)
    return (
        f"{os.cpu_count()} x {model[1] if model else 'unknown CPU'}, {system.machine}, Linux {system.release}"
    )


def supervisor_error(hello: Hello) -> Interrupted | None:
    """Check a supervisor that may have been started by its image's entrypoint, or as its image's user."""
    if hello.pid == 1 and hello.uid == 0:
        return None
    found = f"runs as user {hello.uid}" if hello.uid else "does not exec its arguments"
    message = f"the image {found}: {UNKNOWN_IMAGE_ADVICE}"
    return Interrupted(at=0, cause=Cause.SANDBOX_UNUSABLE, message=message)


async def serve(supervisors: socket.socket) -> None:
    # The sandbox shares the pod's PID limit and may use it up, so start the one worker thread right away.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=1))
    await asyncio.to_thread(_BLOBS.mkdir)

    listener = listen()
    _IDENTITY.write_text(os.environ[IDENTITY_VARIABLE])
    context = tls_context(server=True, identity=_IDENTITY, peer_certificate=os.environ[PEER_VARIABLE])
    journal, assignment = PodJournal(_PRIVATE / "journal"), Assignment()
    connecting = accept(supervisors, os.environ[SUPERVISOR_TOKEN_VARIABLE])
    # The link accepts connections only after this, so a reply tells the operator that the sandbox is ready.
    connection, network = await asyncio.gather(connecting, network_check.check_enforcement())
    network, node = await network_check.recheck_enforcement(network), os.environ[NODE_VARIABLE]
    interruption = network_check.enforcement_error(network) or await network_check.check_proxy(os.environ)
    interruption, readings = interruption or supervisor_error(connection.hello), connection.hello.readings
    journal.add(SandboxReady(at=0, readings=readings, node=node, node_type=describe_node(), network=network))
    async with asyncio.TaskGroup() as group:
        group.create_task(LinkServer(context, assignment, journal, _BLOBS).serve(listener))
        if interruption:
            journal.add(interruption)
        else:
            await run_trial(
                Sandbox(connection), FileStager(_BLOBS, Path(DATA_FOLDER)), supervisors, journal, assignment
            )
