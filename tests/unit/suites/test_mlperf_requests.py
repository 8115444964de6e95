import json

import pytest

from aos_operator.suites.mlperf.conversation import Conversation, RecordedTurn
from aos_operator.suites.mlperf.requests import request_bodies, session_id, system_prompt, without_salts

DJANGO = Conversation("django__django-16899", (), "Fix it.")


@pytest.mark.parametrize(
    ("pass_number", "salted", "trial_salt", "expected"),
    [
        (1, True, "", "[salt: 4461]\n\nFix it.\n\n[salt: edc0]"),
        (2, True, "", "[salt: ba75]\n\nFix it.\n\n[salt: edc0]"),
        (2, False, "", "Fix it."),
        (1, True, "9f", "[trial: 9f]\n\n[salt: 4461]\n\nFix it.\n\n[salt: edc0]"),
        (1, False, "9f", "[trial: 9f]\n\nFix it."),
    ],
)
def test_the_salts_are_mlperfs_after_the_trials_own(pass_number, salted, trial_salt, expected):
    assert system_prompt(DJANGO, pass_number, salted=salted, trial_salt=trial_salt) == expected
    assert without_salts(expected) == "Fix it."


@pytest.mark.parametrize(("trial_salt", "expected"), [("", ""), ("9f", "[trial: 9f]")])
def test_a_trial_is_salted_even_where_there_is_no_system_prompt(trial_salt, expected):
    assert system_prompt(Conversation("a", ()), 1, salted=False, trial_salt=trial_salt) == expected


def test_only_later_passes_are_renamed():
    assert [session_id("a", it) for it in (1, 2, 10)] == ["a", "a__repeat_2", "a__repeat_10"]


@pytest.mark.parametrize("system", ["", "Fix it."])
def test_a_request_holds_every_earlier_message_and_answer_but_not_its_own_answer(system):
    ask, call, one, two, more, done = ({"content": it} for it in ("ask", "call", "1", "2", "more", "done"))
    turns = (RecordedTurn((ask,), answer=call), RecordedTurn((one, two)), RecordedTurn((more,), answer=done))
    bodies = request_bodies(Conversation("a", turns), system, "m", {})
    history = [ask, call, one, two, more]
    opening = [{"role": "system", "content": system}] if system else []
    assert [json.loads(it)["messages"] for it in bodies] == [opening + history[:end] for end in (1, 4, 5)]


def test_a_rows_fields_win_over_its_conversations_and_those_over_the_runs():
    turns = (RecordedTurn((), fields={"max_completion_tokens": 1, "seed": 1}), RecordedTurn(()))
    conversation = Conversation("a", turns, fields={"max_completion_tokens": 2})
    bodies = request_bodies(conversation, "", "m", {"max_completion_tokens": 3, "seed": 3})
    usual = {"model": "m", "messages": [], "stream": True, "stream_options": {"include_usage": True}}
    assert list(map(json.loads, bodies)) == [
        usual | {"max_completion_tokens": 1, "seed": 1},
        usual | {"max_completion_tokens": 2, "seed": 3},
    ]
