"""What is stored of requests grows with their conversations, and comes back whole."""

import tracemalloc
import zlib
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.store import exchanges
from aos_operator.store.exchanges import Exchange, Packer, unpack

BLOCKS = [Random(seed).randbytes(150) for seed in range(5)] + [b"a", b"b", b"a" * 300]
REQUESTS = st.lists(st.sampled_from(BLOCKS), max_size=12).map(b"".join)


def stored_bytes(requests):
    """Also checks that they come back. The text in these tests is random, so it does not compress."""
    packer, packed, sums = Packer(), {}, []
    for number, request in enumerate(requests):
        packed[number] = packer.pack(number, Exchange(request, b""))
        sums.append(zlib.crc32(request))
    assert [zlib.crc32(it.request) for _, it in unpack(packed)] == sums
    return sum(map(len, packed.values()))


def interleaved(conversations, turns, step, form=b"".join):
    random, talks = Random(1), [[] for _ in range(conversations)]
    for talk in random.sample(talks * turns, conversations * turns):
        talk.append(random.randbytes(step))
        yield form(talk)


@given(st.lists(st.tuples(st.builds(Exchange, REQUESTS, st.binary(max_size=4)), st.sampled_from("xy"))))
def test_stored_bodies_come_back_whole(turns):
    packer = Packer()
    packed = {number: packer.pack(number, *turn) for number, turn in enumerate(turns)}
    assert [it for _, it in unpack(packed)] == [exchange for exchange, _ in turns]


@pytest.mark.parametrize(
    ("conversations", "turns", "step"),
    [(1, 100, 1000), (17, 30, 2000), (300, 5, 2000), (12, 4, 300_000), (1, 4, 5 * 2**20)],
)
def test_storage_grows_with_what_was_said(conversations, turns, step):
    assert stored_bytes(interleaved(conversations, turns, step)) < 1.1 * conversations * turns * step


PROMPT, TOOLS = Random(2).randbytes(10_000), Random(3).randbytes(10_000)
FORMS = {
    "shared prompt and tools": lambda talk: b"".join([PROMPT, *talk, TOOLS]),
    "a moving cache mark": lambda talk: b"".join(
        [PROMPT, *talk[:-2], b"<mark>", *talk[-2:], b"<mark>", TOOLS]
    ),
    "a changing start and end": lambda talk: b"".join([talk[-1][:8], PROMPT, *talk, TOOLS, talk[-1][:8]]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_sub_agents_of_one_task_each_continue_their_own_conversation(form):
    assert stored_bytes(interleaved(20, 30, 2000, form)) < 1.5 * 20 * 30 * 2000


def test_a_window_that_drops_its_oldest_message_is_not_stored_again():
    assert stored_bytes(interleaved(1, 100, 2000, lambda talk: b"".join(talk[-20:]))) < 1.1 * 100 * 2000


def test_a_request_in_many_parts_is_joined_and_stays_a_base(monkeypatch):
    monkeypatch.setattr(exchanges, "_MAX_PARTS", 3)
    assert stored_bytes(interleaved(2, 20, 2000)) < 1.1 * 2 * 20 * 2000


def test_memory_holds_a_few_requests_and_not_every_conversation():
    def requests():
        for turns in (1, 2):
            yield from (bytes([talk]) * turns * 2**19 for talk in range(40))

    tracemalloc.start()
    try:
        stored_bytes(requests())
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def stored(**fields):
    return zlib.compress(msgspec.msgpack.encode({"response": b"ok"} | fields))


def test_format_1_still_unpacks():
    turns = {
        1: stored(format=1, base=None, prefix=0, suffix=0, middle=b"[one]"),
        2: stored(format=1, base=1, prefix=4, suffix=1, middle=b",two"),
    }
    assert list(unpack(turns)) == [(1, (b"[one]", b"ok")), (2, (b"[one,two]", b"ok"))]


def test_a_piece_outside_its_base_is_an_error_and_not_a_shorter_request():
    with pytest.raises(ValueError, match="outside its base"):
        list(unpack({1: stored(format=2, base=None, pieces=[(0, 5)])}))
