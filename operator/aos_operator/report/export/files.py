"""What both layouts write with."""

import json
from datetime import UTC, datetime
from pathlib import Path

from aos_operator.stream.record import TrialRecord


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_json(path: Path, document: object) -> None:
    write(path, json.dumps(document, indent=2).encode() + b"\n")


def iso_time(record: TrialRecord, at: float | None) -> str | None:
    if at is None or record.clock_origin is None:
        return None
    return datetime.fromtimestamp(record.clock_origin + at, UTC).isoformat()
