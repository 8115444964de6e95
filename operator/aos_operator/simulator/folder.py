"""Writes a simulated run in the layout of `aosctl fetch`, so that reports can read it."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from aos_operator import __version__
from aos_operator.api import resources
from aos_operator.api.model import API_VERSION
from aos_operator.api.status import Phase, Progress, Result, RunStatus
from aos_operator.scoring.summary import TrialSummary
from aos_operator.simulator.run import SimulatedTrial, Simulation
from aos_operator.store.archive import JOURNAL_FILE, RUN_FILE, SUITE_FILE
from aos_operator.store.errors import ArchiveError
from aos_operator.store.redaction import redact_run, redact_suite
from aos_operator.store.runs import RUN_FORMAT, StoredRun
from aos_operator.stream import journal
from aos_operator.stream.design import Design
from aos_operator.stream.hooks import POLICY_OUTPUT

_MARKER_FILE = "SIMULATED.txt"
_POLICY_LOG = f"{POLICY_OUTPUT}.log"


def clear(folder: Path) -> None:
    """Prepares a folder by removing an earlier simulation's files, and nothing else."""
    if not (folder / _MARKER_FILE).is_file() and folder.exists() and any(folder.iterdir()):
        raise ArchiveError(f"{folder} is not empty and holds no simulation; choose another folder with --to")
    for point in [marker.parent for marker in folder.glob(f"*/{_MARKER_FILE}")]:
        _remove_run(point)
        (point / _MARKER_FILE).unlink()
        _remove_if_empty(point)
    _remove_run(folder)
    _write_marker(folder)


def _remove_run(folder: Path) -> None:
    for file in (
        *folder.glob(f"trials/simulated-*/0/{JOURNAL_FILE}"),
        *folder.glob(f"trials/simulated-*/0/{_POLICY_LOG}"),
        folder / RUN_FILE,
        folder / SUITE_FILE,
    ):
        file.unlink(missing_ok=True)
    _remove_if_empty(*folder.glob("trials/*/0"), *folder.glob("trials/*"), folder / "trials")


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def write_journal(folder: Path, trial: SimulatedTrial) -> None:
    try_folder = folder / "trials" / trial.name / "0"
    try_folder.mkdir(parents=True, exist_ok=True)
    (try_folder / JOURNAL_FILE).write_bytes(journal.encode(journal.number_last_line(trial.events, 1)))
    if trial.printed:
        (try_folder / _POLICY_LOG).write_bytes(trial.printed)


def write_run(
    folder: Path,
    simulation: Simulation,
    design: Design,
    results: list[Result],
    trials: Sequence[TrialSummary],
) -> None:
    now, tasks = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), sum(len(it.tasks) for it in trials)
    status = RunStatus(
        phase=Phase.SUCCEEDED,
        message="simulated",
        start_time=now,
        completion_time=now,
        suite_digest=simulation.suite_digest,
        machine=simulation.plan.resolved_machine_spec,
        progress=Progress(
            trials=len(trials),
            trials_running=0,
            trials_finished=len(trials),
            trials_lost=0,
            tasks=tasks,
            tasks_finished=tasks,
        ),
        results=results,
    )
    metadata = {"name": simulation.name, "namespace": "simulated", "uid": str(uuid.uuid4())}
    resource = {
        "apiVersion": API_VERSION,
        "kind": resources.RUN.kind,
        "metadata": metadata | {"creationTimestamp": now},
        "spec": simulation.plan.spec.to_json(),
        "status": status.to_json(),
    }
    _write_marker(folder)
    (folder / SUITE_FILE).write_bytes(redact_suite(msgspec.json.encode(simulation.plan.suite)))
    stored = StoredRun(RUN_FORMAT, __version__, simulation.suite_digest, resource, design)
    (folder / RUN_FILE).write_bytes(msgspec.json.encode(redact_run(stored)))


def _write_marker(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER_FILE).write_text(
        "`aosctl simulate` wrote the run here, and will replace it. Nothing was run.\n"
    )
