"""Saves and loads a run's record, its metric totals and its trials' journals."""

from typing import Any

import msgspec
from msgspec.structs import replace

from aos_operator.api.run import DESCRIPTIVE_FIELDS
from aos_operator.store.errors import CorruptDataError
from aos_operator.store.images import ImagePin
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys, decode_stored
from aos_operator.stream import journal
from aos_operator.stream.design import Design
from aos_operator.stream.events import Event
from aos_operator.stream.proof import PreflightRecord
from aos_operator.suites.task import ImageConfig

TOTALS_FORMAT = 1


class TotalsRow(msgspec.Struct, frozen=True, array_like=True):
    """One metric value of a finished run, stored so that a restart need not replay its journals."""

    policy: str
    tier: str
    total: str
    part: str
    amount: float


class _StoredTotals(msgspec.Struct, frozen=True):
    format: int
    rows: list[TotalsRow]


async def save_totals(store: Store, keys: RunKeys, rows: list[TotalsRow]) -> None:
    await store.put(keys.totals, msgspec.json.encode(_StoredTotals(TOTALS_FORMAT, rows)))


async def load_totals(store: Store, keys: RunKeys) -> list[TotalsRow]:
    """Returns no rows for a run that never had a trial."""
    if (content := await store.get(keys.totals)) is None:
        return []
    return decode_stored(content, _StoredTotals, TOTALS_FORMAT, keys.totals).rows


RUN_FORMAT = 1


class StoredRun(msgspec.Struct, frozen=True, rename="camel"):
    """The content of run.json: all that scoring needs besides the journals."""

    format: int
    operator_version: str
    suite_digest: str
    resource: dict[str, Any]  # the BenchmarkRun; with its status once it has ended
    design: Design
    suite_commit: str | None = None
    isolated_from_uid: str = ""  # of the run that spec.isolated.from named when this one started
    image_configs: dict[str, ImageConfig | None] = {}  # as RunPlan has them
    preflight: PreflightRecord | None = None  # None if the run has none
    images: dict[str, ImagePin] = {}  # by the name that a task or the agent uses
    # In a redacted copy: the digest of each variable in `env`, by "agent" or "grading" and then by name.
    variables: dict[str, dict[str, str]] = {}

    @property
    def awaits_preflight(self) -> bool:
        return self.preflight is not None and not self.preflight.has_passed

    @property
    def left_out(self) -> frozenset[str]:
        return self.preflight.left_out_ids if self.preflight else frozenset()


async def save_run(store: Store, keys: RunKeys, run: StoredRun) -> None:
    await store.put(keys.run, msgspec.json.encode(run))


async def load_run(store: Store, keys: RunKeys) -> StoredRun | None:
    content = await store.get(keys.run)
    return None if content is None else decode_run(content)


async def save_description(store: Store, keys: RunKeys, spec: dict[str, Any]) -> None:
    """Copies the display name and the notes into a stored run, where they outlive its object."""
    if run := await load_run(store, keys):
        kept = {name: it for name, it in run.resource["spec"].items() if name not in DESCRIPTIVE_FIELDS}
        edited = kept | {name: spec[name] for name in DESCRIPTIVE_FIELDS if name in spec}
        if edited != run.resource["spec"]:
            await save_run(store, keys, replace(run, resource=run.resource | {"spec": edited}))


def decode_run(content: bytes) -> StoredRun:
    return decode_stored(content, StoredRun, RUN_FORMAT, "a stored run")


async def count_tries(store: Store, keys: RunKeys, trial: str) -> int:
    tries = 0
    while await store.has(keys.journal(trial, tries)):
        tries += 1
    return tries


async def load_latest_try(store: Store, keys: RunKeys, trial: str) -> tuple[list[Event], int]:
    """Like `load_journal`, for the trial's latest try."""
    tries = await count_tries(store, keys, trial)
    return await load_journal(store, keys.journal(trial, tries - 1)) if tries else ([], 0)


async def load_journal(store: Store, key: str) -> tuple[list[Event], int]:
    """Returns a journal's events, and its size without any torn last line. A missing journal is empty."""
    complete = journal.complete_lines(await store.get(key) or b"")
    try:
        return journal.decode(complete), len(complete)
    except journal.JournalError as error:
        raise CorruptDataError(f"{key} cannot be read: {error}") from error
