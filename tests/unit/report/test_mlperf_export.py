"""Runs are exported, and then read and turned into requests as a replay does it."""

import json
from typing import NamedTuple

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator import sdk
from aos_operator.stream.events import Turn
from aos_operator.suites.mlperf import reader
from aos_operator.suites.mlperf.conversation import Conversation
from aos_operator.suites.mlperf.requests import request_bodies, system_prompt
from aos_operator.trajectory.threads import Threads
from tests.fuzz import targets
from tests.runs import ROOT
from tests.stand_ins.agent_traffic import APIS, ARGUMENTS, PNG_URL, add_traffic, errand, run_with_traffic
from tests.stand_ins.replayed_run import conversations, replay_design, stored_replay
from tests.stand_ins.talking_run import KEY, talking_run

SYSTEM = {"role": "system", "content": "Be brief."}


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*ids, arguments=ARGUMENTS):
    function = {"name": "bash", "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": it, "type": "function", "function": function} for it in ids],
    }


def result(call, text="ok"):
    return {"role": "tool", "content": text, "tool_call_id": call}


def chat(*messages, reply=None, turn=None, **fields):
    answer = {"choices": [{"message": says("Done.") if reply is None else reply}]}
    return {"messages": [SYSTEM, *messages], **fields}, answer, turn or {}


def conversations_in(path):
    suite, contents = reader.read_trajectories(path)
    stored = (contents.open(it.recording.file.digest).read() for it in suite.tasks)
    return [msgspec.json.decode(it, type=Conversation) for it in stored]


class Exported(NamedTuple):
    conversations: list[Conversation]
    left_out: dict[str, int]
    notes: dict[str, int]

    @property
    def requests(self):
        return [list(map(json.loads, request_bodies(it, it.system, "m", {}))) for it in self.conversations]

    @property
    def histories(self):
        """By conversation, the messages of each request after its system prompt."""
        return [[it["messages"][1:] for it in requests] for requests in self.requests]

    def noted(self, words):
        return sum(count for note, count in self.notes.items() if words in note)


@pytest.fixture
def export(tmp_path):
    def export(*traffic, **spec):
        run = run_with_traffic(tmp_path / "run", traffic, **spec)
        done = sdk.export(run, to=tmp_path / "out", format="mlperf")
        found = conversations_in(done.folder / "isolated.jsonl")
        written = sum(len(it.turns) for it in found)
        assert done.traffic.files[0].requests == written
        assert written + sum(done.traffic.left_out.values()) == len(traffic)
        return Exported(found, done.traffic.left_out, done.traffic.notes)

    return export


@pytest.mark.parametrize("api", APIS)
def test_every_api_is_replayed_as_the_same_chat_completions(export, api):
    exported = export(*errand(api))
    usual = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
    expected = [request | usual for request, _ in errand("chat")]
    for it in expected:
        it["max_completion_tokens"] = it.pop("max_tokens")
    assert exported.requests == [expected]
    first, second = exported.conversations[0].turns
    assert (first.delay, second.delay, second.answer) == (0, 9, says("Done."))
    assert list(exported.notes.values()) == [exported.noted("images are content parts")] == [1]


def test_a_history_that_the_provider_kept_is_written_out(export):
    (first, asked), (second, done) = errand("responses")
    follows = second | {"input": second["input"][-1:], "previous_response_id": "resp_1"}
    exported = export(
        (first, asked, {"route": "responses"}),
        (follows, done),
        (follows | {"previous_response_id": "other"}, done),
    )
    assert exported.histories[0][1] == errand("chat")[1][0]["messages"][1:]
    assert exported.left_out == {"they follow a response whose history is not known": 1}


def test_a_retry_counts_once_and_neither_its_back_off_nor_our_queue_is_a_delay(export):
    second = (user("Go."), calls("1"), result("1"))
    exported = export(
        chat(user("Go."), turn={"status": 500}),
        chat(user("Go.")),
        chat(*second, turn={"status": 429, "queued": 2}),
        chat(*second, turn={"status": 200, "error": "the connection broke"}),
        chat(*second),
    )
    assert exported.histories == [[[user("Go.")], list(second)]]
    assert [it.delay for it in exported.conversations[0].turns] == [0, 7]
    assert exported.left_out == {"they failed, and a retry counts once": 3}


def test_a_subagent_and_a_side_call_leave_the_main_conversation_whole(export):
    main = [user("Go."), calls("1"), result("1"), calls("2"), result("2"), says("Done."), user("More.")]
    helper = [user("Look."), calls("s"), result("s")]
    summary = [*main[:5], user("Summarise this.")]
    traffic = [main[:1], helper[:1], main[:3], helper, summary, main[:5], main]
    exported = export(*(chat(*it) for it in traffic))
    assert exported.histories[:2] == [[main[:1], main[:3], main[:5], main], [helper[:1], helper]]
    assert [(it.id, len(it.turns)) for it in exported.conversations] == [("a.1", 4), ("a.2", 2), ("a.3", 1)]
    assert [it.delay for it in exported.conversations[0].turns] == [0, 19, 29, 9]


