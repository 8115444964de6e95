"""Runs one pod's part of a trial: check the sandbox, set up the agent, run the stream, and grade."""

import re
from collections.abc import Sequence

from aos_operator.agents.launch import BUNDLE_PROGRAMS
from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.grading.task_grader import TaskGrader
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.pod_stream import PodStream
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.scripts import launch_script, mkdir_writable_script
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import AgentSetup, Begin, Offer
from aos_operator.stream.events import Interrupted, PodFinished, SandboxLost
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import last_line
from aos_operator.suites.task import ARTIFACTS_FOLDER, Environment, Hook
from aos_operator.suites.variables import required_variables
from aos_operator.timing import unwrap_group

SETUP_TIMEOUT_SECONDS = 15 * 60.0
_CHECK_TIMEOUT_SECONDS = 120.0

_CHECK_TOOLS = """for tool in mkdir cp rm head {more}; do
    command -v $tool >/dev/null || {{ echo "the image has no $tool"; exit 1; }}
done
"""


async def check_prerequisites(shell: TaskShell, offers: Sequence[Offer]) -> None:
    """Check for the variables, data, tools and users that the tasks need, before an agent does any work.

    Also records the image's working directory. Raises InterruptedTrialError for a missing input, and
    SandboxCommandError for an unusable image.
    """
    for offer in offers:
        names = required_variables(
            offer.definition, with_solution=any(launch.env for launch in offer.launches)
        )
        if missing := [name for name in names if name not in shell.grading_env]:
            message = f"task {offer.task!r} needs {', '.join(missing)}; add it to grading.env or envFrom"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        for upload in offer.definition.uploads():
            shell.sandbox.stager.has_data(upload)
    agent_tasks = [offer.definition for offer in offers if offer.launches]
    needs_tar = any(step.declares_outputs for task in agent_tasks for step in task.steps)
    script = _CHECK_TOOLS.format(more="tar" if needs_tar else "")
    found = await shell.sandbox.run_internal(
        f"{script}{mkdir_writable_script('/logs/agent', ARTIFACTS_FOLDER)}pwd"
    )
    shell.sandbox.image_workdir = found.decode(errors="replace").rstrip("\n").rpartition("\n")[2]
    for user in {task.steps[0].user for task in agent_tasks} - {None}:
        await shell.run_checked(
            Hook(":", _CHECK_TIMEOUT_SECONDS, user), Environment(), f"a command as user {user}"
        )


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
        await command.start(
            launch_script(script, command.folder, None, agent.env, last_in_path=BUNDLE_PROGRAMS)
        )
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


async def run_trial(sandbox: Sandbox, journal: PodJournal, assignment: Assignment) -> None:
    """Run the pod's assignment, and journal how it ended. A grader's pod only grades."""
    begin, clock = await assignment.wait_for_begin()
    shell = TaskShell(sandbox, begin.grading)
    task_grader = TaskGrader(shell, journal, clock, begin.grading)
    grading = not isinstance(begin, Begin)
    try:
        await check_prerequisites(shell, list(assignment.offers.values()))
        if isinstance(begin, Begin):
            agent_version = await set_up_agent(sandbox, begin.agent)
            to_grade = await PodStream(shell, task_grader, journal, assignment, begin, clock).run(
                agent_version
            )
            grading = True
            await task_grader.grade_all(to_grade)
        else:
            for offer in assignment.offers.values():
                await task_grader.grade_stored(offer)
        journal.add(PodFinished(at=clock.now()))
    except Exception as error:
        match unwrap_group(error):
            case SandboxLostError() as loss:
                journal.add(
                    SandboxLost(at=clock.now(), message=str(loss), exited=loss.exited, grading=grading)
                )
            case InterruptedTrialError() as interruption:
                journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
            # This only happens before an agent has run. Later failures are caught and attributed to a task.
            case SandboxCommandError() as failure:
                journal.add(Interrupted(at=clock.now(), cause=Cause.SANDBOX_UNUSABLE, message=str(failure)))
            case _:
                raise
