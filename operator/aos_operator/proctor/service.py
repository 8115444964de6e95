"""Starts the proctor's components. The journal is served until the operator deletes the pod."""

import asyncio
import os
import re
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from aos_operator.proctor import network_check
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.link.server import LinkServer, listen
from aos_operator.proctor.run.trial import run_trial
from aos_operator.proctor.sandbox.connection import Connection, Listener
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.protocol.messages import IDENTITY_VARIABLE, PEER_VARIABLE, tls_context
from aos_operator.protocol.pod_layout import (
    CONTAINERS_VARIABLE,
    DATA_FOLDER,
    PRIVATE_FOLDER,
    SUPERVISOR_HOST_VARIABLE,
    SUPERVISOR_TOKEN_VARIABLE,
    UNKNOWN_IMAGE_ADVICE,
    container_token,
)
from aos_operator.stream.events import Interrupted, SandboxReady
from aos_operator.stream.terms import SANDBOX, Cause

_PRIVATE = Path(PRIVATE_FOLDER)
_BLOBS = _PRIVATE / "blobs"
_IDENTITY = _PRIVATE / "identity.pem"
_MAX_NODE_FILE_BYTES = 4096
_GVISOR_BUILD = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # in every version of it
_NO_POD_MACHINE = "gVisor does not show the pod's limits, so sharing: Pod cannot run; use Quota or Container"

_Work = Callable[[], Awaitable[None]]


async def describe_node(sandbox: Sandbox) -> str:
    """Describe the CPU and kernel of the sandbox's node for the report.

    Reading them there needs no permission to get Nodes.
    """
    files = (
        "/proc/cpuinfo",
        "/sys/devices/system/cpu/online",
        "/proc/sys/kernel/arch",
        "/proc/sys/kernel/osrelease",
    )
    cpuinfo, online, machine, release = (
        (it or b"").decode(errors="replace").strip()
        for it in await asyncio.gather(*(sandbox.files.read(it, _MAX_NODE_FILE_BYTES) for it in files))
    )
    model = re.search(r"^(?:model name|CPU part)\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    count = sum(int(last or first) - int(first) + 1 for first, last in re.findall(r"(\d+)-?(\d*)", online))
    # Linux shows its architecture only from version 6.1.
    return (
        f"{count} x {model[1] if model else 'unknown CPU'}, {machine or os.uname().machine}, Linux {release}"
    )


def supervisor_error(connection: Connection) -> Interrupted | None:
    """Check a supervisor that may have been started by its image's entrypoint, or as its image's user."""
    if (hello := connection.hello).pid == 1 and hello.uid == 0:
        return None
    found = f"runs as user {hello.uid}" if hello.uid else "does not exec its arguments"
    which = "" if connection.container == SANDBOX else f" of {connection.container}"
    message = f"the image{which} {found}: {UNKNOWN_IMAGE_ADVICE}"
    return Interrupted(at=0, cause=Cause.SANDBOX_UNUSABLE, message=message)


async def serve(listening: socket.socket) -> None:
    # The sandbox shares the pod's PID limit and may use it up, so start the one worker thread right away.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=1))
    await asyncio.to_thread(_BLOBS.mkdir)

    listener = listen()
    _IDENTITY.write_text(os.environ[IDENTITY_VARIABLE])
    context = tls_context(server=True, identity=_IDENTITY, peer_certificate=os.environ[PEER_VARIABLE])
    journal, assignment = PodJournal(_PRIVATE / "journal"), Assignment()
    # The link accepts connections only after this, so a reply tells the operator that the sandbox is ready.
    if names := os.environ[CONTAINERS_VARIABLE]:
        work = await _connect_sandboxes(Listener(listening), names.split(","), journal, assignment)
    else:
        work = _prepare_replay(journal, assignment)
    async with asyncio.TaskGroup() as group:
        group.create_task(LinkServer(context, assignment, journal, _BLOBS).serve(listener))
        if work:
            await work()


def _prepare_replay(journal: PodJournal, assignment: Assignment) -> _Work:
    # Imported here because aiohttp is slow to load.
    from aos_operator.proctor.replay.own_usage import READINGS
    from aos_operator.proctor.replay.stream import run_replay

    journal.add(SandboxReady(at=0, readings=READINGS))
    return partial(run_replay, _BLOBS, journal, assignment)


async def _connect_sandboxes(
    supervisors: Listener, names: list[str], journal: PodJournal, assignment: Assignment
) -> _Work | None:
    """Return None, and journal why, if the sandboxes cannot be used."""
    token = os.environ[SUPERVISOR_TOKEN_VARIABLE]
    connections = await asyncio.gather(*(supervisors.accept(container_token(token, it), it) for it in names))
    sandboxes = {it.container: Sandbox(it) for it in connections}
    network = await network_check.check_enforcement(sandboxes[names[0]], os.environ)
    interruption = (
        next(filter(None, map(supervisor_error, connections)), None)
        or network_check.enforcement_error(network, os.environ)
        or await network_check.check_proxy(os.environ)
    )
    node_type = ""
    with suppress(SandboxLostError):
        node_type = await describe_node(sandboxes[names[0]])
    # A Pod machine's two pods have the same RuntimeClass.
    in_gvisor = os.uname().version == _GVISOR_BUILD
    if in_gvisor and SUPERVISOR_HOST_VARIABLE in os.environ:
        interruption = Interrupted(at=0, cause=Cause.POD_LIMITS_IGNORED, message=_NO_POD_MACHINE)
    readings = connections[0].hello.readings
    journal.add(
        SandboxReady(at=0, readings=readings, is_gvisor=in_gvisor, node_type=node_type, network=network)
    )
    if interruption:
        journal.add(interruption)
        return None
    return partial(
        run_trial, sandboxes, FileStager(_BLOBS, Path(DATA_FOLDER)), supervisors, journal, assignment
    )
