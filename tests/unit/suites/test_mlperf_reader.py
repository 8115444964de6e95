import gzip
import json
import os
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from aos_operator import sdk
from aos_operator.api.names import TaskId
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.proctor.gateway import limits
from aos_operator.suites.mlperf import reader
from aos_operator.suites.mlperf.conversation import Conversation
from aos_operator.suites.mlperf.requests import request_bodies, session_id, system_prompt
from aos_operator.suites.mlperf.rows import MAX_ID_CHARS
from aos_operator.suites.suite import compute_suite_digest
from tests import trajectories
from tests.trajectories import BASH, bash, conversation, expected_requests, write

USER = {"role": "user", "content": "Go."}
SAYS = {"role": "assistant", "content": "Done."}
CALLS = {"role": "assistant", **bash("ls")}
RESULT = {"role": "tool", "tool_results": [{"tool_call_id": "call-0", "content": "ok"}]}


def numbered(*rows, name="a"):
    return [{"conversation_id": name, "turn": turn} | row for turn, row in enumerate(rows, start=1)]


def call_with(**changes):
    return {"role": "assistant", "tool_calls": [CALLS["tool_calls"][0] | changes]}


def stored(path):
    suite, contents, _ = sdk.read_suite(path)
    documents = (contents.open(it.recording.file.digest).read() for it in suite.tasks)
    return [msgspec.json.decode(it, type=Conversation) for it in documents]


def requests(path):
    (found,) = stored(path)
    return list(map(json.loads, request_bodies(found, found.system, "m", {})))


def refusal(path):
    with pytest.raises(sdk.InvalidInputError) as caught:
        sdk.read_suite(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value).removeprefix(f"{path}: ")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "trajectories.jsonl"


COMMANDS = st.lists(st.text(st.characters(codec="utf-8"), max_size=8), min_size=1, max_size=4)


