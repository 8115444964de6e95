"""Runs a Custom policy's source for one simulated stream, in a child process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.protocol.policy import RUNNER_ENVIRONMENT, Conversation, runner_arguments
from aos_operator.protocol.policy_runner import END


class LocalRunner:
    """Each method may raise PolicyFailedError."""

    def __init__(self, conversation: Conversation, exchange: Callable[[bytes], bytes]) -> None:
        self._conversation = conversation
        self._exchange = exchange
        conversation.check(exchange(conversation.opening()))

    def answer(self) -> bool:
        """Answers the policy's question, and returns whether it had one."""
        if self._conversation.policy.question is None:
            return False
        *earlier, last = self._conversation.requests()
        for request in earlier:
            self._conversation.check(self._exchange(request))
        self._conversation.answer(self._exchange(last))
        return True

    def printed(self) -> bytes:
        return self._conversation.printed(self._exchange(END))


@contextmanager
def local_runner(conversation: Conversation) -> Iterator[LocalRunner]:
    """As in a pod, the code gets none of the user's variables and an empty folder. It is not sandboxed."""
    if not hasattr(os, "fork"):
        message = "a Custom policy cannot be simulated on Windows; use WSL"
        raise InvalidInputError([Problem("spec.policies", message)])
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [sys.executable, *runner_arguments()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=RUNNER_ENVIRONMENT,
        )

        def exchange(request: bytes) -> bytes:
            assert process.stdin is not None
            assert process.stdout is not None
            with suppress(BrokenPipeError):
                process.stdin.write(request)
                process.stdin.flush()
            return process.stdout.readline()

        with suppress(BrokenPipeError), process:
            try:
                yield LocalRunner(conversation, exchange)
            finally:
                process.terminate()
