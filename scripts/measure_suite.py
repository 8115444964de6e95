"""Writes a built-in suite's profiles: measure_suite.py FETCHED-RUN

Measure them with the reference agent and no pause, `policies: []`, and a machine of one core: Container for
`starter`, and Pod for `desktop`.
"""

import sys
from pathlib import Path

from aos_operator.simulator.profile import BUILTIN_PROFILES
from aos_operator.simulator.recordings import recorded_profiles
from aos_operator.store.archive import FolderArchive


def main(folder: Path) -> None:
    archive = FolderArchive(folder)
    lines = [
        "# The reference solutions, measured alone on one core by scripts/measure_suite.py.",
        "format: 1",
        "tasks:",
    ]
    for task, profiles in sorted(
        recorded_profiles("", archive.journals(), includes_pauses=False).by_task.items()
    ):
        for it in profiles:
            lines += [f"  - id: {task}", f"    reward: {it.reward:g}", f"    setUp: {it.set_up_seconds:.2f}s"]
            lines += [f"    grading: {it.grading_seconds:.2f}s", "    phases:"]
            lines += [
                f"      - {{time: {seconds:.2f}s, cores: {cores:.2f}, memory: {memory >> 20}Mi}}"
                for seconds, cores, memory in it.phases
            ]
    BUILTIN_PROFILES[archive.stored.resource["spec"]["suite"]["builtin"]].write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
