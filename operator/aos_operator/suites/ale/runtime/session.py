"""A stand-in for ALE's remote desktop session: its calls for files and commands, made locally."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

COMMAND_TIMEOUT = 3300
MOST_OUTPUT_BYTES = 64 * 2**20


class Failure(NamedTuple):
    script: str  # the file that bash read the command from
    code: int
    stderr: str


class Interface:
    async def create_dir(self, path: str) -> None:
        await asyncio.to_thread(Path(path).mkdir, parents=True, exist_ok=True)

    async def delete_dir(self, path: str) -> None:
        await asyncio.to_thread(shutil.rmtree, path)


class Session:
    def __init__(self, *, reports_exit_codes: bool) -> None:
        self.interface = Interface()
        self.written: set[str] = set()
        self.failures: list[Failure] = []
        self._reports_exit_codes = reports_exit_codes
        self._groups: list[int] = []

    async def file_exists(self, path: str) -> bool:
        return await asyncio.to_thread(os.path.isfile, path)

    async def directory_exists(self, path: str) -> bool:
        return await asyncio.to_thread(os.path.isdir, path)

    async def list_dir(self, path: str) -> list[str]:
        return sorted(it.name for it in await asyncio.to_thread(lambda: list(Path(path).iterdir())))

    async def read_bytes(self, path: str) -> bytes:
        return await asyncio.to_thread(Path(path).read_bytes)

    async def read_file(self, path: str) -> str:
        return (await self.read_bytes(path)).decode()

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self.interface.create_dir(str(Path(path).parent))
        await asyncio.to_thread(Path(path).write_bytes, data)
        self.written.add(str(path))

    async def write_file(self, path: str, content: str) -> None:
        await self.write_bytes(path, content.encode())

    async def run_command(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> dict[str, Any]:
        """ALE gives every command COMMAND_TIMEOUT whatever it asks for, so `timeout` can only add to that."""
        code, stdout, stderr = await asyncio.to_thread(self._run, command, max(timeout or 0, COMMAND_TIMEOUT))
        code = code if self._reports_exit_codes else 0
        if check and code:
            raise RuntimeError(f"a command ended with {code}: {stderr.strip()[-200:] or command[:200]}")
        return {"success": code == 0, "stdout": stdout, "stderr": stderr, "return_code": code}

    def stop_commands(self) -> None:
        """Ends what commands left in the background."""
        for group in self._groups:
            _stop(group)

    def _run(self, command: str, timeout: float) -> tuple[int, str, str]:
        # Files, not pipes: a command may be longer than an argument can be, and may leave a server running.
        with tempfile.TemporaryDirectory() as folder:
            script, out, err = (Path(folder, name) for name in ("command.sh", "stdout", "stderr"))
            script.write_bytes(f"{command}\n".encode())
            with out.open("wb") as stdout, err.open("wb") as stderr:
                process = subprocess.Popen(
                    ["bash", str(script)],
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            try:
                code = process.wait(timeout)
            except subprocess.TimeoutExpired:
                _stop(process.pid)
                process.wait()
                raise TimeoutError(f"a command ran for over {timeout:g} s: {command[:200]}") from None
            if _signal(process.pid, 0):
                self._groups.append(process.pid)
            errors = _text(err)
            if code:
                self.failures.append(Failure(str(script), code, errors[-4096:]))
            return code, _text(out), errors


def _stop(group: int) -> None:
    _signal(group, signal.SIGKILL)


def _signal(group: int, number: int) -> bool:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_OUTPUT_BYTES:
        raise RuntimeError(f"a command wrote more than {MOST_OUTPUT_BYTES // 2**20} MiB to {path.name}")
    return path.read_bytes().decode(errors="replace")
