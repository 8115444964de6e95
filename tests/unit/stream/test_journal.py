import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.stream.text import MAX_MESSAGE_CHARS, one_line
from tests.unit.journals import opened, record_of, released, started

TASK = "line\nbreak \u2028 é"
EVENTS = [
    opened(),
    *released(TASK),
    e.Sampled(at=0.5, pod="p", seq=1, cpu_seconds=0.25, memory_bytes=7),
    e.Graded(at=2, task=TASK, grade=Grade.GRADER_ERROR, reward=None),
]


def test_a_journal_cut_at_any_byte_gives_its_whole_lines():
    data = journal.encode(EVENTS)
    for cut in range(len(data) + 1):
        assert journal.decode(data[:cut]) == EVENTS[: data[:cut].count(b"\n")]


def test_a_newer_format_is_rejected_by_name():
    with pytest.raises(journal.JournalError, match="format 2"):
        journal.decode(b'{"event":"Opened","format":2,"everything":"else has changed"}\n')


@given(st.binary(min_size=1))
def test_damage_is_an_error_that_names_its_line(damage):
    assume(damage.strip())  # an empty line is passed over
    with pytest.raises(journal.JournalError, match="line 2"):
        journal.decode(journal.encode(EVENTS[:1]) + damage + b"\n")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (e.Started(at=1, task="other"), "before line 6: task 'other' has no Scheduled"),
        (e.Finished(at=-1), r"line 6 .*\$.at"),
        (e.Finished(at=1e18), r"line 6 .*\$.at"),
        (e.Graded(at=1, task=TASK, grade=Grade.GRADED, reward=5), r"line 6 .*\$.reward"),
    ],
)
def test_an_entry_that_no_trial_could_have_written_is_rejected(entry, words):
    with pytest.raises(journal.JournalError, match=words):
        journal.decode(journal.encode([*EVENTS, entry]))


@given(st.text())
def test_any_text_becomes_one_printable_line(text):
    line = one_line(text * 50)
    assert line.isprintable()
    assert len(line) <= MAX_MESSAGE_CHARS


def test_a_task_goes_through_its_phases():
    record = record_of(e.Scheduled(at=0, task="a", due=1))
    phases = [record.tasks["a"].phase]
    for event in [
        e.Released(at=1, task="a"),
        *started("a", 2),
        e.Ended(at=3, task="a", outcome=Outcome.GAVE_UP, message="exited 1"),
        e.Graded(at=4, task="a", grade=Grade.GRADED, reward=0.5, message="half"),
    ]:
        record.apply(event)
        phases.append(record.tasks["a"].phase)
        assert +record.phases == {phases[-1]: 1}
    assert phases == ["Pending", "Queued", "Queued", "Running", "Grading", "Finished"]
    assert (record.tasks["a"].reward, record.tasks["a"].message) == (0.5, "exited 1; half")


def test_a_lost_trial_keeps_no_reward():
    record = record_of(
        *released("a"),
        *started("a"),
        e.Graded(at=1, task="a", grade=Grade.GRADED, reward=1),
        e.Aborted(at=2, reason="PodDeleted", message="gone", final=True),
    )
    assert (record.tasks["a"].outcome, record.tasks["a"].reward) == (Outcome.INFRASTRUCTURE_ERROR, None)
