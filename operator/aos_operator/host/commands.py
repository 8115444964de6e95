"""Running outside programs and waiting, always with a limit."""

import fcntl
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aos_operator.errors import ClusterError, CommandError, failure

Command = Sequence[str | Path]
Report = Callable[[str], None]

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# What root installs must be readable by the user who called sudo, whatever that user's umask.
UMASK = 0o022
# Whatever such a command mounts or starts ends with it, even when it is killed.
CONTAINED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
# Long enough for another process's first start, with its downloads.
_LOCK_SECONDS = 1800


def find_program(name: str) -> str | None:
    return shutil.which(name, path=SYSTEM_PATH)


def users_path() -> dict[str, str]:
    """For the user's own programs, which look there for their credential helpers and their engines."""
    return {"PATH": os.environ.get("PATH", SYSTEM_PATH)}


def output_of(command: Command, *, limit: float = 60, env: Mapping[str, str] | None = None) -> str:
    """Runs a short command and returns what it printed."""
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",  # as Helm and kubectl print, whatever the locale
            errors="replace",
            timeout=limit,
            env=_environment(env),
            umask=UMASK,
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{name} did not finish in {limit:.0f} s: {_shown(command)}") from None
    except OSError as error:
        raise ClusterError(f"Cannot run {name}: {error.strerror}.") from None
    if done.returncode != 0:
        raise CommandError(_shown(command), done.stderr or done.stdout)
    return done.stdout


def run_logged(
    command: Command, *, doing: str, log: Path, fix: str, limit: float, env: Mapping[str, str] | None = None
) -> None:
    """Runs a long command, with its output in place of what the log held."""
    try:
        with log.open("wb") as output:
            code = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=limit,
                env=_environment(env),
                umask=UMASK,
            ).returncode
    except subprocess.TimeoutExpired:
        raise failure(f"{doing} did not finish in {limit:.0f} s.", log=log, fix=fix) from None
    except OSError as error:
        raise ClusterError(f"{doing} could not start: {error}") from None
    if code != 0:
        raise failure(f"{doing} failed.", log=log, fix=fix)


def wait_until(condition: Callable[[], bool], *, limit: float, every: float = 0.1) -> bool:
    """Whether the condition came true in time."""
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


@contextmanager
def locked(path: Path, report: Report) -> Iterator[None]:
    """Holds a lock that the kernel releases if this process dies."""
    with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:

        def acquire() -> bool:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        if not acquire():
            report(f"Waiting for another process, which holds {path}")
            if not wait_until(acquire, limit=_LOCK_SECONDS):
                raise ClusterError(f"Another process still holds {path}. Let it finish, or stop it.")
        yield


def remove_tree(folder: Path) -> None:
    """Unlike shutil.rmtree, this copes with any depth that a pod left, and never enters a mount."""
    output_of(["rm", "-rf", "--one-file-system", "--", folder], limit=600)


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, "PATH": SYSTEM_PATH, **(extra or {})}


def _shown(command: Command) -> str:
    return shlex.join(map(str, command))
