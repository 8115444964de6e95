"""The host's side of the start-up that the supervisor describes."""

import os
import select
import subprocess
import sys
from typing import Self

from aos_operator.embedded.node.processes import Process
from aos_operator.errors import ClusterError, failure
from aos_operator.host.commands import SYSTEM_PATH, UMASK
from aos_operator.host.home import Home

# A start takes seconds. This leaves room for a small machine that is also building images.
START_SECONDS = 180
START_FIX = "Mend the cause, then run `aosctl cluster down` and `aosctl cluster up`."


class Launch:
    def __init__(self, home: Home, launcher: tuple[str, ...]) -> None:
        self.started: tuple[str, ...] = ()
        self._log = home.log("node")
        module = f"{__package__}.supervisor"
        inherited = {
            name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-B", "-P", "-m", module, home.root],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                cwd="/",
                env={"PATH": SYSTEM_PATH, **inherited},
                umask=UMASK,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()
        # This is only the supervisor's parent, which has long exited unless the start failed.
        self._process.kill()
        self._process.wait(timeout=30)

    def supervisor(self) -> Process:
        if found := Process.find(int(self._receive())):
            return found
        raise self._failure()

    def start(self, *components: str) -> None:
        self._send(" ".join(components))
        self._receive()
        self.started += components

    def finish(self) -> None:
        self._send("")

    def _send(self, line: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self._failure() from None

    def _receive(self) -> bytes:
        pipe = self._process.stdout
        assert pipe
        if select.select([pipe], [], [], START_SECONDS)[0] and (line := pipe.readline()):
            return line
        raise self._failure()

    def _failure(self) -> ClusterError:
        return failure("The node could not be set up.", log=self._log, fix=START_FIX)