def test_subagents_that_start_alike_each_keep_their_own_conversation(export):
    one, two = ([user("Look."), calls(it), result(it)] for it in "12")
    exported = export(chat(one[0], reply=one[1]), chat(two[0], reply=two[1]), chat(*one), chat(*two))
    assert exported.histories == [[one[:1], one], [two[:1], two]]


def test_an_edited_history_starts_a_conversation_that_loses_no_text_and_adds_no_request(export):
    thinks = calls("1") | {"reasoning_content": "Hm.", "content": "Looking."}
    before = [user("Go."), thinks, result("1", "a long listing")]
    after = [user("Go."), thinks, result("1", "cleared"), calls("2"), result("2", "b.txt")]
    later = [calls("3"), result("3")]
    exported = export(chat(*before[:1]), chat(*before), chat(*after), chat(*after, *later))
    call = f"bash({ARGUMENTS})"
    parts = [
        "[user]",
        "Go.",
        "[assistant]",
        "Hm.",
        "Looking.",
        call,
        "[tool]",
        "cleared",
        "[assistant]",
        call,
    ]
    opening = user("\n\n".join([*parts, "[tool]", "b.txt"]))
    assert exported.histories == [[before[:1], before], [[opening], [opening, *later]]]
    assert exported.noted("began with a history") == 1


def test_dropping_old_reasoning_or_moving_a_cache_mark_starts_no_conversation(export):
    marked = user([{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}])
    thinks = calls("1") | {"reasoning_content": "Hm."}
    exported = export(
        chat(marked),
        chat(user("Go."), thinks, result("1")),
        chat(user("Go."), calls("1"), result("1"), says("Done."), user("More.")),
    )
    assert exported.histories[0][2] == [user("Go."), thinks, result("1"), says("Done."), user("More.")]
    assert exported.noted("reasoning that the agent later took out") == 1


@pytest.mark.parametrize(
    ("sent", "replayed", "note"),
    [
        ([says("A."), user("B."), SYSTEM], [says("A."), user("B.\n\nBe brief.")], "are joined"),
        (
            [calls("1", "2"), result("1"), result("2"), user("Hurry.")],
            [calls("1", "2"), result("1"), result("2", "ok\n\nHurry.")],
            "at the end of the last result",
        ),
        ([says(None), user("Well?")], [says("(empty)"), user("Well?")], "with no text"),
        ([calls("1"), user("Stop.")], [says(f"bash({ARGUMENTS})"), user("Stop.")], "a call with no result"),
        ([says("A."), result("1")], [says("A."), user("ok")], "a result with no call"),
        (
            [calls("1", arguments="ls"), result("1")],
            [calls("1", arguments='{"input":"ls"}'), result("1")],
            "not a JSON object",
        ),
        (
            [says("A."), user([{"type": "input_audio", "input_audio": {}}])],
            [says("A."), user("[input_audio]")],
            "content of the kind input_audio",
        ),
    ],
)
def test_what_the_format_has_no_row_for_is_kept_beside_it_and_noted(export, sent, replayed, note):
    exported = export(chat(user("Go.")), chat(user("Go."), *sent))
    assert exported.histories == [[[user("Go.")], [user("Go."), *replayed]]]
    assert list(exported.notes.values()) == [exported.noted(note)] == [1]


def test_a_last_answer_with_nothing_in_it_leaves_its_request_unanswered(export):
    (conversation,) = export(chat(user("Go."), reply={"reasoning_content": "Hm."})).conversations
    assert [it.answer for it in conversation.turns] == [None]


def test_a_conversation_with_no_system_prompt_gets_one_so_that_it_can_be_salted(export):
    exported = export(({"input": "Go."}, {}))
    assert exported.conversations[0].system == "You are a helpful assistant."
    assert exported.noted("the salts need a system prompt") == 1


def test_geminis_calls_without_ids_are_paired_with_their_results_by_name(export):
    opening = {"parts": [{"text": "Go."}]}
    asks = {"role": "model", "parts": [{"functionCall": {"name": it}} for it in ("read", "list", "read")]}
    names = {"list": "L", "read": "R"}
    told = [
        {"functionResponse": {"name": it, "response": {"output": names[it]}}}
        for it in ("list", "read", "read")
    ]
    exported = export(({"contents": [opening]}, {}), ({"contents": [opening, asks, {"parts": told}]}, {}))
    _, answer, *results = exported.histories[0][1]
    by_id = {it["tool_call_id"]: it["content"] for it in results}
    assert [by_id[it["id"]] for it in answer["tool_calls"]] == ["R", "L", "R"]


