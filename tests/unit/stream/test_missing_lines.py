"""A journal that has lost a line is rejected, and the gaps that the operator itself leaves are not."""

import asyncio

import pytest
from msgspec.structs import replace

from aos_operator.store.errors import CorruptDataError
from aos_operator.store.runs import load_journal
from aos_operator.store.volume import VolumeStore
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.terms import CloseReason, Grade, Outcome, Sharing
from tests.runs import ROOT
from tests.unit.journals import opened

RECORDED = sorted((ROOT / "tests/release/0.1.0/fetched/trials").glob("*/0/journal.jsonl"))
POD = "trial-0-0"
# The pod's events 3, 4 and 8 were its own Released, Admitted and Closed.
QUOTA_STREAM = [
    opened(Sharing.QUOTA),
    e.Scheduled(at=0, task="a", due=0),
    e.Scheduled(at=0, task="late", due=500),
    e.SandboxReady(at=0, pod=POD, seq=1, readings="cgroup-v2", node="n"),
    e.Prepared(at=0, pod=POD, seq=2),
    e.ClockStarted(at=0, unix_time=1),
    e.Released(at=0, task="a"),
    e.Admitted(at=0, task="a"),
    e.Started(at=0, pod=POD, seq=5, task="a"),
    e.Turn(at=1, pod=POD, seq=6, task="a", route="messages", sent=0, latency=1),
    e.Ended(at=2, pod=POD, seq=7, task="a", outcome=Outcome.COMPLETED, message=""),
    e.Closed(at=2, reason=CloseReason.ALL_ENDED),
    e.Ended(at=2, task="late", outcome=Outcome.NEVER_STARTED, message=""),
    e.Graded(at=3, pod=POD, seq=9, task="a", grade=Grade.GRADED, reward=1),
    e.Finished(at=3),
]


def without(items, index):
    return items[:index] + items[index + 1 :]


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.parts[-3])
def test_the_loss_of_any_line_of_a_real_journal_is_found(path):
    lines = path.read_bytes().splitlines(keepends=True)
    assert len(journal.decode(b"".join(lines))) == len(lines)
    for index in range(1, len(lines) - 1):
        if b'"Sealed"' not in lines[index]:  # An External stream may have none, and no score depends on it.
            with pytest.raises(journal.JournalError, match="a line is missing"):
                journal.decode(b"".join(without(lines, index)))


def test_the_loss_of_a_line_of_a_quota_stream_is_found():
    assert journal.decode(journal.encode(QUOTA_STREAM)) == QUOTA_STREAM
    for index in range(1, len(QUOTA_STREAM) - 1):
        with pytest.raises(journal.JournalError, match="a line is missing"):
            journal.decode(journal.encode(without(QUOTA_STREAM, index)))


def test_the_operator_names_the_file_and_the_place(tmp_path):
    lines = RECORDED[0].read_bytes().splitlines(keepends=True)
    (tmp_path / "journal.jsonl").write_bytes(b"".join(without(lines, 10)))
    with pytest.raises(CorruptDataError, match=r"journal\.jsonl .* missing between lines 10 and 11"):
        asyncio.run(load_journal(VolumeStore(tmp_path), "journal.jsonl"))


def test_a_copy_made_for_regrading_may_lack_the_old_grading():
    (path,) = (it for it in RECORDED if it.parts[-3].startswith("run-right"))
    header, *events, _ = journal.decode(path.read_bytes())
    events = [it for it in events if not isinstance(it, e.GradingStarted | e.Graded)]
    copy = [replace(header, trial="regrade"), *events]
    assert journal.decode(journal.encode(copy)) == copy
    with pytest.raises(journal.JournalError, match="a line is missing"):
        journal.decode(journal.encode([header, *events]))


def test_the_last_lines_number_reveals_a_lost_line_that_nothing_else_depends_on():
    *rest, last = QUOTA_STREAM
    events = journal.number_last_line([*rest, e.Vacated(at=3, task="a"), last], first_line=1)
    assert journal.decode(journal.encode(events)) == events
    with pytest.raises(journal.JournalError, match="a line is missing before line 15"):
        journal.decode(journal.encode(without(events, len(rest))))
