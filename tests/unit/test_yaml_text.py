import json
import tracemalloc

import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.yaml_text import parse_documents


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1e-6", 1e-6),
        ("2.5E3", 2500),
        ("2.0", 2),
        ("-.5", -0.5),
        ("0o17", 15),
        ("!!binary aGk=", "hi"),
        ("'1e-6'", "1e-6"),
        ("1234e567", "1234e567"),
        ("12:30", "12:30"),
        ("1:30.5", "1:30.5"),
        ("12", 12),
        ("y", True),
        ("2026-01-31", "2026-01-31"),
    ],
)
def test_a_value_is_read_as_kubectl_reads_it(written, value):
    (document,) = parse_documents(f"it: {written}".encode())
    assert (document.content["it"], type(document.content["it"])) == (value, type(value))


def test_json_keeps_its_values_and_its_lines():
    content = {
        "text": '\U0001f600 "\\ \x7f\u2028',
        "<<": [1, -2.5e-7, None, True, {}],
        "k" * 2000: {"y": "n"},
    }
    (document,) = parse_documents(json.dumps(content, indent="\t").encode())
    assert document.content == content
    assert (document.line_of("text"), document.line_of("<<[2]")) == (2, 6)


def test_an_item_of_a_list_keeps_its_lines():
    first, second = parse_documents(b"kind: List\nitems:\n- kind: A\n- kind: B\n  spec: 1\n")
    assert (first.content, second.line_of("spec")) == ({"kind": "A"}, 5)


@pytest.mark.parametrize("use", ["- *long\n", "- {*long : 1}\n"], ids=["value", "key"])
def test_aliases_of_a_long_text_are_rejected_in_little_memory(use):
    content = f"- &long {'x' * 200_000}\n{use * 5000}".encode()
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match="aliases expand too far"):
            parse_documents(content)
        assert tracemalloc.get_traced_memory()[1] < 48 * 2**20
    finally:
        tracemalloc.stop()


def test_a_tab_is_blamed_only_where_it_indents():
    with pytest.raises(InvalidInputError, match=r"line 2: .*indent with spaces, not tabs"):
        parse_documents(b"a:\n\tb: 1")
    with pytest.raises(InvalidInputError) as error:
        parse_documents(b"a: [1\t}")
    assert "tabs" not in str(error.value)
