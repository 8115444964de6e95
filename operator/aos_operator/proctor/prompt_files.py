"""The files in which an agent finds what it is asked."""

import time
from pathlib import Path

from aos_operator.agents.launch import DEADLINE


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
