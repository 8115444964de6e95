"""The proctor's process. It starts for every pod, so what it does first is kept light."""

import gc
import os
import resource
import signal
from pathlib import Path

from aos_operator.proctor.sandbox.pipes import lay_pipes
from aos_operator.protocol.pod_layout import SHARED_FOLDER


def main() -> None:
    # Leave without a word: the sandbox is being stopped too, and that must not be journalled as its doing.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    os.umask(0o022)
    # Each agent takes several descriptors, and some runtimes start a container with only 1024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Before the imports, since the sandbox polls until this is done.
    pipes = lay_pipes(Path(SHARED_FOLDER))
    gc.disable()
    import asyncio

    from aos_operator.proctor.service import serve

    # All that was imported stays, so the collector need never walk it.
    gc.freeze()
    gc.enable()
    asyncio.run(serve(pipes))


if __name__ == "__main__":
    main()
