"""The steps before the clock starts that check a sandbox, and that set the agent up in it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aos_operator.agents.launch import MOUNT_MARKER
from aos_operator.proctor.acp.check import check_agent
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.hook_log import KeepOutput
from aos_operator.proctor.sandbox.launch import UnknownUserError
from aos_operator.proctor.sandbox.task_shell import HookError, TaskShell, keeping_failure
from aos_operator.proctor.sandbox.wire import ResourceSample
from aos_operator.protocol.messages import AgentSetup, Offer
from aos_operator.stream.hooks import HookKind
from aos_operator.stream.terms import Cause, Size
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.variables import required_variables

SETUP_TIMEOUT_SECONDS = 15 * 60.0
_CHECK_TIMEOUT_SECONDS = 120.0
# The kernel rounds a memory limit to pages, and a CPU quota up to a hundredth of a core.
_MEMORY_ROUNDING_BYTES, _MIN_MILLICORES = 2**16, 10


def check_pod_limits(reading: ResourceSample, limits: Size) -> None:
    """Raise unless a container with no limits of its own has the pod's, as it does where those apply."""
    if abs(reading.limit_bytes - limits.memory_bytes) > _MEMORY_ROUNDING_BYTES:
        what = "memory"
    elif abs(reading.limit_millicores - max(limits.millicores, _MIN_MILLICORES)) > 1:
        what = "CPU"
    else:
        return
    message = (
        f"the node does not apply the pod's {what} limit to its containers; sharing: Pod needs kubelets with"
        " PodLevelResources and CPU quotas on, and a runtime that shows cgroups, or use sharing: Quota"
    )
    raise InterruptedTrialError(Cause.POD_LIMITS_IGNORED, message)


def check_inputs(shell: TaskShell, offers: Sequence[Offer]) -> None:
    """Raise InterruptedTrialError unless the run has the variables and data that the tasks need."""
    for offer in offers:
        names = required_variables(
            offer.definition, with_solution=any(launch.uploads for launch in offer.launches + offer.solutions)
        )
        if missing := [name for name in names if name not in shell.grading_env]:
            message = f"task {offer.task!r} needs {', '.join(missing)}; add it to grading.env or envFrom"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        for upload in offer.definition.uploads():
            shell.stager.has_data(upload)


async def check_users(sandbox: Sandbox, offers: Sequence[Offer]) -> None:
    """Raise SandboxCommandError if the image lacks a user as whom an agent starts."""
    tasks = [offer.definition for offer in offers if offer.launches]
    for user in {task.agent_user(task.steps[0]) for task in tasks}:
        try:
            await sandbox.account(user)
        except UnknownUserError as error:
            raise SandboxCommandError(str(error)) from error


async def set_up_agent(shell: TaskShell, agent: AgentSetup, offers: Sequence[Offer], keep: KeepOutput) -> str:
    """Run agent.setup and check agent.version. Return the agent's version, or "" if it has none."""
    sandbox = shell.sandbox
    if agent.is_mounted:
        try:
            await _run_agent_script(sandbox, agent, MOUNT_MARKER, _CHECK_TIMEOUT_SECONDS, "its marker")
        except HookError as error:
            raise InterruptedTrialError(Cause.BUNDLE_NOT_MOUNTED, str(error)) from error
    if agent.script:
        with _unusable_if_failed(keep, HookKind.AGENT_SETUP):
            await _run_agent_script(sandbox, agent, agent.script, SETUP_TIMEOUT_SECONDS, "agent.setup")
    version = ""
    if agent.version_command:
        advice = "; give a bundle in agent.image (see `aosctl agent build`), or install it in agent.setup"
        with _unusable_if_failed(keep, HookKind.AGENT_VERSION):
            output = await _run_agent_script(
                sandbox, agent, agent.version_command, _CHECK_TIMEOUT_SECONDS, "the agent's program", advice
            )
        version = parse_version(output)
    if check := agent.acp_check:
        task = offers[0].definition if offers else None
        env = shell.expand(task.environment.env if task else {}) | agent.env | shell.expand(check.launch.env)
        user = task.agent_user(task.steps[0]) if task else None
        with _unusable_if_failed(keep, HookKind.AGENT_HANDSHAKE):
            reported = await check_agent(sandbox, check, env | check.env, user)
        version = version or parse_version(reported.encode()) or one_line(reported, 64)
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


@contextmanager
def _unusable_if_failed(keep: KeepOutput, hook: HookKind) -> Iterator[None]:
    try:
        with keeping_failure(keep, hook.source()):
            yield
    except HookError as error:
        raise InterruptedTrialError(Cause.AGENT_UNUSABLE, str(error)) from error


async def _run_agent_script(
    sandbox: Sandbox, agent: AgentSetup, script: str, timeout: float, description: str, advice: str = ""
) -> bytes:
    with sandbox.command() as command:
        await sandbox.start(command, script, None, agent.env, is_agent=True)
        if not await command.wait(timeout):
            raise HookError(f"{description} did not finish within {timeout:g}s", command.output)
        if command.exit_code != 0:
            output = last_line(command.output.content())
            raise HookError(f"{description} exited {command.exit_code}: {output}{advice}", command.output)
        return command.output.content()
