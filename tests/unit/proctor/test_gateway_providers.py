"""The gateway against an endpoint that sends prepared errors and usage."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway import probe, relay
from aos_operator.proctor.gateway.upstream import KeyMasker
from aos_operator.protocol.messages import AgentAllowance, Allowance
from aos_operator.store.exchanges import unpack
from aos_operator.stream.events import Turn
from aos_operator.stream.spend import Limits
from tests.stand_ins.canned_model import HANG, OK, Reply, streamed, whole
from tests.unit.proctor.gateway_pod import KEY, ask, gateway_pod, turn_for
from tests.waiting import until

pytestmark = pytest.mark.anyio

THROTTLED = {"error": {"code": 429, "message": "Busy upstream"}}
EXCEPTION = {"error": {"code": 500, "type": "server_error", "message": "Something threw"}}
LOW_BALANCE = {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}}


@pytest.fixture
async def pod(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "_MIN_INTERVAL_SECONDS", 0.2)
    async with gateway_pod(tmp_path) as pod:
        yield pod


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages"])
@pytest.mark.parametrize("reply", [whole(THROTTLED), streamed(THROTTLED, "[DONE]"), whole(THROTTLED, 429)])
async def test_throttling_is_the_endpoints_and_uses_no_budget(pod, route, reply):
    turn = await turn_for(pod, reply, route)
    assert (turn.endpoint_failed, turn.out_of_credit, turn.is_answered) == (True, False, False)
    assert (turn.spend.turns, turn.spend.charged_tokens, pod.model.probes) == (0, 0, 0)
    assert turn.error.endswith("429: Busy upstream")


async def test_the_requests_error_inside_a_200_is_not_an_answer(pod):
    turn = await turn_for(pod, streamed({"type": "error", "code": "invalid_prompt", "message": "No"}))
    assert (turn.endpoint_failed, turn.is_answered, turn.spend.turns) == (False, False, 0)


@pytest.mark.parametrize("reply", [whole(EXCEPTION, 500), whole(EXCEPTION), streamed(EXCEPTION)])
async def test_a_probe_settles_an_unclear_error(pod, reply):
    assert not (await turn_for(pod, reply)).endpoint_failed
    # The probe that has just passed must not vouch for the endpoint a second time.
    pod.model.probe_reply = whole(THROTTLED)
    assert (await turn_for(pod, reply)).endpoint_failed


@pytest.mark.parametrize(("probe_reply", "is_true"), [(whole(LOW_BALANCE, 400), True), (OK, False)])
async def test_words_about_credit_count_only_if_the_probe_gets_them_too(pod, probe_reply, is_true):
    pod.model.probe_reply = probe_reply
    turn = await turn_for(pod, whole(LOW_BALANCE, 400), "messages")
    assert (turn.out_of_credit, turn.endpoint_failed) == (is_true, is_true)
    assert turn.error == "HTTP 400: Your credit balance is too low."


@pytest.mark.parametrize("ending", [(), (HANG,)], ids=["closed", "left open"])
async def test_a_failed_stream_is_read_to_its_end_though_the_agent_hangs_up(
    pod, monkeypatch, skip_time, results_of, ending
):
    monkeypatch.setattr(relay, "MAX_DRAIN_SECONDS", 100)
    read = results_of(KeyMasker, "feed")
    failed = {"type": "response.failed", "response": {"error": None}}
    reason = {"type": "error", "error": {"code": "insufficient_quota", "message": "Pay first"}}
    pod.model.reply = streamed(failed, reason, *ending)
    async with pod.http.post(f"{pod.url}/responses", json={"model": "m"}) as answer:
        failure = asyncio.create_task(answer.content.readuntil(b"response.failed"))
        await until(lambda: failure.done() or b"Pay first" in b"".join(read))
        if ending:
            skip_time(100)
        await failure
        answer.close()
    (turn,) = await pod.journal.until(Turn)
    assert (turn.error, turn.out_of_credit) == ("insufficient_quota: Pay first", True)


async def test_an_answer_that_the_agent_cuts_short_uses_a_turn(pod):
    pod.model.reply = streamed({"choices": [{"delta": {"content": "all I need"}}]}, HANG)
    async with pod.http.post(f"{pod.url}/chat/completions", json={"model": "m"}) as answer:
        await answer.content.readuntil(b"need")
    assert (await pod.journal.until(Turn))[0].spend.turns == 1


@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        (whole(LOW_BALANCE, 400), "OutOfCredit", "credit balance"),
        (whole({"error": {"code": 402, "message": "Top up"}}), "OutOfCredit", "Top up"),
        (whole(THROTTLED), "ModelError", "Busy upstream"),
        (whole({"error": {"code": 400, "message": "No such model"}}), "ModelRefused", "No such model"),
        (Reply(200, "text/html", [b"<html>"]), "ModelRefused", "a web page"),
    ],
)
async def test_the_probe_at_start_names_the_cause(pod, monkeypatch, reply, cause, words):
    monkeypatch.setattr(probe, "_STARTUP_RETRY_SECONDS", 0)
    pod.model.probe_reply = reply
    with pytest.raises(InterruptedTrialError, match=words) as raised:
        await pod.probe.require_healthy()
    assert raised.value.cause == cause


async def test_many_unclear_errors_share_a_probe(pod):
    pod.model.reply, pod.model.probe_reply = whole(EXCEPTION, 500), OK
    await asyncio.gather(*(ask(pod) for _ in range(12)))
    assert 1 <= pod.model.probes < 12


async def test_usage_of_zero_does_not_evade_a_token_budget(pod):
    usage = {"prompt_tokens": 0, "completion_tokens": 0}
    pod.model.reply = whole({"choices": [{"message": {"content": "yes"}}], "usage": usage})
    pod.assignment.apply(Allowance(AgentAllowance(limits=Limits(tokens=1500))))
    assert [(await ask(pod, user="x" * 4000))[0] for _ in range(3)] == [200, 200, 402]


async def test_a_key_split_across_chunks_reaches_neither_the_agent_nor_the_journal(pod):
    (content,) = streamed({"error": {"code": 429, "message": f"Key {KEY} is busy"}}).chunks
    cut = content.index(KEY.encode()) + 9
    pod.model.reply = Reply(200, "text/event-stream", [content[:cut], content[cut:], b": sk-the"])
    _, received = await ask(pod)
    ((turn, packed),) = pod.journal.entries
    assert received == content.replace(KEY.encode(), b"*" * len(KEY)) + b": sk-the"
    assert turn.error == f"429: Key {'*' * len(KEY)} is busy"
    assert next(unpack({1: packed}))[1].response == received


@given(st.lists(st.text("ab ", max_size=6).map(str.encode), max_size=8))
def test_the_masker_holds_back_only_the_start_of_a_key(chunks):
    key, sent, passed = b"abaab", b"", b""
    masker = KeyMasker(key)
    for chunk in chunks:
        sent += chunk
        passed += masker.feed(chunk, is_last=False)
        assert key.startswith(sent[len(passed) :])
    assert passed + masker.feed(b"", is_last=True) == sent.replace(key, b"*****")
