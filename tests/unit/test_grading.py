import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.grading.verdict import (
    MAX_REWARD_FILE_BYTES,
    GraderRun,
    RewardError,
    Verdict,
    combine_verdicts,
    read_rewards,
    verdict_from_run,
)
from aos_operator.stream.terms import Grade
from aos_operator.suites.task import Environment, Grader, Step, StepRule, Task


@pytest.mark.parametrize(
    ("name", "content", "reward"),
    [
        ("reward.txt", b"1", 1),
        ("reward.txt", b"\xef\xbb\xbf 0.5\r\n\r\n", 0.5),
        ("reward.txt", "0.25\r\n".encode("utf-16"), 0.25),
        ("reward.txt", b".5", 0.5),
        ("reward.txt", b"5e-1", 0.5),
        ("reward.json", b'{"reward": 0.5, "seconds": 90}', 0.5),
        ("reward.json", b'\xef\xbb\xbf{"accuracy": 1}\r\n', 1),
        ("reward.json", b'{"reward": true}', 1),
    ],
)
def test_rewards_as_graders_write_them(name, content, reward):
    assert read_rewards(name, content)[0] == reward


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("reward.txt", b" \n", "is empty"),
        ("reward.txt", b"nan", "one number"),
        ("reward.txt", b"0,5", "one number such as 0.5, not '0,5'"),
        ("reward.txt", b"0_1", "one number"),
        ("reward.txt", b"1\n0\n", "one number"),
        ("reward.txt", b"85", "not from 0 to 1"),
        ("reward.txt", b"-0.1", "not from 0 to 1"),
        ("reward.txt", b"1" + b" " * MAX_REWARD_FILE_BYTES, "larger than"),
        ("reward.json", b'{"reward": NaN}', "not from 0 to 1"),
        ("reward.json", b'{"reward": 1' + b"0" * 400 + b"}", "not from 0 to 1"),
        ("reward.json", b'{"reward": "1"}', "must be a number"),
        ("reward.json", b'{"a": 1, "b": 0}', "set grading.rewardKey to one of a, b"),
        ("reward.json", b"1", "must be an object"),
        ("reward.json", b"[" * 50_000, "not JSON"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_unreadable_reward_says_why(name, content, words):
    with pytest.raises(RewardError, match=words):
        read_rewards(name, content)


@given(
    st.sampled_from(["reward.txt", "reward.json"]), st.binary() | st.floats().map(lambda it: str(it).encode())
)
def test_any_bytes_give_a_reward_in_range_or_a_printable_error(name, content):
    result = verdict_from_run(Grader(1), GraderRun(0, False, content, (name, content)))
    assert result.message.isprintable()
    assert result.reward is None if result.grade == "GraderError" else 0 <= result.reward <= 1


@pytest.mark.parametrize(
    ("exit_code_counts", "run", "expected"),
    [
        (True, GraderRun(0, False, b"", None), ("Graded", 1)),
        (True, GraderRun(1, False, b"", None), ("Graded", 0)),
        (True, GraderRun(1, False, b"", ("reward.txt", b"0.5")), ("Graded", 0.5)),
        (True, GraderRun(0, False, b"", ("reward.txt", b"")), ("GraderError", None)),
        (True, GraderRun(None, False, b"", None), ("GraderError", None)),
        (False, GraderRun(0, False, b"", None), ("GraderError", None)),
        (False, GraderRun(None, True, b"", ("reward.txt", b"1")), ("GraderError", None)),
    ],
)
def test_verdicts(exit_code_counts, run, expected):
    assert verdict_from_run(Grader(1, exit_code_counts=exit_code_counts), run)[:2] == expected


def test_the_reward_key_picks_among_several():
    content = b'{"accuracy": 0.5, "seconds": 90}'
    assert read_rewards("reward.json", content, "accuracy") == (0.5, {"accuracy": 0.5, "seconds": 90})
    with pytest.raises(RewardError, match=r"set grading\.rewardKey to one of accuracy, seconds"):
        read_rewards("reward.json", content)


@pytest.mark.parametrize(
    ("rule", "rewards", "reward"),
    [
        (StepRule.MEAN, [1, 0.5, 0], 0.5),
        (StepRule.FINAL, [1, 0, 0.25], 0.25),
        (StepRule.MEAN, [0.25], 0.25),  # it missed the first step's minimum
        (StepRule.MEAN, [1, 0.5], 0.5),  # it ran out of time
        (StepRule.FINAL, [1, 1], 0),
        (StepRule.MEAN, [1, None], None),
    ],
)
def test_a_tasks_reward_from_its_steps(rule, rewards, reward):
    steps = tuple(Step("", Grader(1), min_rewards=least) for least in ({"reward": 0.5}, {}, {}))
    verdicts = [Verdict(Grade.GRADER_ERROR if it is None else Grade.GRADED, it, "") for it in rewards]
    assert combine_verdicts(Task("t", Environment(), steps, rule), verdicts, at=0).reward == reward


def wrote(content, name="reward.txt"):
    return GraderRun(0, False, b"", (name, content))


SILENT = GraderRun(1, False, b"", None)


def grade_of_four_steps(runs, rule=StepRule.MEAN, **changes):
    task = Task("t", Environment(), tuple(Step("", Grader(1), name=it) for it in "abcd"), rule)
    *earlier, last = (verdict_from_run(Grader(1), run) for run in runs)
    return combine_verdicts(task, [*earlier, last._replace(**changes)], at=0)


@pytest.mark.parametrize(
    "run", [SILENT, GraderRun(None, True, b"", None), wrote(b""), wrote(b"nan"), wrote(b"{", "reward.json")]
)
def test_a_step_without_a_result_is_left_out_of_the_mean_with_those_after_it(run):
    graded = grade_of_four_steps([wrote(b"1"), wrote(b"0.5"), run])
    assert (graded.grade, graded.reward) == (Grade.GRADED, 0.75)
    assert graded.message.startswith("the steps gave 1, 0.5, and c has no reward: ")
    assert [it.reward for it in graded.steps] == [1, 0.5, None]


@pytest.mark.parametrize(
    ("runs", "rule"),
    [
        ([SILENT], StepRule.MEAN),
        ([wrote(b"1"), SILENT], StepRule.FINAL),
        # Harbor would count these steps.
        ([wrote(b"1"), wrote(b"-1")], StepRule.MEAN),
        ([wrote(b"1"), wrote(b'{"a": 0, "b": 0}', "reward.json")], StepRule.MEAN),
        ([wrote(b"1"), wrote(b"{}", "reward.json")], StepRule.MEAN),
    ],
)
def test_steps_that_leave_the_task_without_a_reward(runs, rule):
    graded = grade_of_four_steps(runs, rule)
    assert (graded.grade, graded.reward, graded.excused) == (Grade.GRADER_ERROR, None, False)


def test_an_excused_step_is_not_left_out_of_the_mean():
    graded = grade_of_four_steps([wrote(b"1"), SILENT], excused=True)
    assert (graded.grade, graded.reward, graded.excused) == (Grade.GRADER_ERROR, None, True)