def test_namespaced_and_free_form_tools_become_functions_and_the_providers_own_are_named(export):
    inner = {"type": "function", "name": "next", "parameters": {"type": "object"}}
    tools = [{"type": "namespace", "name": "pool", "tools": [inner]}, {"type": "custom", "name": "patch"}]
    call = {"type": "function_call", "call_id": "1", "namespace": "pool", "name": "next", "arguments": ""}
    history = [user("Go."), call, {"type": "function_call_output", "call_id": "1", "output": "ok"}]
    sent = [
        ({"input": it, "tools": [*tools, {"type": "web_search"}]}, {"output": [call]})
        for it in (history[:1], history)
    ]
    exported = export(*sent)
    (conversation,) = exported.conversations
    assert [it["function"]["name"] for it in conversation.fields["tools"]] == ["pool__next", "patch"]
    functions = [it.answer["tool_calls"][0]["function"] for it in conversation.turns]
    assert functions == [{"name": "pool__next", "arguments": "{}"}] * 2
    assert (exported.noted("the tool web_search"), exported.noted("free-form")) == (2, 2)


def test_each_request_keeps_its_own_tools_and_any_cap_that_a_smaller_context_can_hold(export):
    one, two = ([{"type": "function", "function": {"name": it, "parameters": {"a": 1}}}] for it in "ab")
    history = [user("Go."), says("A."), user("B."), says("C."), user("D.")]
    exported = export(
        chat(*history[:1], tools=one, max_tokens=100),
        chat(*history[:3], tools=two, max_tokens=131072),
        chat(*history, tools=one, max_tokens=100),
    )
    sent = [(it["tools"], it["max_completion_tokens"]) for it in exported.requests[0]]
    assert (sent, exported.noted("a token cap over")) == ([(one, 100), (two, 8192), (one, 100)], 1)


def test_requests_that_cannot_be_replayed_are_counted_by_the_reason(export, monkeypatch):
    monkeypatch.setattr(reader, "MAX_REQUEST_BYTES", 2**20)
    history = [user("Go."), *[says("A."), user("x" * 400_000)] * 4]
    exported = export(
        *(chat(*history[:end]) for end in range(1, 10, 2)),
        (None, {}),
        chat(user("Go."), turn={"route": "responses/compact"}),
        chat(),
    )
    assert exported.histories == [[history[:1], history[:3], history[:5]]]
    reasons = ["a request may have 1 MiB", "did not store", "compact a history", "no message"]
    assert [count for it in reasons for why, count in exported.left_out.items() if it in why] == [2, 1, 1, 1]


@pytest.mark.parametrize(
    "body",
    [
        b'{"messages": [{"content": "Go."}, {"content": "More.", "n": 1e999}]}',
        b'{"input": "Go.", "tools": [{"name": "a", "parameters": %s1%s}]}' % (b'{"a":' * 700, b"}" * 700),
    ],
    ids=["number", "depth"],
)
def test_a_request_that_can_be_read_only_in_part_is_left_out_whole(body):
    threads = Threads()
    threads.add(Turn(at=1, route="messages", sent=0, latency=1, status=200), (body, b"{}"))
    assert (threads.threads(), threads.left_out) == ([], {"their JSON cannot be read": 1})


def test_an_unfinished_trials_requests_are_counted_as_left_out(tmp_path):
    run = run_with_traffic(tmp_path / "run", [chat(user("Go."))], ids="ab")
    journal = next(run.glob("trials/*/0/journal.jsonl"))
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.warns(sdk.AosWarning, match="The run is"):
        done = sdk.export(run, to=tmp_path / "out", format="mlperf")
    assert (done, done.traffic.left_out) == ((tmp_path / "out", 1), {"their trial has not finished": 1})


def test_half_a_surrogate_pair_does_not_spoil_a_request(export):
    assert export(chat(user("cut \ud83d"))).histories == [[[user("cut \ufffd")]]]


def test_the_export_of_a_replay_has_none_of_its_salts(tmp_path):
    salted = system_prompt(Conversation("a", (), "Be brief."), 2, salted=True, trial_salt="f00d")
    run = stored_replay(tmp_path / "run", replay_design(conversations(a=1), slots=[1]))
    add_traffic(run, [({"messages": [SYSTEM | {"content": salted}, user("Go.")]}, {})])
    sdk.export(run, to=tmp_path / "out", format="mlperf")
    assert [it.system for it in conversations_in(tmp_path / "out/stream-fixed-1.jsonl")] == ["Be brief."]