@given(st.dictionaries(st.from_regex(r"[!-~]{1,9}", fullmatch=True), COMMANDS, min_size=1, max_size=3))
def test_each_conversation_gives_the_requests_that_the_rules_do(tmp_path_factory, commands):
    given = [conversation(name, it, delay=0.5) for name, it in commands.items()]
    file = write(tmp_path_factory.mktemp("file") / "a.jsonl", *given)
    for rows, found in zip(given, stored(file), strict=True):
        system = system_prompt(found, 3, salted=True, trial_salt="")
        bodies = request_bodies(found, system, "m", {"max_completion_tokens": 8192})
        assert list(map(json.loads, bodies)) == [it for it, _ in expected_requests(rows, "m", 3)]
        assert [it.delay for it in found.turns] == [0] + [0.5] * (len(rows) // 2 - 1)


def test_messages_are_sent_as_recorded(file):
    parts = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    call = {"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}
    asks = {"role": "assistant", "name": "Bo", "reasoning_content": "Hm.", "tool_calls": [call]}
    results = [{"tool_call_id": "1", "content": ""}, {"tool_call_id": "2", "content": parts}]
    opening = {"role": "user", "content": parts, "name": "Al"}
    told = {"role": "tool", "tool_results": results, "content": "unused"}
    sent = requests(write(file, numbered(opening, asks | {"content": None, "other": 1}, told, USER)))
    history = [opening, asks, *({"role": "tool", **it} for it in results), USER]
    assert [it["messages"] for it in sent] == [history[:1], history[:4], history]
    assert [it.answer for it in stored(file)[0].turns] == [asks, None, None]


@pytest.mark.parametrize("cap", ["max_new_tokens", "max_completion_tokens", "max_tokens"])
def test_only_the_first_rows_tools_and_cap_carry_over(file, cap):
    first = USER | {"tools": [BASH], cap: 50.0, "temperature": 0, "model": "other", "n": 2, "stream": False}
    own = {"tools": [BASH, BASH], "tool_choice": "none", "stop": ["x"]}
    sent = requests(write(file, numbered(first, SAYS, USER | own | {cap: 7}, SAYS, USER)))
    usual = {"model": "m", "tools": [BASH], "max_completion_tokens": 50, "stream": True}
    fields = [{name: it[name] for name in it.keys() - {"messages", "stream_options"}} for it in sent]
    assert fields == [usual | {"temperature": 0}, usual | own | {"max_completion_tokens": 7}, usual]
    assert type(sent[0]["max_completion_tokens"]) is int


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ([USER | {"model": "other"}], "`model` is ignored"),
        ([USER | {"n": 2}], "`n` is ignored"),
        ([USER | {"system": "A."}, SAYS, USER | {"system": "B."}], "the first is used"),
        ([USER, SAYS | {"delay_seconds": 3}], "assistant rows are ignored"),
    ],
)
def test_what_is_not_sent_is_noted(file, rows, note):
    noted, plain = sdk.read_suite(write(file, numbered(*rows), conversation("b"))).suite.tasks
    assert ([note in it for it in noted.notes], plain.notes) == ([True], ())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"turn": 1, **USER}], "line 1: has no conversation_id"),
        ([{"conversation_id": "a", "messages": []}], "write a row for each of its `messages`"),
        (numbered(USER, name=""), "line 1: conversation_id '' must be printable ASCII"),
        (numbered(USER, name="é"), "line 1: conversation_id 'é' must be printable ASCII"),
        (numbered(USER, name="a\r\nHost: b"), "must be printable ASCII"),
        (numbered(USER, name="a "), "no space at either end"),
        (numbered(USER, name="a" * 188), "line 1: conversation_id has 188 characters, and may have 187"),
        (
            numbered(USER, name="a__repeat_2") + numbered(USER),
            "line 1: 'a__repeat_2' is the name of the conv",
        ),
        (
            numbered(USER) + numbered(USER, name="b") + numbered(USER),
            "line 3: conversation 'a' began on line 1",
        ),
        (numbered(USER | {"turn": 0}), "line 1: turn is 0 where 1 is due"),
        (numbered(USER, SAYS | {"turn": 3}), "line 2: turn is 3 where 2 is due"),
        (numbered(USER, SAYS | {"turn": 1}), "line 2: turn is 1 where 2 is due"),
        (numbered(USER | {"turn": "1"}), "line 1: turn: expected a number, got `str`"),
        (numbered({"role": "system", "content": "A."}), "give the prompt as `system`"),
        (numbered(SAYS), "line 1: role is assistant, but a conversation must start with role user"),
        (
            numbered(USER, USER),
            "line 2: role is user, but the user row on line 1 must be followed by role ass",
        ),
        (numbered(USER, CALLS, USER), "line 3: role is user, but the assistant row on line 2 has tool_calls"),
        (numbered(USER, SAYS, RESULT), "line 3: role is tool, but the assistant row on line 2 has no tool_c"),
        (numbered(USER, SAYS, SAYS), "line 3: role is assistant"),
        (numbered(USER, CALLS, RESULT, RESULT), "line 4: role is tool, but the tool row on line 3 must be"),
        (numbered(USER | {"content": ""}), "line 1: a user row must have content"),
        (numbered(USER | {"content": 7}), "line 1: content: expected `str | array`, got `int`"),
        (numbered(USER | {"system": ["A."]}), "line 1: system: expected `str`"),
        (numbered(USER | bash("ls")), "line 1: only an assistant row may have tool_calls"),
        (numbered(RESULT | USER), "line 1: only a tool row may have tool_results"),
        (
            numbered(USER, {"role": "assistant", "reasoning_content": "Hm."}),
            "line 2: an assistant row must have",
        ),
        (numbered(USER, SAYS | {"tool_calls": []}), "line 2: tool_calls must not be an empty list"),
        (numbered(USER, call_with(id="")), "line 2: tool_calls[0].id: expected text that is not empty"),
        (numbered(USER, call_with(type="custom")), "line 2: tool_calls[0].type: must be 'function'"),
        (numbered(USER, call_with(function={"name": "f"})), "function: needs the field `arguments`"),
        (numbered(USER, call_with(function={"name": "f", "arguments": []})), "function.arguments: expected"),
        (numbered(USER, CALLS, RESULT | {"tool_results": []}), "line 3: a tool row must have tool_results"),
        (
            numbered(USER, CALLS, RESULT | {"tool_results": [{"content": ""}]}),
            "needs the field `tool_call_id`",
        ),
        (numbered(USER | {"delay_seconds": -1}), "line 1: delay_seconds must be from 0 to 86,400, not -1"),
        (numbered(USER | {"delay_seconds": 1e6}), "line 1: delay_seconds must be from 0 to 86,400"),
        (numbered(USER | {"delay_seconds": 10**400}), "line 1: delay_seconds"),
        (numbered(USER | {"delay_seconds": float("nan")}), "line 1: holds NaN"),
        (numbered(USER | {"delay_seconds": float("-inf")}), "line 1: holds -Infinity"),
        (numbered(USER | {"max_new_tokens": 0}), "line 1: max_new_tokens: expected a number >= 1"),
        (numbered(USER | {"max_tokens": 1.5}), "line 1: max_tokens: expected a whole number"),
        (numbered(USER | {"temperature": "hot"}), "line 1: temperature: expected a number"),
        (numbered(USER, SAYS | {"content": "😀 \ud83d"}), r"line 2: holds \ud83d, half of a surrogate pair"),
        (numbered(USER, SAYS | {"content": "\ude00."}), r"line 2: holds \ude00, half of a surrogate pair"),
        (numbered(USER | {"tools": [{"a": json.loads("[" * 200 + "]" * 200)}]}), "nested more than 100 deep"),
    ],
)
def test_a_broken_rule_is_refused_with_its_line(file, rows, message):
    assert message in refusal(write(file, rows))


