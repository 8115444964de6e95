"""What is done for a step before its agent starts. ChoreError means that the task cannot go on."""

import asyncio
import time

from aos_operator.proctor.sandbox import ChoreError
from aos_operator.proctor.task_shell import TaskShell
from aos_operator.protocol.messages import Offer
from aos_operator.suites.task import Environment, HealthCheck, Hook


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
