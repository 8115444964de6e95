"""Exports runs' traffic as MLPerf's trajectories, with one file for each setting.

Each setting repeats the same tasks, so one file is one copy of the workload. Ids are unique in the whole
export, so its files can be joined.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from aos_operator.api.agent import AgentKind
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.scripted import is_scripted
from aos_operator.report.document import ISOLATED
from aos_operator.report.loading import replay_journals
from aos_operator.store.archive import RunArchive
from aos_operator.store.exchange_reader import ExchangeReader
from aos_operator.stream.events import Opened, Turn
from aos_operator.suites.mlperf import reader
from aos_operator.suites.mlperf.requests import without_salts
from aos_operator.suites.mlperf.rows import MAX_ID_CHARS, RuleError
from aos_operator.trajectory.mlperf import RequestRows, thread_rows
from aos_operator.trajectory.threads import Request, Threads

_NOT_IN_ID = re.compile(r"[^!-~]+")
_MAX_NAME_CHARS = MAX_ID_CHARS - 10  # leaves room for a number
_SCRIPTED = "the answers are the scripted model's, and say nothing of any real one"


class TrajectoryFile(Struct, rename="camel"):
    path: str  # within the export's folder
    conversations: int = 0
    requests: int = 0
    scored_turns: int = 0  # those for which MLPerf's accuracy check has something to compare


class Traffic(Struct, frozen=True, rename="camel"):
    """What an export in MLPerf's format holds. The numbers in `left_out` and `notes` count requests."""

    files: list[TrajectoryFile]
    left_out: dict[str, int]  # by the reason
    notes: dict[str, int]  # by how a replay differs from the real traffic


@dataclass
class _Output:
    file: TrajectoryFile
    part: int
    size: int = 0


def export_mlperf(archives: Sequence[RunArchive], folder: Path) -> tuple[int, Traffic]:
    """Return the number of trials of which something was written, and what that was."""
    exporter, trials = _Exporter(folder), 0
    for archive in archives:
        prefix = f"{archive.keys.name}/" if len(archives) > 1 else ""
        for _, (record, turns, _) in replay_journals(archive.journal_files()):
            if record.has_finished:
                trials += exporter.add_trial(archive, record.header, turns, prefix)
            elif turns:
                exporter.left_out["their trial has not finished"] += len(turns)
    if not trials:
        reasons = [f"{count:,} are left out because {why}" for why, count in exporter.left_out.items()]
        message = "; ".join(reasons) or "only a run whose agent uses spec.model has any"
        raise InvalidInputError([Problem("", f"there are no requests to export: {message}")])
    files = sorted(exporter.files, key=lambda it: it.path)
    return trials, Traffic(files, dict(exporter.left_out.most_common()), dict(exporter.notes.most_common()))


class _Exporter:
    def __init__(self, folder: Path) -> None:
        self.files: list[TrajectoryFile] = []
        self.left_out: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self._folder = folder
        self._outputs: dict[str, _Output] = {}  # by setting, the latest
        self._names: Counter[str] = Counter()

    def add_trial(self, archive: RunArchive, header: Opened, turns: Sequence[Turn], prefix: str) -> bool:
        setting = prefix + (f"stream-{header.policy.name}" if header.policy else ISOLATED)
        written = 0
        for name, thread in self._threads(archive, header, turns):
            requests = list(thread_rows(thread))
            if header.agent == AgentKind.REPLAY:
                opening = requests[0].rows[0]
                opening["system"] = without_salts(opening["system"])
            written += self._add_conversation(setting, self._new_id(name), requests)
        if written and is_scripted(archive.stored.resource["spec"]):
            self.notes[_SCRIPTED] += written
        return written > 0

    def _threads(
        self, archive: RunArchive, header: Opened, turns: Sequence[Turn]
    ) -> Iterator[tuple[str, list[Request]]]:
        """Only one task's traffic is in memory at a time."""
        by_task = defaultdict(list)
        for turn in turns:
            by_task[turn.task].append(turn)
        for task, own in by_task.items():
            threads = Threads()
            for turn, exchange in ExchangeReader(archive, header).read(own):
                threads.add(turn, exchange)
            self.left_out += threads.left_out
            yield from ((task or f"{header.workload}-manager", it) for it in threads.threads())

    def _new_id(self, name: str) -> str:
        """The number at its end also keeps it from looking like a repeat, or a workflow conversation."""
        name = _NOT_IN_ID.sub("-", name)[:_MAX_NAME_CHARS]
        self._names[name] += 1
        return f"{name}.{self._names[name]}"

    def _add_conversation(self, setting: str, name: str, requests: list[RequestRows]) -> int:
        """Write as many of the requests as the reader accepts, and return their number."""
        while requests:
            rows = enumerate((row for it in requests for row in it.rows), start=1)
            content = msgspec.json.Encoder().encode_lines(
                {"conversation_id": name, "turn": number, **row} for number, row in rows
            )
            try:
                (task,) = reader.parse_trajectories(io.BytesIO(content))[0].tasks
            except RuleError as error:
                owners = [index for index, it in enumerate(requests) for _ in it.rows]
                kept = owners[error.line - 1]
                self.left_out[f"a replay would refuse them ({error.rule})"] += len(requests) - kept
                requests = requests[:kept]
                continue
            assert task.recording is not None
            file = self._append(setting, content)
            file.conversations += 1
            file.requests += task.recording.requests
            file.scored_turns += task.recording.scored_turns
            self.notes.update(note for it in requests for note in sorted(it.notes))
            break
        return len(requests)

    def _append(self, setting: str, content: bytes) -> TrajectoryFile:
        """A setting goes on in another file when one is as large as the reader allows."""
        output = self._outputs.get(setting)
        if (
            output is None
            or output.size + len(content) > reader.MAX_FILE_BYTES
            or output.file.conversations == reader.MAX_CONVERSATIONS
        ):
            part = output.part + 1 if output else 1
            self.files.append(TrajectoryFile(f"{setting}{f'.{part}' if output else ''}{reader.SUFFIX}"))
            output = self._outputs[setting] = _Output(self.files[-1], part)
        path = self._folder / output.file.path
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            output.size += file.write(content)
        return output.file
