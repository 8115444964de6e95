"""Makes a container ready for the agent of one step."""

from aos_operator.proctor.sandbox.desktop import DesktopSession
from aos_operator.proctor.sandbox.files import file_entry
from aos_operator.proctor.sandbox.hook_log import KeepOutput
from aos_operator.proctor.sandbox.task_shell import (
    HookError,
    TaskShell,
    file_errors,
    keeping_failure,
    wait_until_healthy,
)
from aos_operator.protocol.messages import Offer
from aos_operator.scripted.launcher import launcher_path, launcher_text
from aos_operator.stream.hooks import HookKind


async def prepare_step(
    shell: TaskShell, session: DesktopSession, offer: Offer, index: int, keep: KeepOutput
) -> str:
    """Copy in a step's files, open its desktop, and run its set-up and checks. Return its instruction."""
    environment, step = offer.definition.environment, offer.definition.steps[index]
    instruction, desktop = step.instruction, offer.definition.desktop
    if index == 0:
        await shell.upload(environment.inputs, environment)
        with keeping_failure(keep, HookKind.HEALTH_CHECK.source()):
            await wait_until_healthy(shell, environment, environment.health_check)
    await shell.upload(step.inputs, environment)
    if desktop:
        try:
            with keeping_failure(keep, HookKind.DESKTOP.source(step=index)):
                await session.open(desktop, environment, offer.definition.agent_user(step))
        except HookError:
            if not (desktop.is_optional and session.is_refused):
                raise
            await session.close()
        environment = session.with_display(environment)
    if step.setup:
        with keeping_failure(keep, HookKind.SETUP.source(step=index)):
            output = await shell.run_checked(step.setup, environment, "the task's set-up")
        if step.setup_prints_instruction:
            instruction = output.decode(errors="replace")
    with keeping_failure(keep, HookKind.HEALTH_CHECK.source(step=index)):
        await wait_until_healthy(shell, environment, step.health_check, step.user)
    if desktop:
        with keeping_failure(keep, HookKind.DESKTOP.source(step=index)):
            await session.open_programs(desktop)
    await shell.upload(offer.launches[index].uploads, environment)
    if offer.solutions:
        await _upload_solution(shell, offer, index)
    return instruction


async def _upload_solution(shell: TaskShell, offer: Offer, index: int) -> None:
    """Copy in a step's reference solution, and the script by which the scripted model runs it."""
    solution, folder = offer.solutions[index], offer.solution_folder
    await shell.upload(solution.uploads, offer.definition.environment)
    text = launcher_text(folder, solution.script, shell.expand(solution.env))
    with file_errors("the reference solution could not be copied in"):
        await shell.sandbox.files.put(launcher_path(folder), file_entry(executable=False), text.encode())
