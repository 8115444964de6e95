"""Opens a task's desktop in its container for each step, and closes it when the agent has ended.

The proctor only starts and stops it. The tools (cua/) are the agent's own processes, so the desktop's work
is all done on the task's CPU, and nothing of it listens on the network that a Pod machine's tasks share.
"""

import asyncio
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from aos_operator.proctor.sandbox import x_servers
from aos_operator.proctor.sandbox.command import Command
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.entrypoint import describe_failure
from aos_operator.proctor.sandbox.files import file_entry
from aos_operator.proctor.sandbox.task_shell import HookError, TaskShell, file_errors
from aos_operator.proctor.sandbox.wire import Entry
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.task import DESKTOP_PROGRAM, Desktop, Environment
from aos_operator.timing import first_of

START_SECONDS = 120.0  # for the X server, the window manager and each program
_CLOSE_SECONDS, _CLOSE_POLL_SECONDS = 10.0, 0.02

_BUS = f"{x_servers.FOLDER}/bus"
_WINDOW_MANAGERS = ("openbox", "xfwm4", "fluxbox", "icewm", "jwm", "metacity")
_NO_SERVER = (
    "its image has no X server on PATH; install Xvfb (Debian's package xvfb), TigerVNC's server, or Xorg with"
    " its dummy driver"
)
_DISPLAY_IS_TAKEN = "the image runs an X server on :0 already; give that another number, or do not start it"
_FIRST_SIGNAL_CODE = 128


