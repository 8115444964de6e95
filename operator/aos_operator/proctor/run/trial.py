"""One pod's share of a trial: wait for the start, set up, run the stream, grade."""

import re
from collections.abc import Sequence

from aos_operator.agents.launch import BUNDLE_PROGRAMS
from aos_operator.proctor.errors import InterruptedTrialError, SandboxLostError
from aos_operator.proctor.grading.examiner import Examiner
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.run.stream import PodStream
from aos_operator.proctor.sandbox.control import ChoreError, Sandbox
from aos_operator.proctor.sandbox.scripts import ensure_writable_by_all, run_script
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.protocol.messages import AgentSetup, Begin, Offer
from aos_operator.stream.events import Interrupted, PodFinished, SandboxLost
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import last_line
from aos_operator.suites.task import ARTIFACTS_FOLDER, Environment, Hook
from aos_operator.suites.variables import required_variables
from aos_operator.timing import unwrap_group

SETUP_LIMIT = 15 * 60.0
_VERSION_LIMIT = 120.0

_CHECK_TOOLS = """for tool in mkdir cp rm head {more}; do
    command -v $tool >/dev/null || {{ echo "the image has no $tool"; exit 1; }}
done
"""


async def check_needs(shell: TaskShell, offers: Sequence[Offer]) -> None:
    """Finds now what would otherwise be found after an agent's work. Raises ChoreError of the image."""
    for offer in offers:
        names = required_variables(
            offer.definition, with_solution=any(launch.env for launch in offer.launches)
        )
        if missing := [name for name in names if name not in shell.given]:
            message = f"task {offer.task!r} needs {', '.join(missing)}; add it to grading.env or envFrom"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        for upload in offer.definition.uploads():
            shell.sandbox.sources.has_data(upload)
    for_agent = [offer.definition for offer in offers if offer.launches]
    needs_tar = any(step.declares_outputs for task in for_agent for step in task.steps)
    script = _CHECK_TOOLS.format(more="tar" if needs_tar else "")
    found = await shell.sandbox.chore(f"{script}{ensure_writable_by_all('/logs/agent', ARTIFACTS_FOLDER)}pwd")
    shell.sandbox.image_workdir = found.decode(errors="replace").rstrip("\n").rpartition("\n")[2]
    for user in {task.steps[0].user for task in for_agent} - {None}:
        await shell.require(Hook(":", _VERSION_LIMIT, user), Environment(), f"a command as user {user}")


async def set_up_agent(sandbox: Sandbox, agent: AgentSetup) -> str:
    """Returns the agent's version, if it has one."""
    if agent.script:
        await _run(sandbox, agent, agent.script, SETUP_LIMIT, "agent.setup")
    if not agent.version_command:
        return ""
    advice = "; give a bundle in agent.image (see `aosctl agent build`), or install it in agent.setup"
    said = await _run(sandbox, agent, agent.version_command, _VERSION_LIMIT, "the agent's program", advice)
    version = version_in(said)
    if agent.version and agent.version != version:
        message = (
            f"agent.version is {agent.version} and the sandbox has {version or 'none'}; change one of them"
        )
        raise InterruptedTrialError(Cause.AGENT_UNUSABLE, message)
    return version


def version_in(output: bytes) -> str:
    """Warnings come before a version, so the last line that has one counts."""
    lines = reversed(output[-4096:].decode(errors="replace").splitlines())
    found = (re.search(r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", line) for line in lines)
    return next((match[0][:64] for match in found if match), "")


async def _run(
    sandbox: Sandbox, agent: AgentSetup, script: str, limit: float, what: str, advice: str = ""
) -> bytes:
    with sandbox.command() as command:
        await command.start(run_script(script, command.folder, None, agent.env, last_in_path=BUNDLE_PROGRAMS))
        if not await command.wait(limit):
            raise InterruptedTrialError(Cause.AGENT_UNUSABLE, f"{what} did not finish within {limit:g}s")
        if command.exit_code != 0:
            said = last_line(command.output.content())
            raise InterruptedTrialError(
                Cause.AGENT_UNUSABLE, f"{what} exited {command.exit_code}: {said}{advice}"
            )
        return command.output.content()


async def conduct(sandbox: Sandbox, journal: PodJournal, assignment: Assignment) -> None:
    rules, clock = await assignment.beginning()
    shell = TaskShell(sandbox, rules.grading)
    examiner = Examiner(shell, journal, clock, rules.grading)
    grading = not isinstance(rules, Begin)
    try:
        await check_needs(shell, list(assignment.offers.values()))
        if isinstance(rules, Begin):
            agent_version = await set_up_agent(sandbox, rules.agent)
            to_grade = await PodStream(shell, examiner, journal, assignment, rules, clock).run(agent_version)
            grading = True
            await examiner.conclude(to_grade)
        else:
            for offer in assignment.offers.values():
                await examiner.grade_kept(offer)
        journal.add(PodFinished(at=clock.now()))
    except Exception as error:
        match unwrap_group(error):
            case SandboxLostError() as loss:
                journal.add(
                    SandboxLost(at=clock.now(), message=str(loss), exited=loss.exited, grading=grading)
                )
            case InterruptedTrialError() as interruption:
                journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
            # Once an agent has run, these are caught where they can be laid to a task.
            case ChoreError() as unfit:
                journal.add(Interrupted(at=clock.now(), cause=Cause.SANDBOX_UNUSABLE, message=str(unfit)))
            case _:
                raise
