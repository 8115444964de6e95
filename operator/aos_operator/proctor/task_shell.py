"""Runs a task's own commands, in its working directory and with its variables."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aos_operator.grading.verdict import crlf_hint
from aos_operator.proctor.command import Command
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.proctor.shell import run_script
from aos_operator.protocol.messages import GIVEN_PREFIX, GradingSettings
from aos_operator.stream.text import last_line
from aos_operator.suites.task import Environment, Hook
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