def test_ids_are_unique_ascii_and_like_no_repeat_or_workflow(tmp_path):
    ids = ["é", "è", "a", "a.1", "a__repeat_2", "sim_1", " x" * 100, " x" * 99 + " y"]
    run = run_with_traffic(tmp_path / "run", [chat(user("Go."), reply=calls("1"))], ids=ids)
    (file,) = sdk.export(run, to=tmp_path / "out", format="mlperf").traffic.files
    assert len({it.id for it in conversations_in(tmp_path / "out" / file.path)}) == file.scored_turns == 8


def test_each_setting_has_a_file_and_the_files_of_several_runs_can_be_joined(aosctl, tmp_path):
    runs = [
        talking_run(tmp_path / "one", "one", ids="ab"),
        talking_run(tmp_path / "two", "two", ids="ab", is_managed=True),
    ]
    out = tmp_path / "out"
    summary = json.loads(aosctl("export", *runs, "--format", "mlperf", "--to", out, "-o", "json").stdout)
    files = {it["path"]: it for it in summary["files"]}
    assert set(files) == {str(it.relative_to(out)) for it in out.rglob("*.*")}
    assert {"one/isolated.jsonl", "one/stream-sequential.jsonl", "two/isolated.jsonl"} <= set(files)
    # Two attempts at two tasks, which under a manager are one conversation.
    counts = [
        (files[it]["conversations"], files[it]["requests"])
        for it in ("one/isolated.jsonl", "two/stream-sequential.jsonl")
    ]
    assert counts == [(4, 12), (2, 12)]
    assert conversations_in(out / "two/stream-sequential.jsonl")[0].id.startswith("w-manager.")
    joined = b"".join((out / it).read_bytes() for it in files)
    (tmp_path / "all.jsonl").write_bytes(joined)
    assert len(conversations_in(tmp_path / "all.jsonl")) == sum(it["conversations"] for it in files.values())
    assert b"KEY=" in joined
    assert KEY.encode() not in joined


@pytest.mark.parametrize("limit", [("MAX_CONVERSATIONS", 2), ("MAX_FILE_BYTES", 400)])
def test_a_setting_goes_on_in_another_file_at_the_readers_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(reader, *limit)
    run = run_with_traffic(tmp_path / "run", [chat(user("Go."))], ids="abc")
    sdk.export(run, to=tmp_path / "out", format="mlperf")
    counts = {it.name: len(conversations_in(it)) for it in (tmp_path / "out").iterdir()}
    assert counts == {"isolated.jsonl": 2, "isolated.2.jsonl": 1}


def test_the_summary_says_what_was_written_left_out_and_changed(aosctl, tmp_path):
    traffic = [
        chat(user("A."), turn={"status": 429}),
        chat(user("A."), user([{"image_url": {"url": PNG_URL}}])),
    ]
    run = run_with_traffic(tmp_path / "run", traffic, model={"scripted": {}})
    text = aosctl("export", run, "--format", "mlperf", "--to", tmp_path / "out").stdout
    for line in (
        "isolated.jsonl: 1 conversation(s), 1 request(s)",
        "1  they failed",
        "1  adjacent user or system messages are joined",
        "1  the answers are the scripted model's",
        "no accuracy score",
    ):
        assert line in text


def test_a_run_with_nothing_to_replay_is_refused_with_the_reason(tmp_path):
    """The requests that 0.1.0 stored are read, but its stand-in for an agent put no messages in them."""
    with pytest.raises(sdk.InvalidInputError, match="12 are left out because they hold no message"):
        sdk.export(ROOT / "tests/release/0.1.0/fetched", to=tmp_path, format="mlperf")
    assert not list(tmp_path.iterdir())


TEXTS = st.sampled_from(["", "a", "b", None, [], [{"type": "image_url", "image_url": {"url": PNG_URL}}]])
IDS = st.sampled_from(["", "1", "2"])
MESSAGES = st.one_of(
    st.just(SYSTEM),
    st.builds(user, TEXTS),
    st.builds(says, TEXTS),
    st.builds(calls, IDS, arguments=st.sampled_from(["", "[", ARGUMENTS])),
    st.builds(result, IDS, TEXTS),
)


@given(st.lists(st.tuples(st.integers(0, 3), st.lists(MESSAGES, max_size=3), MESSAGES), max_size=8))
def test_any_order_of_messages_gives_a_file_that_the_reader_accepts(changes):
    history, lines = [], []
    for dropped, added, reply in changes:
        history = history[: len(history) - dropped // 2] + added
        lines += map(json.dumps, chat(*history, reply=reply)[:2])
    targets.traffic("\n".join(lines).encode())
