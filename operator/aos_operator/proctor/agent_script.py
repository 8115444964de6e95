"""The shell text and the files with which an agent is started."""

import time
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from aos_operator.agents.launch import BUNDLE_FOLDER, DEADLINE
from aos_operator.proctor.sandbox import enter


def run_script(script: str, folder: Path, workdir: str | None, env: Mapping[str, str]) -> str:
    """Writes the script into `folder`, and returns what runs it as the agent's own."""
    path = folder / "agent"
    path.write_bytes((script if script.startswith("#!") else f"#!/bin/sh\n{script}").encode() + b"\n")
    path.chmod(0o755)
    exports = "".join(f"export {name}={quote(value)}\n" for name, value in env.items())
    # The bundle goes last, so that it hides none of the task's own programs.
    return f'{enter(workdir)}{exports}export PATH="$PATH:{BUNDLE_FOLDER}/bin"\nexec {path}'


def write_prompt(folder: Path, briefing: str, instruction: str | None, deadline: float) -> dict[str, str]:
    """Returns the variables that name the files and the deadline, which is a Unix time."""
    clock_time = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(deadline))
    when = f"at {clock_time}, {max(0, round(deadline - time.time()))} seconds from now"
    files = {"AOS_PROMPT_FILE": ("prompt.md", briefing.replace(DEADLINE, when, 1) + (instruction or ""))}
    if instruction is not None:
        files["AOS_INSTRUCTION_FILE"] = ("instruction.md", instruction)
    env = {"AOS_DEADLINE": str(int(deadline))}
    for variable, (name, text) in files.items():
        (folder / name).write_bytes(text.encode())
        env[variable] = str(folder / name)
    return env
