"""Runs a task's services as `docker compose up --wait` would: in order, until all are healthy."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.errors import SandboxLostError
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.entrypoint import describe_failure, start_entrypoint, wait_until_settled
from aos_operator.proctor.sandbox.hook_log import KeepOutput
from aos_operator.proctor.sandbox.task_shell import TaskShell, keeping_failure, wait_until_healthy
from aos_operator.stream.hooks import HookKind
from aos_operator.suites.task import MAIN_SERVICE, Condition, Environment, HealthCheck, Restart, Service, Task
from aos_operator.timing import Wakeup, first_of, map_concurrently

MAX_START_SECONDS = 15 * 60.0  # for all of a task's services
MAX_RESTARTS = 100
# A service has less CPU here than under Docker, so it gets at least this long to become healthy.
MIN_HEALTH_SECONDS = 120.0
_HEALTH_POLL_SECONDS = 0.5
_FIRST_RESTART_SECONDS, _MAX_RESTART_SECONDS = 0.1, 60.0
_STABLE_SECONDS = 10.0  # after running for this long, a service is again restarted quickly


def service_arguments(service: Service) -> tuple[str, ...]:
    """Combine the service's entrypoint and command with its image's."""
    if (image := service.environment.image_config) is None:
        raise SandboxCommandError(
            f"the operator could not read the configuration of {service.environment.image}; start the run"
            " with `aosctl run` on a machine that can pull the image or has it in Docker"
        )
    if service.entrypoint is not None:
        return service.entrypoint + (service.command or ())
    return image.entrypoint + (image.command if service.command is None else service.command)


def start_up_check(service: Service) -> HealthCheck | None:
    """Return a check that passes as soon as the service is healthy, and fails no sooner than in Docker."""
    environment = service.environment
    image = None if service.ignores_image_health_check else environment.image_config
    if (check := environment.health_check or (image.health_check if image else None)) is None:
        return None
    allowed = max(MIN_HEALTH_SECONDS, check.start_period + check.retries * check.interval)
    return replace(check, start_period=allowed, start_interval=_HEALTH_POLL_SECONDS, retries=1)


class Services:
    _keep: KeepOutput

    def __init__(self, shells: Mapping[str, TaskShell]) -> None:
        self.shells = shells  # by the service's name
        self.failure = ""  # says which service has exited with an error, and will not be restarted
        self._reached: defaultdict[str, set[Condition]] = defaultdict(set)
        # Of each service's last process to end, or else of its first. It is removed once it is kept.
        self._outputs: dict[str, BoundedOutput] = {}
        self._changed = Wakeup()
        self._running: list[asyncio.Task[None]] = []

    async def start(self, task: Task, main: TaskShell, keep: KeepOutput) -> None:
        """Start the services, and the entrypoint of the agent's container. Raises SandboxCommandError."""
        self._keep = keep

        async def start_one(service: Service | None) -> None:
            if service:
                await self._start(service)
            else:
                await self._start_main(task, main)

        try:
            async with asyncio.timeout(MAX_START_SECONDS):
                await map_concurrently([*task.services, None], start_one, len(task.services) + 1)
        except TimeoutError:
            for name in self.shells:
                if Condition.HEALTHY not in self._reached[name]:
                    self._keep_output_of(name)
            message = f"its services were not ready within {MAX_START_SECONDS:g}s"
            raise SandboxCommandError(message) from None

    def stop_restarting(self) -> None:
        for running in self._running:
            running.cancel()

    async def _start_main(self, task: Task, main: TaskShell) -> None:
        environment = task.environment
        await self._await_dependencies(environment)
        await start_entrypoint(main.sandbox, environment.image_config, self._keep)
        self._reach(MAIN_SERVICE, Condition.STARTED)
        if any(it.environment.depends_on.get(MAIN_SERVICE) is Condition.HEALTHY for it in task.services):
            with keeping_failure(self._keep, HookKind.HEALTH_CHECK.source()):
                await wait_until_healthy(main, environment, environment.health_check)
        self._reach(MAIN_SERVICE, Condition.HEALTHY)

    async def _start(self, service: Service) -> None:
        shell, environment, name = self.shells[service.name], service.environment, service.name
        try:
            arguments = service_arguments(service)
            await shell.upload(environment.inputs, environment)
            await self._await_dependencies(environment)
            first = await self._launch(service, arguments)
            self._outputs[name] = first.output
            self._running.append(asyncio.create_task(self._keep_running(service, arguments, first)))
            self._reach(name, Condition.STARTED)
            await first_of(self._await(name, Condition.COMPLETED), self._await_ready(service))
        except SandboxCommandError as error:
            # A service that only waited for the one that failed has nothing to tell.
            if not self.failure:
                self._keep_output_of(name)
            raise SandboxCommandError(self.failure or f"service {name}: {error}") from error
        self._reach(name, Condition.HEALTHY)

    async def _await_ready(self, service: Service) -> None:
        shell = self.shells[service.name]
        if check := start_up_check(service):
            with keeping_failure(self._keep, HookKind.HEALTH_CHECK.source(service.name)):
                await wait_until_healthy(shell, service.environment, check, service.user, in_bash=False)
        else:
            await wait_until_settled(shell.sandbox)

    async def _launch(self, service: Service, arguments: tuple[str, ...]) -> Command:
        shell, environment = self.shells[service.name], service.environment
        if not arguments:
            raise SandboxCommandError("neither it nor its image has a command")
        command, user = shell.sandbox.new_command(), service.user or environment.default_user
        await shell.sandbox.start(
            command, arguments, environment.workdir, shell.expand(environment.env), user
        )
        return command

    async def _keep_running(self, service: Service, arguments: tuple[str, ...], command: Command) -> None:
        sandbox, delay = self.shells[service.name].sandbox, _FIRST_RESTART_SECONDS
        try:
            for restarts in range(MAX_RESTARTS + 1):
                started = time.monotonic()
                await command.wait(None)
                # As in Docker, a service's other processes end with its first.
                await sandbox.stop(command)
                command.close()
                self._outputs[service.name] = command.output
                is_wanted = service.restart is Restart.ALWAYS or (
                    service.restart is Restart.ON_FAILURE and command.exit_code != 0
                )
                if not is_wanted or restarts == MAX_RESTARTS:
                    break
                delay = _FIRST_RESTART_SECONDS if time.monotonic() - started > _STABLE_SECONDS else delay
                await asyncio.sleep(delay)
                delay = min(2 * delay, _MAX_RESTART_SECONDS)
                command = await self._launch(service, arguments)
        except SandboxLostError:
            self.failure = self.failure or f"service {service.name} lost its container"
            self._outputs[service.name] = command.output
            self._keep_output_of(service.name)
        else:
            if command.exit_code == 0:
                self._reach(service.name, *Condition)
            else:
                self.failure = self.failure or describe_failure(f"service {service.name}", command)
                self._keep_output_of(service.name)
        self._changed.notify()

    def _keep_output_of(self, name: str) -> None:
        if (output := self._outputs.pop(name, None)) is not None:
            self._keep(HookKind.SERVICE.source(name), output)

    async def _await_dependencies(self, environment: Environment) -> None:
        for name, condition in environment.depends_on.items():
            await self._await(name, condition)

    async def _await(self, name: str, condition: Condition) -> None:
        while condition not in self._reached[name]:
            if self.failure:
                raise SandboxCommandError(self.failure)
            await self._changed.wait()

    def _reach(self, name: str, *conditions: Condition) -> None:
        self._reached[name].update(conditions)
        self._changed.notify()