ROW = json.dumps(numbered(USER)[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no conversations"),
        (b'\n{"_type": "dataset_metadata"}\n', "holds no conversations"),
        (f"[{ROW}]".encode(), "is a JSON array"),
        (f"[\n  {ROW}\n]".encode(), "is a JSON array"),
        (json.dumps(json.loads(ROW), indent=2).encode(), "line 1: is not valid JSON: it ends early"),
        (b"conversation_id,turn,role\n", "line 1: is not valid JSON"),
        (f"{ROW}\n\n7\n".encode(), "line 3: must be one JSON object"),
        (f"{ROW}\n{ROW[:30]}".encode(), "line 2: is not valid JSON: it ends early"),
        (f"{ROW}\r{ROW}\r".encode(), "only CR between them"),
        (ROW.encode("utf-16"), "is in UTF-16"),
        (ROW.encode("utf-16-le"), "is in UTF-16"),
        (ROW.replace("Go", "é").encode("latin-1"), "line 1: is not UTF-8"),
        (gzip.compress(ROW.encode()), "is compressed"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"a":' * 100_000, "line 1: is nested"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_file_of_another_kind_is_refused_by_name(file, content, message):
    file.write_bytes(content)
    assert message in refusal(file)


def test_a_path_that_is_no_trajectory_file_is_refused_with_what_to_give(file, tmp_path):
    assert "No such file" in refusal(file)
    os.mkfifo(file)
    assert "is a pipe" in refusal(file)
    assert "to replay trajectories.jsonl, give that file" in refusal(tmp_path)
    assert "ending in .jsonl" in refusal(write(tmp_path / "a.json", conversation("a")))


def test_how_a_file_was_saved_does_not_change_its_digest(file, tmp_path):
    rows = conversation("7") + conversation("b")
    digest = compute_suite_digest(sdk.read_suite(write(file, rows)).suite)
    # A data frame writes every column on every row, and after a row of metadata its integers as 1.0.
    framed = [
        dict.fromkeys({key for it in rows for key in it}) | it | {"turn": 1.0 * it["turn"]} for it in rows
    ]
    framed[:4] = [it | {"conversation_id": 7} for it in reversed(framed[:4])]
    lines = [json.dumps(it, ensure_ascii=False) for it in [{"_type": "dataset_metadata"}, *framed]]
    (other := tmp_path / "SAVED.JSONL").write_bytes("\r\n \r\n".join(lines).encode("utf-8-sig"))
    assert compute_suite_digest(sdk.read_suite(other).suite) == digest


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_FILE_BYTES", 1000, "is larger than"),
        ("MAX_CONVERSATIONS", 1, "line 3: a file may have 1 conversations"),
        ("MAX_CONVERSATION_ROWS", 3, "line 6: a conversation may have 3 rows"),
        ("MAX_CONVERSATION_BYTES", 2000, "line 6: a conversation may have"),
        ("MAX_REQUEST_BYTES", 1000, "line 4: is longer than"),
        ("MAX_REQUEST_BYTES", 2000, "line 7: with its history, a request may have"),
        ("MAX_REQUEST_COMMAS", 1000, "line 5: with its history, a request may have 1,000 commas"),
    ],
)
def test_each_limit_is_enforced_at_its_line(file, monkeypatch, limit, value, message):
    long = SAYS | {"content": "," * 1000}
    write(file, numbered(USER, SAYS), numbered(USER, long, USER, long, USER, name="b"))
    monkeypatch.setattr(reader, limit, value)
    assert message in refusal(file)


def test_what_is_accepted_fits_the_gateway_and_a_tasks_id(file):
    assert reader.MAX_REQUEST_BYTES < limits.MAX_TEXT_BYTES
    assert reader.MAX_REQUEST_COMMAS < limits.MAX_COMMAS
    names = ["a" * MAX_ID_CHARS, "a", "a__repeat_1", "a__repeat_02", "b__repeat_2"]
    tasks = sdk.read_suite(write(file, *map(conversation, names))).suite.tasks
    assert [it.id for it in tasks] == names
    TypeAdapter(TaskId).validate_python(session_id(names[0], MAX_WORKLOAD_TASKS))


def test_a_file_is_held_in_memory_only_once(file):
    write(file, *(numbered(USER | {"content": f"{it}" * 50_000}, name=f"c{it}") for it in range(10, 60)))
    tracemalloc.start()
    try:
        sdk.read_suite(file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.8 * file.stat().st_size


def test_a_check_says_what_a_run_needs(aosctl, file):
    write(file, conversation("a"), conversation("b", system=""))
    tasks = json.loads(aosctl("suite", "check", file, "-o", "json").stdout)["tasks"]
    replay = "agent.kind: replay"
    assert [it["needs"] for it in tasks] == [[replay], [replay, "agent.replay.salt: false"]]


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("validate RUN --suite FILE", 0, ""),
        ("plan RUN --suite FILE", 0, ""),
        ("suite build FILE", 0, "a recorded conversation needs no image"),
        ("suite check FILE --run", 2, "no solutions or graders to prove"),
        ("grade FILE --outputs .", 2, "no files to grade"),
        ("simulate RUN --suite FILE", 2, "the simulator has no model server"),
    ],
)
def test_other_commands_work_or_say_why_not(aosctl, file, tmp_path, command, code, words):
    (run := tmp_path / "run.yaml").write_text(json.dumps(trajectories.run({"scripted": {}})))
    paths = {"RUN": run, "FILE": write(file, conversation("a"))}
    done = aosctl(*(paths.get(it, it) for it in command.split()))
    assert (done.exit_code, words in done.output) == (code, True), done.output
