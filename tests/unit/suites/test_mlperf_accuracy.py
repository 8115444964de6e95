from collections import Counter

import pytest

from aos_operator.suites.mlperf.accuracy import (
    Answer,
    Call,
    count_scored_turns,
    intent_of,
    programs_in,
    score,
)
from aos_operator.suites.mlperf.conversation import Conversation, RecordedTurn
from tests.trajectories import bash


def recorded(*commands, codes=()):
    return RecordedTurn((), answer=bash(*commands), intent_codes=codes)


def runs(*commands):
    return Answer(calls=tuple(Call("bash", {"command": it}) for it in commands))


@pytest.mark.parametrize(
    ("script", "programs"),
    [
        ("ls || cat a | wc && rm a; git add\nmake", "ls cat wc rm git make"),
        ("ls & cat a", "ls"),
        ("""grep 'a | cat' "b \\" ; rm" `ls; wc`""", "grep"),
        ("grep 'never closed; ls", "grep ls"),
        ("A=1 _b=x env time nice sudo exec command pytest", "pytest"),
        ("sudo -u me ls; 1A=2 ls; A=1", ""),
        ("timeout 5 python a.py", "timeout"),
        ("/usr/bin/Python3.11 a; python3.11.2; python3.1.1.1; python311", "python python"),
        (
            "python2; py; pip3; less; more; egrep; fgrep; rg; ag",
            "python python pip cat cat grep grep grep grep",
        ),
        ("gawk; locate; . a; wget; apt-get", "awk find source curl apt"),
        ("sphinx-build; sphinx-quickstart; sphinx", "sphinx sphinx"),
        ("cd a && echo b && npm test", ""),
    ],
)
def test_a_script_counts_the_known_program_that_starts_each_command(script, programs):
    assert programs_in([script]) == Counter(programs.split())


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (runs("cat b | grep c", "egrep d"), 1),
        (runs("grep a"), 1 / 3),
        (runs("grep a; grep b; grep c; ls"), 2 / 5),
        (runs("ls"), 0),
        (Answer("I would run grep."), 0),
    ],
)
def test_a_coding_turn_scores_the_overlap_of_its_programs_with_repeats(answer, expected):
    assert score("a", recorded("grep a | grep b", "cat c"), answer) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (Call("bash", '{"command": "ls"}'), 1),
        (Call("bash", '{"command": "", "cmd": "ls"}'), 1),
        (Call("bash", '{"command": "ls \\ud83d", "timeout": NaN}'), 1),
        (Call("Bash", '{"command": "ls"}'), 0),
        (Call("bash", '{"command": ["ls"]}'), 0),
        (Call("bash", '{"command": "ls'), 0),
        (Call("bash", '"ls"'), 0),
        (Call("bash", "[" * 100_000), 0),
    ],
    ids=range(8),
)
def test_only_a_whole_call_of_bash_counts(call, expected):
    assert score("a", recorded("ls"), Answer(calls=(call,))) == expected


@pytest.mark.parametrize(
    ("reasoning", "text", "code"),
    [
        ("Intent: i001, or intent: I002", "intent: I003", "I001"),
        ("I001", "intent:I002 I003", "I002"),
        ("I001 or I002", "I003", "I002"),
        ("", "I001 or I002.", "I002"),
        ("i001 I0011 AI001", "", None),
    ],
)
def test_an_intent_is_the_first_one_stated_or_else_the_last_one_mentioned(reasoning, text, code):
    assert intent_of(Answer(text, reasoning)) == code


def test_only_the_id_makes_a_conversation_a_workflow():
    turn, answer = recorded("ls", codes=("i001", "I002")), Answer("intent: I001")
    assert [score(it, turn, answer) for it in ("sim_7", "sim_7a", "sim_")] == [1, 0, 0]
    assert score("sim_7", turn, runs("ls")._replace(text="I003")) == 0


def test_a_turn_with_nothing_to_compare_is_left_out():
    turns = (recorded("ls"), recorded("cat a"), recorded("cd a", codes=("I001",)), RecordedTurn(()))
    assert [score("a", it, runs("ls")) for it in turns] == [1, 0, None, None]
    assert [count_scored_turns(Conversation(it, turns)) for it in ("a", "sim_1")] == [2, 1]
