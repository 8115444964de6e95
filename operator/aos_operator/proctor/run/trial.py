"""Runs one pod's part of a trial: check the sandbox, set up the agent, run the stream, and grade."""

import re
import socket
from collections.abc import Sequence

from msgspec.structs import replace

from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.container import PristineContainers
from aos_operator.proctor.run.pod_stream import PodStream
from aos_operator.proctor.run.recovery import Recovery
from aos_operator.proctor.run.sampler import is_node_short_of_memory
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.entrypoint import start_entrypoint
from aos_operator.proctor.sandbox.launch import UnknownUserError
from aos_operator.proctor.sandbox.staging import FileStager
from aos_operator.proctor.sandbox.task_shell import TaskShell, file_errors
from aos_operator.protocol.messages import AgentSetup, Begin, BeginGrading, Offer
from aos_operator.stream.events import Interrupted, PodFinished, SandboxLost
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.task import AGENT_LOG_FOLDER, ARTIFACTS_FOLDER, REWARD_FOLDER
from aos_operator.suites.variables import required_variables
from aos_operator.timing import unwrap_group

SETUP_TIMEOUT_SECONDS = 15 * 60.0
_CHECK_TIMEOUT_SECONDS = 120.0


async def prepare_sandbox(shell: TaskShell, begin: Begin | BeginGrading, offers: Sequence[Offer]) -> None:
    """Start the image's entrypoint, and check for the variables, data and users that the tasks need.

    Raises InterruptedTrialError for a missing input, and SandboxCommandError for an unusable image.
    """
    for offer in offers:
        names = required_variables(
            offer.definition, with_solution=any(launch.uploads for launch in offer.launches)
        )
        if missing := [name for name in names if name not in shell.grading_env]:
            message = f"task {offer.task!r} needs {', '.join(missing)}; add it to grading.env or envFrom"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        for upload in offer.definition.uploads():
            shell.stager.has_data(upload)
    sandbox = shell.sandbox
    await sandbox.prepare(begin.image, begin.size.memory_bytes)
    with file_errors("the folders under /logs could not be made"):
        for folder in (AGENT_LOG_FOLDER, ARTIFACTS_FOLDER, REWARD_FOLDER):
            await sandbox.files.make_log_folder(folder)
    if begin.image:
        await start_entrypoint(sandbox, begin.image)
    tasks = [offer.definition for offer in offers if offer.launches]
    for user in {task.steps[0].user or task.environment.default_user for task in tasks}:
        try:
            await sandbox.account(user)
        except UnknownUserError as error:
            raise SandboxCommandError(str(error)) from error


async def set_up_agent(sandbox: Sandbox, agent: AgentSetup) -> str:
    """Run agent.setup and check agent.version. Return the agent's version, or "" if it has none."""
    if agent.script:
        await _run_agent_script(sandbox, agent, agent.script, SETUP_TIMEOUT_SECONDS, "agent.setup")
    if not agent.version_command:
        return ""
    advice = "; give a bundle in agent.image (see `aosctl agent build`), or install it in agent.setup"
    output = await _run_agent_script(
        sandbox, agent, agent.version_command, _CHECK_TIMEOUT_SECONDS, "the agent's program", advice
    )
    version = parse_version(output)
    if agent.version and agent.version != version:
        message = (
            f"agent.version is {agent.version} and the sandbox has {version or 'none'}; change one of them"
        )
        raise InterruptedTrialError(Cause.AGENT_UNUSABLE, message)
    return version


def parse_version(output: bytes) -> str:
    """Return the version on the last line that has one, because warnings come before it."""
    lines = reversed(output[-4096:].decode(errors="replace").splitlines())
    found = (re.search(r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", line) for line in lines)
    return next((match[0][:64] for match in found if match), "")


async def _run_agent_script(
    sandbox: Sandbox, agent: AgentSetup, script: str, timeout: float, description: str, advice: str = ""
) -> bytes:
    with sandbox.command() as command:
        await sandbox.start(command, script, None, agent.env, is_agent=True)
        if not await command.wait(timeout):
            raise InterruptedTrialError(
                Cause.AGENT_UNUSABLE, f"{description} did not finish within {timeout:g}s"
            )
        if command.exit_code != 0:
            output = last_line(command.output.content())
            raise InterruptedTrialError(
                Cause.AGENT_UNUSABLE, f"{description} exited {command.exit_code}: {output}{advice}"
            )
        return command.output.content()


async def run_trial(
    sandbox: Sandbox, stager: FileStager, listener: socket.socket, journal: PodJournal, assignment: Assignment
) -> None:
    """Run the pod's assignment, and journal how it ended. A grader's pod only grades."""
    begin, clock = await assignment.wait_for_begin()
    shell = TaskShell(sandbox, stager, begin.grading)
    containers = PristineContainers(shell, listener, journal, clock, begin)
    task_grader = TaskGrader(shell, containers, journal, clock, begin.grading)
    recovery = Recovery(shell, containers, task_grader, journal)
    grading = not isinstance(begin, Begin)
    try:
        await prepare_sandbox(shell, begin, list(assignment.offers.values()))
        if isinstance(begin, Begin):
            agent_version = await set_up_agent(sandbox, begin.agent)
            stream = PodStream(shell, task_grader, recovery, journal, assignment, begin, clock)
            to_grade = await stream.run(agent_version, containers.take_baseline)
            grading = True
            await task_grader.grade_all(to_grade)
        else:
            for offer in assignment.offers.values():
                await task_grader.grade_stored(offer)
        journal.add(PodFinished(at=clock.now()))
    except Exception as error:
        match unwrap_group(error):
            case SandboxLostError() as lost:
                loss = SandboxLost(
                    at=clock.now(),
                    message=str(lost),
                    exited=lost.exited,
                    grading=grading,
                    container=lost.container,
                    node_short_of_memory=not lost.container
                    and is_node_short_of_memory(sandbox.latest_sample),
                )
                try:
                    await recovery.grade_after(loss)
                except SandboxLostError as second:
                    loss = replace(loss, exited=second.exited, container=second.container)
                journal.add(loss)
            case InterruptedTrialError() as interruption:
                journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
            # This only happens before an agent has run. Later failures are caught and attributed to a task.
            case SandboxCommandError() as failure:
                message = one_line(str(failure))
                journal.add(Interrupted(at=clock.now(), cause=Cause.SANDBOX_UNUSABLE, message=message))
            case _:
                raise
