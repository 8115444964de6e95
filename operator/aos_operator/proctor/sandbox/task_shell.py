"""Runs a task's own commands (set-up, health checks, hooks) in its working directory and environment."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.entrypoint import describe_failure
from aos_operator.proctor.sandbox.hook_log import KeepOutput
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.protocol.messages import GRADING_ENV_PREFIX, GradingSettings
from aos_operator.suites.task import Environment, HealthCheck, Hook, Upload
from aos_operator.suites.variables import expand_variables


@contextmanager
def file_errors(action: str) -> Iterator[None]:
    """Turn the OSError of a sandbox's file into a SandboxCommandError."""
    try:
        yield
    except OSError as error:
        raise SandboxCommandError(f"{action}: {error.filename}: {error.strerror}") from error


class HookError(SandboxCommandError):
    """A hook ran, and failed or timed out."""

    def __init__(self, message: str, output: BoundedOutput) -> None:
        super().__init__(message)
        self.output = output


@contextmanager
def keeping_failure(keep: KeepOutput, source: str) -> Iterator[None]:
    """Keep the output of a hook whose failure ends the block."""
    try:
        yield
    except HookError as error:
        keep(source, error.output)
        raise


class TaskShell:
    def __init__(
        self, sandbox: Sandbox, stager: FileStager, grading: GradingSettings, *, hides_secrets: bool = False
    ) -> None:
        """With `hides_secrets`, every variable from grading.envFrom is empty."""
        self.sandbox = sandbox
        self.stager = stager
        self.grading_env = {
            name.removeprefix(GRADING_ENV_PREFIX): "" if hides_secrets else value
            for name, value in os.environ.items()
            if name.startswith(GRADING_ENV_PREFIX)
        } | grading.env

    def expand(self, *tables: Mapping[str, str]) -> dict[str, str]:
        """Merge tables of variables, and fill in each ${NAME} from grading.env and grading.envFrom."""
        return {
            name: value
            for table in tables
            for name, value in expand_variables(table, self.grading_env).items()
        }

    async def upload(self, uploads: Sequence[Upload], environment: Environment) -> None:
        with file_errors("the task's files could not be copied in"):
            await self.stager.upload(self.sandbox.files, uploads, self.sandbox.full_path(environment.workdir))

    @asynccontextmanager
    async def running(
        self,
        hook: Hook,
        environment: Environment,
        env: Mapping[str, str] | None = None,
        *,
        in_bash: bool = False,
    ) -> AsyncIterator[Command]:
        """`in_bash` runs the hook as Harbor runs a command from task.toml, if the image has bash."""
        variables = self.expand(environment.env) | dict(env or {})
        in_bash = in_bash and await self.sandbox.has_program("bash")
        program = ["bash", "-c", hook.script] if in_bash else hook.script
        with self.sandbox.command() as command:
            if hook.files:
                command.has_files, variables["AOS_FILES"] = True, f"{command.folder}/files"
                await self.upload([Upload(variables["AOS_FILES"], hook.files)], environment)
            user = hook.user or environment.default_user
            await self.sandbox.start(command, program, environment.workdir, variables, user)
            yield command

    async def run_checked(
        self, hook: Hook, environment: Environment, description: str, *, in_bash: bool = False
    ) -> bytes:
        """Run a hook and return its output. Raises HookError if it fails or times out.

        Processes that it leaves running are not stopped, because starting them may be its purpose.
        """
        async with self.running(hook, environment, in_bash=in_bash) as command:
            if not await command.wait(hook.timeout):
                await self.sandbox.stop(command)
                raise HookError(f"{description} did not finish within {hook.timeout:g}s", command.output)
        if command.exit_code != 0:
            raise HookError(describe_failure(description, command), command.output)
        return command.output.content()


async def wait_until_healthy(
    shell: TaskShell,
    environment: Environment,
    check: HealthCheck | None,
    user: str | None = None,
    *,
    in_bash: bool = True,
) -> None:
    if check is None:
        return
    grace_ends, failures = time.monotonic() + check.start_period, 0
    hook = Hook(check.command, check.timeout, user)
    while True:
        in_grace = time.monotonic() < grace_ends
        try:
            await shell.run_checked(hook, environment, "the task's health check", in_bash=in_bash)
            return
        except SandboxCommandError:
            failures += not in_grace
            if failures >= max(1, check.retries):
                raise
        await asyncio.sleep(check.start_interval if in_grace else check.interval)
