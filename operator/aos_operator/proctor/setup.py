"""What is done in the sandbox before the clock starts. No agent has run, so no failure here is an agent's."""

import re

from aos_operator.link.messages import AgentSetup
from aos_operator.proctor.agent_script import run_script
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.sandbox import ChoreError, Sandbox
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import last_line

SETUP_LIMIT = 15 * 60.0
_VERSION_LIMIT = 120.0

_CHECK_TOOLS = """for tool in mkdir cp rm head; do
    command -v $tool >/dev/null || { echo "the image has no $tool"; exit 1; }
done"""


async def set_up(sandbox: Sandbox, agent: AgentSetup) -> str:
    """Returns the agent's version, if it has one."""
    try:
        await sandbox.chore(_CHECK_TOOLS)
    except ChoreError as error:
        raise InterruptedTrialError(Cause.SANDBOX_UNUSABLE, str(error)) from error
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
        await command.start(run_script(script, command.folder, None, agent.env))
        if not await command.wait(limit):
            raise InterruptedTrialError(Cause.AGENT_UNUSABLE, f"{what} did not finish within {limit:g}s")
        if command.exit_code != 0:
            said = last_line(command.output.content())
            raise InterruptedTrialError(
                Cause.AGENT_UNUSABLE, f"{what} exited {command.exit_code}: {said}{advice}"
            )
        return command.output.content()
