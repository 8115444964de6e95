"""The operations that the proctor performs on a sandbox's processes: start, sample, signal and kill."""

import asyncio
import errno
import os
import posixpath
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, closing
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

from aos_operator.agents.launch import BUNDLE_PROGRAMS
from aos_operator.proctor.sandbox import launch, wire
from aos_operator.proctor.sandbox.command import COMMANDS_FOLDER, Command
from aos_operator.proctor.sandbox.connection import Connection
from aos_operator.proctor.sandbox.files import FOLDER, SandboxFiles, file_entry
from aos_operator.proctor.sandbox.foreground import foreground_pids
from aos_operator.proctor.sandbox.launch import Account, UnknownUserError
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Operation, Process, ResourceSample, WireError
from aos_operator.protocol import canary
from aos_operator.protocol.pod_layout import HARNESS_FOLDER, LOOPBACK, SUPERVISOR
from aos_operator.stream.terms import Enforcement
from aos_operator.suites.task import ImageConfig

# Above this many threads in the sandbox, the command that has the most is killed as a fork bomb.
MAX_THREADS = 4096
# A bomb that large can keep the supervisor from the CPU for seconds. So a command is killed sooner if it has
# this many forks of forks that run no program of their own, which little else makes.
MAX_COPIES = 512
# On a small machine a fork bomb would use up the memory first. So once three quarters of that is in use, a
# command is also killed if it has more processes than the memory holds at this size each.
_BYTES_PER_PROCESS, _MIN_PROCESSES = 2 * 2**20, 64
# The pod's containers share this file, and the kubelet writes it anew for each that it starts.
HOSTS_FILE = "/etc/hosts"
_MAX_ACCOUNT_FILE_BYTES = 4 * 2**20
_FORK_DELAYS = (0, 0.1, 0.5, 1, 2, 4)  # seconds before each attempt to start a command
_EXIT_TIMEOUT_SECONDS = 10.0
# Files' times lag the clock by up to a tick.
TICK_SECONDS = 0.011
_PLACEHOLDER_POLLS, _PLACEHOLDER_POLL_SECONDS = 1000, 0.002
_THREAD_SCAN_MILLISECONDS = 20
_ALL = -1
_IDLE_VARIABLE = "AOS_IDLE_AS"


class SandboxCommandError(Exception):
    """A task's set-up or a copy of files failed, though the sandbox is still running."""


class Sandbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._accounts: dict[str, Account] = {}
        self.files = SandboxFiles(connection)
        self.image_workdir = connection.hello.workdir
        self.env = dict(connection.hello.env)
        self.container = connection.container
        self.lost = connection.lost
        self.proctor_host = connection.proctor_host  # the address at which it reaches the proctor
        self._local_hosts = list(dict.fromkeys([LOOPBACK, self.proctor_host]))
        self._flood_limits: tuple[int, ...] = ()
        self.trusted_until = 0  # a file with an earlier ctime is not an agent's or a grader's

    async def prepare(
        self, image: ImageConfig | None, memory_bytes: int, hostnames: Sequence[str] = ()
    ) -> None:
        """Do what must precede the first command. `hostnames` are the names of services."""
        self._local_hosts += hostnames
        crowd_bytes = memory_bytes * 3 // 4
        crowd = max(_MIN_PROCESSES, crowd_bytes // _BYTES_PER_PROCESS)
        self._flood_limits = MAX_THREADS, crowd, crowd_bytes, MAX_COPIES
        self.watch_for_fork_bombs(True)
        root = await self.account(None)
        # The runtime gave the container root's HOME, unless the image or the task set one.
        if not (image and image.sets_home) and self.env.get("HOME") == root.home:
            del self.env["HOME"]

    def watch_for_fork_bombs(self, is_on: bool) -> None:
        self._connection.send(Operation.LIMIT, *(self._flood_limits if is_on else ()))

    async def add_hostnames(self, names: Sequence[str]) -> None:
        """Make the names resolve to loopback in the whole pod. Compose allows more than hostAliases."""
        if names and (entry := await self.files.stat(HOSTS_FILE)):
            content = await self.files.read(HOSTS_FILE, CHUNK_BYTES) or b""
            if (lines := "".join(f"\n{LOOPBACK} {name}" for name in names).encode()) not in content:
                await self.files.put(HOSTS_FILE, entry, content + lines + b"\n")

    async def account(self, user: str | None) -> Account:
        """Look a user up anew, since a task may add users and groups. One that was removed still works."""
        name = user or ""
        if name or name not in self._accounts:
            passwd, group = await asyncio.gather(
                *(self.files.read(it, _MAX_ACCOUNT_FILE_BYTES) for it in ("/etc/passwd", "/etc/group"))
            )
            try:
                self._accounts[name] = launch.find_account(name, passwd or b"", group or b"")
            except UnknownUserError:
                if name not in self._accounts:
                    raise
        return self._accounts[name]

    def full_path(self, workdir: str | None) -> str:
        """Return a task's working directory, which defaults to the image's and may be relative to it."""
        return posixpath.normpath(posixpath.join(self.image_workdir, workdir or ""))

    def new_command(self) -> Command:
        """The caller must close it."""
        return Command(self._connection)

    def command(self, *, is_piped: bool = False) -> AbstractContextManager[Command]:
        return closing(Command(self._connection, is_piped=is_piped))

    def add_file(self, command: Command, name: str, content: bytes, *, executable: bool = False) -> str:
        """Put a file in the folder of a command that has not started, and return its path."""
        if not command.has_files:
            command.has_files = True
            # An agent may have put something else in their place.
            for folder in (HARNESS_FOLDER, COMMANDS_FOLDER, command.folder):
                self.files.send_put(folder, FOLDER)
        path, entry = f"{command.folder}/{name}", file_entry(executable=executable)
        for offset in range(0, len(content) or 1, CHUNK_BYTES):
            self.files.send_put(path, entry, content[offset : offset + CHUNK_BYTES], offset)
        return path

    async def start(
        self,
        command: Command,
        program: str | Sequence[str],
        workdir: str | None,
        env: Mapping[str, str],
        user: str | None = None,
        *,
        is_agent: bool = False,
        delay: float = 0.0,
    ) -> None:
        """Start shell text, or a list of arguments. A command that cannot start ends, and says why."""
        arguments = launch.plain_arguments(program) if isinstance(program, str) else list(program)
        if arguments is None:
            # The text goes in a file, or `pkill -f` with any word of it would hit the command.
            text = f"{program}\n" if str(program).startswith("#!") else f"#!/bin/sh\n{program}\n"
            arguments = [self.add_file(command, "program", text.encode(), executable=True)]
        folder = self.full_path(workdir)
        try:
            account = await self.account(user)
        except UnknownUserError as error:
            command.fail_to_start(str(error))
            return
        variables = launch.command_variables(self.env, env, account, folder)
        if is_agent:
            variables |= launch.bypass_proxy(variables, self._local_hosts)
            variables["PATH"] += f":{BUNDLE_PROGRAMS}"
        # Harbor starts everything through bash, which first reads this file.
        if (
            arguments
            and variables.get("BASH_ENV")
            and arguments[0] != "bash"
            and await self.has_program("bash")
        ):
            arguments = ["bash", "-c", 'exec "$@"', "bash", *arguments]
        await self._spawn(command, "".join(arguments[:1]), arguments, folder, variables, account, delay)

    async def start_placeholders(self, processes: Sequence[Process]) -> None:
        """Start idle processes with the names, arguments and users of others, and if possible their pids."""
        for process in processes:
            account, env = Account(process.uid, process.uid, (), "/"), {_IDLE_VARIABLE: process.name}
            with self.command() as command:
                await self._spawn(command, SUPERVISOR, process.arguments, "/", env, account, pid=process.pid)
                # It prints a line once it has its name.
                for _ in range(_PLACEHOLDER_POLLS):
                    if command.output.total or await command.wait(_PLACEHOLDER_POLL_SECONDS):
                        break

    async def _spawn(
        self,
        command: Command,
        program: str,
        arguments: Sequence[str],
        folder: str,
        env: Mapping[str, str],
        account: Account,
        delay: float = 0.0,
        pid: int = 0,
    ) -> None:
        numbers = (account.uid, account.gid, round(delay * 1000), len(arguments), len(env), pid)
        variables = (f"{name}={value}" for name, value in env.items())
        strings = [folder, ",".join(map(str, account.groups)), program, *arguments, *variables]
        operation = Operation.START_PIPED if command.pipes else Operation.START
        for pause in _FORK_DELAYS:
            if pause:
                await asyncio.sleep(pause)
            try:
                request = self._connection.send(operation, *numbers, strings=strings, id=command.number)
            except WireError as error:
                command.fail_to_start(f"cannot start the command: {error}")
                return
            if (result := (await self._connection.result(request)).value) != -errno.EAGAIN:
                break
        if result < 0:
            command.fail_to_start(f"cannot start the command: {os.strerror(-result)}")
        else:
            command.pid = result

    async def try_canary(self, address: str, ports: canary.Ports) -> Enforcement:
        """Try both ports of one canary pod. The supervisor does nothing else meanwhile."""
        reply = await self._connection.send(Operation.CANARY, strings=[address, *map(str, ports)])
        return list(Enforcement)[reply.value]

    async def has_program(self, name: str) -> bool:
        folders = self.env.get("PATH", launch.DEFAULT_PATH).split(":")
        return any(await asyncio.gather(*(self.files.stat(f"{it}/{name}") for it in folders)))

    async def sample(self) -> ResourceSample:
        reply = await self._connection.ask(Operation.SAMPLE, _THREAD_SCAN_MILLISECONDS)
        return self._connection.decode(wire.decode_sample, reply)

    async def end_set_up(self) -> None:
        # Files' times move in ticks, and the set-up's last file must have an earlier one.
        await asyncio.sleep(TICK_SECONDS)
        self.trusted_until = (await self.sample()).file_time

    async def processes(self) -> list[Process]:
        """Return every process but the supervisor and those that have exited."""
        found = self._connection.decode(
            wire.decode_processes, await self._connection.ask(Operation.PROCESSES)
        )
        # A process whose first thread has exited shows as a zombie while the others run.
        return [it for it in found if it.state not in "ZX" or it.threads > 1]

    async def signal(self, command: Command, number: Signals) -> None:
        await self._connection.ask(Operation.SIGNAL_COMMAND, command.number, number)

    async def stop(self, command: Command, *, spare_background: bool = False) -> None:
        """Kill the command and all its descendants, and leave other commands running.

        With `spare_background`, what it started in the background, such as a server, is left running too.
        """
        if not spare_background:
            await self.signal(command, SIGKILL)
        elif command.pid and not command.has_ended:
            processes: list[Process] = []
            try:
                await self.signal(command, SIGSTOP)
                processes = [it for it in await self.processes() if it.command == command.number]
                self._send_signals(foreground_pids(processes, command.pid), SIGKILL)
            finally:
                # By pid too, since one that has just lost its parent may no longer be known as the command's.
                self._send_signals((it.pid for it in reversed(processes)), SIGCONT)
                self._connection.send(Operation.SIGNAL_COMMAND, command.number, SIGCONT)

    async def stop_all(self) -> None:
        """Kill every process, and wait until they have let go of their ports and files."""
        deadline, pause = time.monotonic() + _EXIT_TIMEOUT_SECONDS, 0.001
        while await self._signal_all(SIGKILL) and time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.1)

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[list[Process]]:
        """Stop every process for the block, and yield them. None can hide from this by forking."""
        if not await self._signal_all(0):
            yield []
            return
        already_stopped = {it.pid for it in await self.processes() if it.state == "T"}
        await self._signal_all(SIGSTOP)
        processes = await self.processes()
        try:
            yield processes
        finally:
            # Children resume before their parents, so that no shell sees a job stop.
            self._send_signals(
                (it.pid for it in reversed(processes) if it.pid not in already_stopped), SIGCONT
            )

    def close(self) -> None:
        """End the container."""
        self._connection.close()

    async def _signal_all(self, number: int) -> bool:
        """Return whether there was any process."""
        return (await self._connection.ask(Operation.SIGNAL_PROCESS, _ALL, number)).value != -errno.ESRCH

    def _send_signals(self, pids: Iterable[int], number: Signals) -> None:
        for pid in pids:
            self._connection.send(Operation.SIGNAL_PROCESS, pid, number)
