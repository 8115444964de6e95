import json

import pytest

from aos_operator.proctor.gateway.conversation import conversation_of


def of(**request):
    return conversation_of(json.dumps(request).encode())


@pytest.mark.parametrize("history", ["messages", "input", "contents"])
def test_a_conversation_is_known_by_its_first_users_message(history):
    system, first, other = (
        {"role": role, "content": text} for role, text in zip(("system", "user", "user"), "sab", strict=True)
    )
    opening = of(**{history: [system, first]})
    assert opening == of(**{history: [system, first, other]}) != of(**{history: [system, other]})


def test_an_empty_list_is_no_tools_and_any_shape_is_tolerated():
    requests = ({}, {"tools": []}, {"messages": [7]}, {"tools": [{"name": "bash"}], "input": "Hi"})
    assert [of(**it).has_tools for it in requests] == [False, False, False, True]