class DesktopSession:
    _environment: Environment
    _user: str | None

    def __init__(self, shell: TaskShell) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._commands: dict[Command, str] = {}  # with their descriptions
        self._variables: dict[str, str] = {}

    @property
    def commands(self) -> list[Command]:
        return list(self._commands)

    @property
    def first_command(self) -> int | None:
        """The number of the desktop's first command. Any later one may have a window."""
        return next((it.number for it in self._commands), None)

    @property
    def failure(self) -> str:
        """Says which of its commands has failed, if any has."""
        return next((describe_failure(what, it) for it, what in self._commands.items() if it.exit_code), "")

    @property
    def is_refused(self) -> bool:
        """Whether one of its commands has failed by itself, as it would in every trial, unlike by a kill."""
        return any(0 < (it.exit_code or 0) < _FIRST_SIGNAL_CODE for it in self._commands)

    def with_display(self, environment: Environment) -> Environment:
        """While the desktop is open, add the variables that lead programs to it."""
        return replace(environment, env=environment.env | self._variables)

    async def open(self, desktop: Desktop, environment: Environment, user: str | None) -> None:
        """Start the screen, without the task's programs. Raises SandboxCommandError."""
        self._environment, self._user = environment, user
        server = await self._find_server()
        if (is_taken := await self._is_display_taken()) or not server:
            if desktop.is_optional:
                return
            obstacle = _DISPLAY_IS_TAKEN if is_taken else _NO_SERVER
            raise SandboxCommandError(f"the task has a desktop, and {obstacle}")
        await self._remove_leftovers()
        with file_errors("the desktop's folder could not be made"):
            await self._sandbox.files.put(x_servers.FOLDER, Entry(stat.S_IFDIR | stat.S_ISVTX | 0o777))
            if server == x_servers.XORG:
                settings = x_servers.xorg_settings(desktop).encode()
                await self._sandbox.files.put(x_servers.XORG_SETTINGS, file_entry(executable=False), settings)
        # Accessibility would have a bus of its own, which older versions open to the whole pod.
        self._variables = {
            "DISPLAY": x_servers.DISPLAY,
            "NO_AT_BRIDGE": environment.env.get("NO_AT_BRIDGE", "1"),
        }
        await self._start(f"the desktop's {server}", x_servers.server_arguments(server, desktop), "screen")
        await self._start_bus()
        if manager := await self._first_installed(_WINDOW_MANAGERS):
            await self._start(f"the desktop's {manager}", [manager], "manager")

    async def open_programs(self, desktop: Desktop) -> None:
        """Start each after the last has shown its window, so that they are always stacked alike."""
        for program in desktop.programs:
            windows = await self._await("the desktop", "screen", None)
            await self._start(f"the desktop's program `{one_line(program, 60)}`", program, windows)
        # The screen that answered may have been one that the image had started itself.
        if self.failure:
            raise SandboxCommandError(self.failure)

    async def let_finish(self) -> None:
        """Give the programs a few seconds for the agent's last input, which may have told one to save."""
        if self._commands:
            with self._sandbox.command() as command:
                await self._sandbox.start(command, [DESKTOP_PROGRAM, "--rest"], "/", {}, self._user)
                await command.wait(_CLOSE_SECONDS)
                await self._sandbox.stop(command)

    async def close(self) -> None:
        """Kill it all, or a program could change the files, by an autosave or as the agent had told it."""
        if not self._commands:
            return
        for command in reversed(self._commands):
            await self._sandbox.stop(command)
        numbers, deadline = {it.number for it in self._commands}, time.monotonic() + _CLOSE_SECONDS
        while any(it.command in numbers for it in await self._sandbox.processes()):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(_CLOSE_POLL_SECONDS)
        await self._remove_leftovers()
        for command in self._commands:
            command.close()
        self._commands, self._variables = {}, {}

    async def _remove_leftovers(self) -> None:
        """An earlier server's files would stop the next, whose user may have no right to replace them."""
        for path in (*x_servers.LEFTOVERS, _BUS):
            with suppress(OSError):
                await self._sandbox.files.remove(path)

    async def _is_display_taken(self) -> bool:
        if not await self._sandbox.files.stat(x_servers.SOCKET):
            return False
        with self._sandbox.command() as probe:
            await self._sandbox.start(probe, [DESKTOP_PROGRAM, "get_screen_size"], "/", {}, self._user)
            await probe.wait(START_SECONDS)
            await self._sandbox.stop(probe)
        return probe.exit_code == 0

    async def _find_server(self) -> str:
        has_dummy = any([await self._sandbox.files.stat(it) for it in x_servers.DUMMY_DRIVERS])
        return await self._first_installed([*x_servers.SERVERS, *[x_servers.XORG] * has_dummy])

    async def _first_installed(self, programs: Iterable[str]) -> str:
        for program in programs:
            if await self._sandbox.has_program(program):
                return program
        return ""

    async def _start_bus(self) -> None:
        """Without a session bus each program would start its own, perhaps on an abstract socket."""
        self._variables["DBUS_SESSION_BUS_ADDRESS"] = address = f"unix:path={_BUS}"
        if await self._sandbox.has_program("dbus-daemon"):
            arguments = ["dbus-daemon", "--session", "--fork", f"--address={address}"]
            bus = await self._launch("the desktop's dbus-daemon", arguments)
            if not await bus.wait(START_SECONDS):
                raise HookError(
                    f"the desktop's dbus-daemon was not ready within {START_SECONDS:g}s", bus.output
                )
            # It refuses a user who has no name, and most programs do without it.
            if bus.exit_code:
                del self._commands[bus]
                bus.close()

    async def _launch(self, description: str, program: str | Sequence[str]) -> Command:
        command, environment = self._sandbox.new_command(), self.with_display(self._environment)
        self._commands[command] = description
        env = self._shell.expand(environment.env)
        await self._sandbox.start(command, program, environment.workdir, env, self._user)
        return command

    async def _start(self, description: str, program: str | Sequence[str], condition: str) -> None:
        await self._await(description, condition, await self._launch(description, program))

    async def _await(self, description: str, condition: str, command: Command | None) -> str:
        """Wait for a condition of `cua --await`, unless `command` fails. Return the number of windows."""

        async def watch(watched: Command) -> bool:
            await watched.wait(None)
            if watched.exit_code:
                raise HookError(describe_failure(description, watched), watched.output)
            return await asyncio.Future()  # A launcher may leave its program running.

        with self._sandbox.command() as waiter:
            await self._sandbox.start(waiter, [DESKTOP_PROGRAM, "--await", condition], "/", {}, self._user)
            try:
                is_in_time = await first_of(
                    *map(watch, [command] if command else []), waiter.wait(START_SECONDS)
                )
            finally:
                await self._sandbox.stop(waiter)
        if not is_in_time:
            what = "opened no window" if condition.isdigit() else "was not ready"
            raise HookError(f"{description} {what} within {START_SECONDS:g}s", (command or waiter).output)
        if waiter.exit_code:
            raise HookError(f"{description} is unusable: {last_line(waiter.output.content())}", waiter.output)
        return last_line(waiter.output.content())
