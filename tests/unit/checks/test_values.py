import hashlib
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.grading.checks.context import MAX_TEXT_BYTES
from aos_operator.grading.checks.engine import combine_results
from aos_operator.grading.scorecard import ProbeRun
from aos_operator.stream.events import CheckResult

TEXT = "café\nzwei"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT + "\n\n",
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        unicodedata.normalize("NFD", TEXT),
    ],
)
def test_text_is_the_same_however_it_was_saved(run_check, saved):
    assert run_check("exact", saved, expected=TEXT).score == 1
    assert run_check("exact", TEXT, reference=saved).score == 1


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("café\nZwei", "has 'Zwei' on line 2, not 'zwei'"),
        ("café", "ends before line 2"),
        (TEXT + "\ndrei", "surplus line 3"),
        (None, "out is missing"),
        (TEXT.encode("latin-1"), "not UTF-8 on line 1"),
        pytest.param("x" * (MAX_TEXT_BYTES + 1), "larger than 4 MiB", id="huge"),
    ],
)
def test_other_text_scores_0_and_says_where(run_check, output, words):
    result = run_check("exact", output, expected=TEXT)
    assert result.score == 0
    assert words in result.message


def test_case_counts_unless_told_otherwise(run_check):
    assert run_check("exact", TEXT.upper(), expected=TEXT, ignoreCase=True).score == 1


def test_a_bad_reference_is_never_the_agents_fault(run_check):
    assert run_check("exact", None, reference=b"\xff").score is None
    assert run_check("json", "1", reference="{").score is None


def test_a_hash_is_of_the_bytes(run_check):
    digest = hashlib.sha256(b"a\n").hexdigest().upper()
    assert [run_check("hash", it, sha256=digest).score for it in ("a\n", "a\r\n", None)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected", "tolerance", "score"),
    [
        ("1.1", 1, {"absolute": 0.1}, 1),  # not so in binary
        ("1.1000001", 1, {"absolute": 0.1}, 0),
        ("-99", -100, {"relative": 0.01}, 1),
        ("-98.9", -100, {"relative": 0.01}, 0),
        ("0.001", 0, {"relative": 0.5, "absolute": 0.001}, 1),
        ("\ufeff 2e-3\r\n", 0.002, None, 1),
        ("\u22121,5", -1.5, None, 1),
        ("1,234.5", 1234.5, None, 1),
        ("1.234", 1.234, None, 1),
        ("9e9999", 1, {"relative": 1}, 0),
    ],
)
def test_numbers(run_check, text, expected, tolerance, score):
    assert run_check("number", text, expected=expected, tolerance=tolerance).score == score


@pytest.mark.parametrize("text", ["NaN", "inf", "", "1 2", "1\n1", "about 1", "1_0", "."])
def test_what_is_not_a_number_is_within_no_tolerance(run_check, text):
    result = run_check("number", text, expected=1, tolerance={"absolute": 1e300})
    assert (result.score, "not one finite number" in result.message) == (0, True)


def test_a_comma_that_reads_two_ways_is_named(run_check):
    assert "could be 1234 or 1.234" in run_check("number", "1,234", expected=1234).message


@pytest.mark.parametrize(
    ("output", "spec", "words"),
    [
        ('{"b": [1.0, true], "a": "é"}', {}, None),
        ('{"a": "é", "b": [1.05, true]}', {"tolerance": {"absolute": 0.1}}, None),
        ('{"a": "é", "b": [1, true], "c": 0}', {"allowExtraKeys": True}, None),
        ('{"a": "e\\u0301", "b": [1, true]}', {}, None),
        ('{"b": [1]}', {"pointer": "/b/0"}, None),
        ('{"a": "é", "b": [1, true], "c": 0}', {}, "surplus key 'c'"),
        ('{"a": "é", "b": [1, 1]}', {}, "at /b/1, has 1, not true"),
        ('{"a": "é", "b": ["1", true]}', {}, "at /b/0, has '1', not 1"),
        ('{"a": "é", "b": [1]}', {}, "has 1 items, not 2"),
        ('{"a": "é", "b": [NaN, true]}', {"tolerance": {"absolute": 9}}, "holds NaN"),
        ('{"a": "é", "b": [1e999999999, true]}', {"tolerance": {"absolute": 9}}, "at /b/0"),
        ('{"a": "x", "a": "é", "b": [1, true]}', {}, "twice"),
        ('{"b": []}', {"pointer": "/b/0"}, "nothing at /b/0"),
        ('{"a": "\\ud800", "b": [1, true]}', {}, "at /a"),
        pytest.param("[" * 100_000, {}, "nested too deeply", id="deep"),
    ],
)
def test_json(run_check, output, spec, words):
    result = run_check("json", output, reference='{"a": "é", "b": [1, true]}', **spec)
    assert result.score == (words is None)
    assert (words or "expected value") in result.message


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (ProbeRun(0, False, "up\r\n"), "what was expected"),
        (ProbeRun(0, False, "down"), "has 'down' on line 1"),
        (ProbeRun(3, False, "up"), "exited 3, not 0"),
        (ProbeRun(0, True, "up"), "stopped after 30s"),
    ],
)
def test_probes(run_check, run, words):
    result = run_check("probe", None, probe=run, command="status", expected="up")
    assert (result.score, words in result.message) == (words == "what was expected", True)


def result(score, weight=1.0, gate=False):
    return CheckResult("c", "exact", score, weight, "why", gate)


def test_weights_gates_and_errors():
    assert combine_results([result(1, 3), result(0.5), result(1, 0, gate=True)]).reward == 0.875
    assert combine_results([result(1, 3), result(0.99, 0, gate=True)]).reward == 0
    assert combine_results([result(1, 3), result(None)]).reward is None
    assert combine_results([result(1, 0, gate=True)]).reward == 1


@given(
    st.lists(
        st.builds(result, st.sampled_from([0, 0.3, 1]), st.floats(1e-300, 1e6), st.booleans()), min_size=1
    )
)
def test_the_reward_is_1_only_when_every_check_passes(results):
    reward = combine_results(results).reward
    assert 0 <= reward <= 1
    assert (reward == 1) == all(it.score == 1 for it in results)
