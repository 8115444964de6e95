"""A run that is loaded in steps, or as an outline, gives what loading it at once does."""

import random

import pytest

from aos_operator.report.document import build_report, run_results
from aos_operator.report.following import RunFollower, TryFollower
from aos_operator.report.loading import load_outline, load_run
from aos_operator.store.archive import FolderArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.stream import journal
from tests.stand_ins.talking_run import talking_run


class CountingArchive(FolderArchive):
    bytes_read = 0

    def _chunks(self, path, offset=0):
        for chunk in super()._chunks(path, offset):
            self.bytes_read += len(chunk)
            yield chunk


@pytest.mark.parametrize("seed", range(3))
def test_journals_that_grow_by_any_pieces_are_read_about_once_and_give_the_same_report(tmp_path, seed):
    luck, folder = random.Random(seed), talking_run(tmp_path, attempts=1)
    whole = {path: path.read_bytes() for path in sorted(folder.rglob("journal.jsonl"))}
    archive, follower, written = CountingArchive(folder), RunFollower(), dict.fromkeys(whole, 0)
    for path in whole:
        path.write_bytes(b"")
    while growing := [it for it in whole if written[it] < len(whole[it])]:
        path = luck.choice(growing)
        written[path] += luck.randint(1, 2000)
        path.write_bytes(whole[path][: written[path]])
        loaded = follower.load(archive)
    assert build_report(loaded) == build_report(load_run(FolderArchive(folder)))
    assert archive.bytes_read < 1.5 * sum(map(len, whole.values()))  # A torn line is read again.
    assert follower.load(archive) is loaded


def test_a_later_try_replaces_the_earlier_one(tmp_path):
    folder = talking_run(tmp_path, ids="a", policies=[], attempts=1)
    (path,) = folder.rglob("journal.jsonl")
    content, follower = path.read_bytes(), RunFollower()
    path.write_bytes(content[:2000])
    assert follower.load(FolderArchive(folder)).summaries == []
    (second := path.parent.with_name("1")).mkdir()
    (second / path.name).write_bytes(content.replace(b'"retry":0', b'"retry":1'))
    (trial,) = follower.load(FolderArchive(folder)).trials
    assert (trial.record.header.retry, trial.summary.tasks["a"].credit) == (1, 1)


def test_a_transcript_grows_with_its_journal(tmp_path):
    archive = FolderArchive(talking_run(tmp_path, ids="a", policies=[], attempts=1))
    place, (path,) = archive.latest_tries().popitem(), tmp_path.rglob("journal.jsonl")
    at_once, lines = TryFollower(archive, *place).transcript("a").turns, path.read_bytes().splitlines(True)
    follower, counts = TryFollower(archive, *place), set()
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        counts.add(len(follower.transcript("a").turns))
    assert (counts, follower.transcript("a").turns) == ({0, 1, 2, 3}, at_once)


def test_an_outline_has_the_same_scores(tmp_path):
    archive = FolderArchive(talking_run(tmp_path, attempts=5))
    outline, full = (
        [
            it.model_copy(update={"cpu_while_waiting_percent": None, "idle_core_seconds": None})
            for it in run_results(run)
        ]
        for run in (load_outline(archive), load_run(archive))
    )
    assert (outline, full[0].delta) == (full, -75)


def test_the_outline_of_a_journal_is_the_outlines_of_its_parts(tmp_path):
    content = max(talking_run(tmp_path).rglob("journal.jsonl")).read_bytes()
    lines = content.splitlines(True)
    kept = b"".join(it for it in lines if b'"Sampled"' not in it and b'"Turn"' not in it)
    assert journal.outline(content + b'{"event":"Clo') == b"".join(map(journal.outline, lines)) == kept


def test_an_outline_that_lacks_a_task_gives_the_error_of_the_whole_journal(tmp_path):
    path = max(talking_run(tmp_path).rglob("journal.jsonl"))
    first, _, *rest = path.read_bytes().splitlines(True)
    path.write_bytes(b"".join([first, *rest]))
    with pytest.raises(ArchiveError, match="has no Scheduled event"):
        load_outline(FolderArchive(tmp_path))
