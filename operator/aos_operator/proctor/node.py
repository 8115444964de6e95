"""The kind of node that this pod is on, for the result card. Reading it here takes no right to see Nodes."""

import os
import re
from contextlib import suppress
from pathlib import Path


def node_type() -> str:
    system, model = os.uname(), None
    with suppress(OSError), Path("/proc/cpuinfo").open() as facts:
        model = re.search(r"^(?:model name|CPU part)\s*:\s*(.+)", facts.read(4096), re.MULTILINE)
    return (
        f"{os.cpu_count()} x {model[1] if model else 'unknown CPU'}, {system.machine}, Linux {system.release}"
    )
