"""The entry point of the proctor container. It runs once for every pod, so it delays heavy imports."""

import gc
import os
import resource
import signal
import socket

from aos_operator.protocol.pod_layout import LOOPBACK, SUPERVISOR_HOST_VARIABLE, SUPERVISOR_PORT, listen_at


def main() -> None:
    # Exit at once and journal nothing. The sandbox is being stopped too, and the journal must not blame the
    # agent for that.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    os.umask(0o022)
    # Each agent takes several descriptors, and some runtimes start a container with only 1024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    # Listen before the slow imports, because the sandbox's supervisor polls until it can connect.
    host = os.environ.get(SUPERVISOR_HOST_VARIABLE, LOOPBACK)
    supervisors = listen_at(host, SUPERVISOR_PORT, backlog=socket.SOMAXCONN)
    supervisors.setblocking(False)
    gc.disable()
    import asyncio

    from aos_operator.proctor.service import serve

    # Imported objects are never freed, so exclude them from garbage collection.
    gc.freeze()
    gc.enable()
    asyncio.run(serve(supervisors))


if __name__ == "__main__":
    main()
