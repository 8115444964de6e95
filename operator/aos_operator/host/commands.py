"""Runs external programs, waits for conditions and takes file locks, always with a timeout."""

import fcntl
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aos_operator.errors import CommandError, SetupError, indented

Command = Sequence[str | Path]
Report = Callable[[str], None]  # shows the user one line of progress

_TAIL_BYTES = 16_384
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Files that root installs must be readable by the user who called sudo, whatever that user's umask is.
UMASK = 0o022
# Runs a command in new namespaces, so that its mounts and processes end with it, even if it is killed.
ISOLATING_PREFIX = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
# Long enough for another process to start the cluster for the first time, with its downloads.
_LOCK_TIMEOUT_SECONDS = 1800


def find_program(name: str) -> str | None:
    """Look in the system's folders only, not on the user's PATH."""
    return shutil.which(name, path=SYSTEM_PATH)


def user_path_env() -> dict[str, str]:
    """Return the user's PATH, for programs such as docker that find their helpers on it."""
    return {"PATH": os.environ.get("PATH", SYSTEM_PATH)}


def output_of(command: Command, *, timeout: float = 60, env: Mapping[str, str] | None = None) -> str:
    """Run a short command and return its standard output. Raises SetupError if it fails."""
    name = Path(command[0]).name
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",  # Helm and kubectl print UTF-8 in any locale
            errors="replace",
            timeout=timeout,
            env=_environment(env),
            umask=UMASK,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{name} did not finish in {timeout:.0f} s: {_format_command(command)}") from None
    except OSError as error:
        raise SetupError(f"Cannot run {name}: {error.strerror}.") from None
    if result.returncode != 0:
        raise CommandError(_format_command(command), result.stderr or result.stdout)
    return result.stdout


def run_logged(
    command: Command,
    *,
    action: str,
    log: Path,
    fix: str,
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> None:
    """Run a long command, overwriting `log` with its output.

    If it fails, the error says that `action` failed, quotes the end of the log, and advises `fix`.
    """
    try:
        with log.open("wb") as output:
            code = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=timeout,
                env=_environment(env),
                umask=UMASK,
            ).returncode
    except subprocess.TimeoutExpired:
        raise failure(f"{action} did not finish in {timeout:.0f} s.", log=log, fix=fix) from None
    except OSError as error:
        raise SetupError(f"{action} could not start: {error}") from None
    if code != 0:
        raise failure(f"{action} failed.", log=log, fix=fix)


def wait_until(condition: Callable[[], bool], *, timeout: float, interval: float = 0.1) -> bool:
    """Poll `condition`, and return whether it became true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


@contextmanager
def locked(path: Path, report: Report) -> Iterator[None]:
    """Hold an exclusive file lock, which the kernel releases if this process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:

        def acquire() -> bool:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        if not acquire():
            report(f"Waiting for another process, which holds {path}")
            if not wait_until(acquire, timeout=_LOCK_TIMEOUT_SECONDS):
                raise SetupError(f"Another process still holds {path}. Let it finish, or stop it.")
        yield


def remove_tree(folder: Path) -> None:
    """Delete a folder. Unlike shutil.rmtree, this handles any depth and never enters a mount."""
    output_of(["rm", "-rf", "--one-file-system", "--", folder], timeout=600)


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, "PATH": SYSTEM_PATH, **(extra or {})}


def _format_command(command: Command) -> str:
    return shlex.join(map(str, command))


def failure(cause: str, *, log: Path, fix: str) -> SetupError:
    """An error that quotes the end of a log."""
    return SetupError(f"{cause}\n{indented(log_end(log))}\nFull log: {log}\n{fix}")


def log_end(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""
