"""Tries an agent's handshake before the clock starts, so that an agent that cannot work scores no 0."""

import asyncio
from collections.abc import Mapping

from aos_operator.proctor.acp.rpc import RpcError
from aos_operator.proctor.acp.session import Greeting, Session
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.task_shell import HookError, file_errors
from aos_operator.protocol.messages import AcpCheck
from aos_operator.stream.text import last_line, one_line
from aos_operator.timing import first_of

TIMEOUT_SECONDS = 120.0
_ADVICE = "its command must speak the Agent Client Protocol on standard input and output"


async def check_agent(sandbox: Sandbox, check: AcpCheck, env: Mapping[str, str], user: str | None) -> str:
    """Open a session in an empty folder, with no model. Return the agent's version, or raise HookError."""
    launch = check.launch
    assert launch.acp is not None
    with sandbox.command(is_piped=True) as command:
        texts = {"AOS_PROMPT_FILE": "", **launch.files}
        files = {name: sandbox.add_file(command, name.lower(), text.encode()) for name, text in texts.items()}
        folder, session = f"{command.folder}/work", Session(command, launch.acp)
        with file_errors("the agent's folder could not be made"):
            await sandbox.files.make_log_folder(folder)
        await sandbox.start(command, launch.script, folder, {**env, **files}, user, is_agent=True)
        failure = await first_of(
            _open(session, folder), _serve(session, command), _time_out(session, command)
        )
        await sandbox.stop(command)
        await command.wait(TIMEOUT_SECONDS)
        if failure := failure or _missing_transport(session.greeting, check):
            raise HookError(one_line(failure), command.output)
    return session.greeting.version


async def _open(session: Session, folder: str) -> str:
    try:
        await session.open(folder, ())
    except RpcError as error:
        return str(error)
    return ""


async def _serve(session: Session, command: Command) -> str:
    await session.peer.serve()
    last = last_line(command.output.content()) or _ADVICE
    return f"the agent exited {command.exit_code} before it answered {session.awaited}: {last}"


async def _time_out(session: Session, command: Command) -> str:
    # Waiting for the command raises if the sandbox is lost.
    if await command.wait(TIMEOUT_SECONDS):
        await asyncio.sleep(TIMEOUT_SECONDS)
    return f"the agent did not answer {session.awaited} within {TIMEOUT_SECONDS:g}s; {_ADVICE}"


def _missing_transport(greeting: Greeting, check: AcpCheck) -> str:
    for transport, need in check.mcp_needs.items():
        if not greeting.speaks(transport):
            return f"the agent's mcpCapabilities lack the transport {transport}, which {need}"
    return ""
