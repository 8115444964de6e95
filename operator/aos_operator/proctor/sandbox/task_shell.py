"""Runs a task's own commands (set-up, health checks, hooks) in its working directory and environment."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.scripts import launch_script
from aos_operator.protocol.messages import GRADING_ENV_PREFIX, GradingSettings, Offer
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Environment, HealthCheck, Hook
from aos_operator.suites.variables import expand_variables


class TaskShell:
    def __init__(self, sandbox: Sandbox, grading: GradingSettings) -> None:
        self.sandbox = sandbox
        from_env_from = {name: it for name, it in os.environ.items() if name.startswith(GRADING_ENV_PREFIX)}
        self.grading_env = {
            name.removeprefix(GRADING_ENV_PREFIX): it for name, it in from_env_from.items()
        } | grading.env

    def expand(self, *tables: Mapping[str, str]) -> dict[str, str]:
        """Merge tables of variables, and fill in each ${NAME} from grading.env and grading.envFrom."""
        return {
            name: value
            for table in tables
            for name, value in expand_variables(table, self.grading_env).items()
        }

    @asynccontextmanager
    async def running(
        self, hook: Hook, environment: Environment, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[Command]:
        variables = self.expand(environment.env) | dict(env or {})
        with self.sandbox.command() as command:
            if hook.files:
                variables["AOS_FILES"] = str(folder := command.folder / "files")
                await asyncio.to_thread(self.sandbox.stager.stage_files, hook.files, folder)
            await command.start(
                launch_script(hook.script, command.folder, environment.workdir, variables, hook.user)
            )
            yield command

    async def run_checked(self, hook: Hook, environment: Environment, description: str) -> bytes:
        """Run a hook and return its output. Raises SandboxCommandError if it fails or times out.

        Processes that it leaves running are not stopped, because starting them may be its purpose.
        """
        async with self.running(hook, environment) as command:
            if not await command.wait(hook.timeout):
                await self.sandbox.stop(command)
                raise SandboxCommandError(f"{description} did not finish within {hook.timeout:g}s")
        output = command.output.content()
        if command.exit_code != 0:
            raise SandboxCommandError(
                f"{description} exited {command.exit_code}{crlf_hint(output)}: {last_line(output)}"
            )
        return output


def needs_preparation(offer: Offer) -> bool:
    environment, step = offer.definition.environment, offer.definition.steps[0]
    return any((environment.inputs, environment.health_check, step.inputs, step.setup, step.health_check))


async def prepare_step(shell: TaskShell, offer: Offer, index: int) -> str:
    """Copy in a step's files, and run its set-up and health checks. Return the step's instruction."""
    environment, step = offer.definition.environment, offer.definition.steps[index]
    is_first, instruction = index == 0, step.instruction
    uploads = (environment.inputs if is_first else ()) + step.inputs + offer.launches[index].uploads
    if uploads:
        try:
            await shell.sandbox.upload(uploads, environment.workdir)
        except SandboxCommandError as error:
            raise SandboxCommandError(f"the task's files could not be copied in: {error}") from error
    if is_first:
        await wait_until_healthy(shell, environment, environment.health_check)
    if step.setup:
        output = await shell.run_checked(step.setup, environment, "the task's set-up")
        if step.setup_prints_instruction:
            instruction = output.decode(errors="replace")
    await wait_until_healthy(shell, environment, step.health_check)
    return instruction


async def wait_until_healthy(shell: TaskShell, environment: Environment, check: HealthCheck | None) -> None:
    if check is None:
        return
    grace_ends, failures = time.monotonic() + check.start_period, 0
    while True:
        in_grace = time.monotonic() < grace_ends
        try:
            await shell.run_checked(
                Hook(check.command, check.timeout), environment, "the task's health check"
            )
            return
        except SandboxCommandError:
            failures += not in_grace
            if failures >= max(1, check.retries):
                raise
        await asyncio.sleep(check.start_interval if in_grace else check.interval)
