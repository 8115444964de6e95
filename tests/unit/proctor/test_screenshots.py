"""Screenshots pass through the gateway, are stored once, and can be read back, in every API."""

import base64
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.outbound.inline_images import text_of
from aos_operator.proctor.gateway import limits
from aos_operator.store import exchanges
from aos_operator.store.exchanges import Exchange, Packer, Rewriter, unpack
from aos_operator.stream.events import RequestRefused, Turn
from aos_operator.trajectory.messages import parse_request
from tests.stand_ins.screenshot_talk import FORMS, KEEPING, requests, screenshots
from tests.unit.proctor.test_gateway_limits import chunked, serving

IMAGES = screenshots(50, 10_000, 50_000)
IMAGE = base64.b64encode(IMAGES[0]).decode()
MIB = 2**20


def packed(bodies):
    packer = Packer()
    return {number: packer.pack(number, Exchange(it, b"")) for number, it in enumerate(bodies)}


@pytest.mark.parametrize("keeping", KEEPING)
@pytest.mark.parametrize("form", FORMS)
def test_each_screenshot_is_stored_once_and_read_back_in_its_own_turn(form, keeping):
    turns = packed(requests(form, IMAGES, keeping))
    assert sum(map(len, turns.values())) < 1.04 * sum(map(len, IMAGES))
    bodies = [it.request for _, it in unpack(turns)]
    assert bodies == list(requests(form, IMAGES, keeping))
    shown = [
        [it.as_file().content for message in parse_request(body) for it in message.images] for body in bodies
    ]
    assert shown == [[], *([it] for it in IMAGES)]


@pytest.mark.parametrize("keeping", KEEPING)
def test_masking_the_text_between_screenshots_leaves_them_whole_and_stored_once(keeping):
    def masked(body):
        return body.replace(b"Took ", b"*****")

    rewriter = Rewriter(lambda it: Exchange(masked(it.request), it.response))
    turns = {
        turn: rewriter.rewrite(turn, it) for turn, it in packed(requests("messages", IMAGES, keeping)).items()
    }
    assert [it.request for _, it in unpack(turns)] == list(map(masked, requests("messages", IMAGES, keeping)))
    assert sum(map(len, turns.values())) < 1.04 * sum(map(len, IMAGES))


def test_a_screen_that_did_not_change_is_not_stored_again():
    assert sum(map(len, packed(requests("chat", IMAGES[:2] * 20)).values())) < 1.2 * len(b"".join(IMAGES[:2]))


def test_a_long_conversation_is_not_copied_again_on_the_proctors_volume(monkeypatch):
    monkeypatch.setattr(exchanges, "_MAX_PARTS", 10)
    packer, images = Packer(), screenshots(30, 40_000, 50_000)
    for number, body in enumerate(requests("chat", images)):
        packer.pack(number, Exchange(body, b""))
    assert packer.disk_bytes < 1.1 * len(body)


PIECES = [IMAGE, IMAGE[:40], " " * 5000, "x" * 5000, '"', "\\", ",", "}", "data:image/png;base64,"]
STRINGS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@given(st.lists(st.lists(STRINGS, max_size=4), max_size=5), st.sampled_from([None, 5000]))
def test_cutting_images_short_changes_no_other_string_and_no_structure(lists, indent):
    cut = json.loads(text_of(json.dumps(lists, indent=indent).encode()).content)
    for before, after in zip(lists, cut, strict=True):
        for whole, short in zip(before, after, strict=True):
            assert whole == short or IMAGE[:40] in short


@given(st.lists(st.lists(st.sampled_from([*PIECES, f'"{IMAGE}"', f'"{IMAGE}a"']), max_size=8), max_size=4))
def test_any_arrangement_of_images_comes_back_whole(lists):
    bodies = ["".join(it).encode() for it in lists]
    assert [it.request for _, it in unpack(packed(bodies))] == bodies


@pytest.mark.anyio
async def test_requests_may_outgrow_the_limit_on_text_and_stay_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", MIB)
    bodies = list(requests("chat", screenshots(20, 500_000, 500_000)))[-2:]
    async with serving(tmp_path) as pod:
        pod.endpoint.released.set()
        url = pod.agent("a")
        assert await pod.ask(url, chunked(bodies[0])) == 200
        await pod.journal.until(Turn)
        tracemalloc.start()
        try:
            assert await pod.ask(url, chunked(bodies[1])) == 200
            await pod.journal.until(Turn, 2)
            # Only the request before it is read, to find the difference.
            assert tracemalloc.get_traced_memory()[1] < 1.5 * len(bodies[1])
        finally:
            tracemalloc.stop()
    stored = unpack({turn.number: payload for turn, payload in pod.journal.entries})
    assert [it.request for _, it in stored] == bodies


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("rest", "status", "reason"),
    [
        ({"text": "x" * MIB}, 413, "1 MiB besides its images"),
        ({"tools": [{"type": "web_search"}]}, 400, "the tool web_search"),
        ({"model": "another"}, 400, "measures the model"),
    ],
    ids=["text", "tool", "model"],
)
async def test_what_follows_the_images_is_still_checked(tmp_path, monkeypatch, rest, status, reason):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", MIB)
    *_, body = requests("chat", IMAGES)
    async with serving(tmp_path) as pod:
        pod.endpoint.released.set()
        assert await pod.ask(pod.agent("a"), chunked(json.dumps(json.loads(body) | rest).encode())) == status
    assert reason in pod.journal.of_kind(RequestRefused)[0].message


@pytest.mark.anyio
async def test_a_turn_that_adds_too_much_at_once_is_answered_and_shown_as_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(exchanges, "MAX_NEW_BYTES", MIB)
    *_, body = requests("chat", IMAGES)
    async with serving(tmp_path) as pod:
        pod.endpoint.released.set()
        assert await pod.ask(pod.agent("a"), chunked(body)) == 200
    assert [(it.is_answered, it.size) for it in pod.journal.of_kind(Turn)] == [(True, 0)]


@pytest.mark.anyio
async def test_a_turn_without_usage_is_charged_for_its_images_and_not_for_their_bytes(tmp_path):
    *_, body = requests("chat", screenshots(2, 300_000, 300_000))
    async with serving(tmp_path) as pod:
        pod.endpoint.released.set()
        await pod.ask(pod.agent("a"), chunked(body))
    assert 2000 < pod.journal.of_kind(Turn)[0].estimated_tokens < 4000
