"""Runs a task's own commands, in its working directory and with its variables."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import ChoreError, Sandbox
from aos_operator.proctor.sandbox.scripts import run_script
from aos_operator.protocol.messages import GIVEN_PREFIX, GradingSettings, Offer
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Environment, HealthCheck, Hook
from aos_operator.suites.variables import expand_variables


class TaskShell:
    def __init__(self, sandbox: Sandbox, grading: GradingSettings) -> None:
        self.sandbox = sandbox
        from_objects = {name: it for name, it in os.environ.items() if name.startswith(GIVEN_PREFIX)}
        self.given = {name.removeprefix(GIVEN_PREFIX): it for name, it in from_objects.items()} | grading.env

    def expand(self, *tables: Mapping[str, str]) -> dict[str, str]:
        return {
            name: value for table in tables for name, value in expand_variables(table, self.given).items()
        }

    @asynccontextmanager
    async def started(
        self, hook: Hook, environment: Environment, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[Command]:
        variables = self.expand(environment.env) | dict(env or {})
        with self.sandbox.command() as command:
            if hook.files:
                variables["AOS_FILES"] = str(folder := command.folder / "files")
                await asyncio.to_thread(self.sandbox.sources.stage_files, hook.files, folder)
            await command.start(
                run_script(hook.script, command.folder, environment.workdir, variables, hook.user)
            )
            yield command

    async def require(self, hook: Hook, environment: Environment, what: str) -> bytes:
        """Returns its output. What it leaves running stays, since that may be its purpose."""
        async with self.started(hook, environment) as command:
            if not await command.wait(hook.timeout):
                await self.sandbox.stop(command)
                raise ChoreError(f"{what} did not finish within {hook.timeout:g}s")
        output = command.output.content()
        if command.exit_code != 0:
            raise ChoreError(f"{what} exited {command.exit_code}{crlf_hint(output)}: {last_line(output)}")
        return output


def needs_preparing(offer: Offer) -> bool:
    environment, step = offer.definition.environment, offer.definition.steps[0]
    return any((environment.inputs, environment.health_check, step.inputs, step.setup, step.health_check))


async def prepare(shell: TaskShell, offer: Offer, index: int) -> str:
    """Returns the step's instruction."""
    environment, step = offer.definition.environment, offer.definition.steps[index]
    is_first, instruction = index == 0, step.instruction
    uploads = (environment.inputs if is_first else ()) + step.inputs + offer.launches[index].uploads
    if uploads:
        try:
            await shell.sandbox.deliver(uploads, environment.workdir)
        except ChoreError as error:
            raise ChoreError(f"the task's files could not be copied in: {error}") from error
    if is_first:
        await await_health(shell, environment, environment.health_check)
    if step.setup:
        output = await shell.require(step.setup, environment, "the task's set-up")
        if step.setup_prints_instruction:
            instruction = output.decode(errors="replace")
    await await_health(shell, environment, step.health_check)
    return instruction


async def await_health(shell: TaskShell, environment: Environment, check: HealthCheck | None) -> None:
    if check is None:
        return
    grace_ends, failures = time.monotonic() + check.start_period, 0
    while True:
        in_grace = time.monotonic() < grace_ends
        try:
            await shell.require(Hook(check.command, check.timeout), environment, "the task's health check")
            return
        except ChoreError:
            failures += not in_grace
            if failures >= max(1, check.retries):
                raise
        await asyncio.sleep(check.start_interval if in_grace else check.interval)
