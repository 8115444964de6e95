"""The shell text that starts an agent on a task."""

from pathlib import Path
from shlex import quote

from aos_operator.link.messages import Offer
from aos_operator.proctor.sandbox import enter


def prepare_agent(offer: Offer, folder: Path, deadline: float) -> str:
    """Writes the instruction and the agent's own script into `folder`, and returns what runs them."""
    instruction, agent = folder / "instruction.md", folder / "agent"
    instruction.write_bytes(offer.instruction.encode())
    script = offer.launch.script
    agent.write_bytes((script if script.startswith("#!") else f"#!/bin/sh\n{script}").encode() + b"\n")
    agent.chmod(0o755)
    env = offer.env | {
        "AOS_TASK_ID": offer.task,
        "AOS_INSTRUCTION_FILE": str(instruction),
        "AOS_DEADLINE": str(int(deadline)),
    }
    exports = "".join(f"export {name}={quote(value)}\n" for name, value in env.items())
    return f"{enter(offer.workdir)}{exports}exec {agent}"
