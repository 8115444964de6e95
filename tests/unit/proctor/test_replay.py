"""A replay's client, from a run's spec and a file to the requests that a scripted server receives."""

import asyncio
import itertools
from collections import Counter
from itertools import pairwise

import pytest

from aos_operator.planning.assignment import build_offer, build_replay_begin
from aos_operator.planning.manifests import validate_manifest
from aos_operator.proctor.gateway import upstream
from aos_operator.proctor.replay import client
from aos_operator.proctor.replay.own_usage import Times, starved_seconds
from aos_operator.proctor.replay.stream import run_replay
from aos_operator.protocol.messages import KEY_VARIABLE, AgentAllowance, Allowance, Seal
from aos_operator.store.exchanges import unpack
from aos_operator.stream.events import Ended, Graded, Interrupted, PodFinished, Sampled, Turn
from aos_operator.stream.spend import Limits
from aos_operator.suites.mlperf.reader import read_trajectories
from tests import trajectories
from tests.e2e.bench import most_at_once
from tests.stand_ins import replay_server
from tests.trajectories import bash, conversation, echoes, expected_requests
from tests.unit.proctor.pod import Pod
from tests.waiting import settle, until

pytestmark = pytest.mark.anyio

THREE = ("ls", "python a.py", "sed -n 1p a.py | grep x")


@pytest.fixture
async def server():
    stand_in = replay_server.Server()
    async with await asyncio.start_server(stand_in.serve, "127.0.0.1", 0) as listening:
        stand_in.url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1"
        yield stand_in


@pytest.fixture
def replay(server, tmp_path):
    """Runs one try of one trial, and returns its journal."""
    numbers = itertools.count()

    async def run(*conversations, slots=1, trial=0, retry=0, allowance=None, spec=None, **settings):
        (folder := tmp_path / str(next(numbers))).mkdir()
        suite, contents = read_trajectories(trajectories.write(folder / "a.jsonl", *conversations))
        for file in suite.files():
            (folder / file.digest).write_bytes(contents.open(file.digest).read())
        model = {"name": replay_server.MODEL, "url": server.url}
        manifest = trajectories.run(model, [slots], **settings)
        manifest["spec"] |= spec or {}
        plan = validate_manifest(manifest, suite)
        pod, trial = Pod(folder), plan.trials("run")[trial]
        for task in plan.trial_tasks(trial):
            pod.assignment.apply(build_offer(plan, task, trial.attempt, 0))
        for message in (
            Seal(0),
            allowance or Allowance(),
            build_replay_begin(plan, trial, retry, folder.name),
        ):
            pod.assignment.apply(message)
        await run_replay(folder, pod.journal, pod.assignment)
        return pod.journal

    return run


def rewards(journal):
    return {it.task: it.reward for it in journal.of_kind(Graded)}


def endings(journal):
    return {it.task: (it.outcome, it.message) for it in journal.of_kind(Ended)}


async def test_the_server_gets_the_recorded_history_whatever_it_answers_and_nothing_else(server, replay):
    a, b = conversation("a", THREE), conversation("b")
    server.settings |= {"keeps_bodies": True, "answer": bash("rm -r /")}
    journal = await replay(a, b, conversations=3, parameters={"temperature": 0.5})
    assert [(it["session"], it["body"]) for it in server.log] == [
        (session, request)
        for session, rows, number in (("a", a, 1), ("b", b, 1), ("a__repeat_2", a, 2))
        for request, _ in expected_requests(rows, replay_server.MODEL, number, temperature=0.5)
    ]
    assert rewards(journal) == {"a": 0, "b": 0, "a__repeat_2": 0}
    assert isinstance(journal.entries[-1][0], PodFinished)


async def test_each_turn_is_measured_and_stored_and_the_key_is_sent(server, replay, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sk-0123456789abcdef")
    server.settings |= {"keeps_bodies": True, "first": 0.05, "tokens": 7}
    journal = await replay(conversation("a"))
    turns = journal.of_kind(Turn)
    assert [(it.task, it.output_tokens, it.error) for it in turns] == [("a", 7, "")] * 2
    assert all(0.05 <= it.time_to_first_token <= it.latency for it in turns)
    stored = unpack({it.number: payload for it, payload in journal.entries if isinstance(it, Turn)})
    assert [len(it.request) // 4 for _, it in stored] == [it.input_tokens for it in turns]
    assert {it["key"] for it in server.log} == {"Bearer sk-0123456789abcdef"}
    first, *_, last = journal.of_kind(Sampled)
    assert first.cpu_seconds < last.cpu_seconds


@pytest.mark.parametrize(
    ("answer", "expected"), [(None, 1), (bash("python3 b.py"), 1 / 3), (bash("grep y"), 1 / 6)]
)
async def test_a_conversations_reward_is_the_mean_of_its_scored_turns(server, replay, answer, expected):
    rows = conversation("a", (*THREE, "echo nothing to compare"))
    server.settings |= {"answer": answer} if answer else {"answers": echoes([rows])}
    assert rewards(await replay(rows)) == {"a": pytest.approx(expected)}


async def test_the_built_in_scripted_model_answers_as_recorded(replay):
    rows = conversation("a", THREE)
    rows[1] |= bash("ls", "cat a.py")
    workflow = [
        {"role": "user", "content": "Hi", "system": "S"},
        {"role": "assistant", "content": "-", "intent_codes": ["I042"]},
    ]
    workflow = [{"conversation_id": "sim_1", "turn": n, **it} for n, it in enumerate(workflow, start=1)]
    assert rewards(await replay(rows, workflow, spec={"model": {"scripted": {}}})) == {"a": 1, "sim_1": 1}


async def test_slots_are_filled_in_the_files_order_and_a_waiting_conversation_keeps_its_own(server, replay):
    names = [f"c{it}" for it in range(7)]
    await replay(*(conversation(it, THREE, delay=0.05) for it in names), slots=3)
    own = {name: [it for it in server.log if it["session"] == name] for name in names}
    assert most_at_once([(it[0]["began"], it[-1]["ended"]) for it in own.values()]) <= 3
    assert {it["session"] for it in server.log[:3]} == set(names[:3])
    assert all(b["began"] - a["ended"] >= 0.049 for it in own.values() for a, b in pairwise(it))


async def test_a_row_with_an_empty_list_of_tools_sends_none(server, replay):
    rows = conversation("a", THREE)
    rows[2]["tools"] = []
    server.settings["keeps_bodies"] = True
    await replay(rows)
    assert ["tools" in it["body"] for it in server.log] == [True, False, True]


async def test_delays_and_salts_can_be_turned_off(server, replay):
    await replay(conversation("a", delay=3600), toolDelays=False, salt=False)
    assert [it["opening"] for it in server.log] == ["You fix bugs."] * 2


@pytest.mark.parametrize(
    ("fault", "outcome", "cause"),
    [(429, "GaveUp", "429"), (400, "GaveUp", "400"), ("disconnect", "GaveUp", "no answer from")],
)
async def test_a_failed_turn_ends_its_conversation_alone_and_is_not_sent_again(
    server, replay, fault, outcome, cause
):
    a, b = conversation("a", THREE), conversation("b", THREE)
    server.settings |= {"answers": echoes([a, b]), "faults": {"a/4": fault}}
    journal = await replay(a, b)
    assert Counter(it["session"] for it in server.log) == {"a": 2, "b": 3}
    assert rewards(journal) == {"a": pytest.approx(1 / 3), "b": 1}
    found, message = endings(journal)["a"]
    assert found == outcome
    assert message.startswith("request 2 of 3 failed")
    assert cause in message


@pytest.mark.parametrize(("served", "outcome", "connections"), [(1, "Completed", 3), (0, "GaveUp", 1)])
async def test_only_a_kept_connection_that_the_server_had_closed_is_replaced(
    server, replay, monkeypatch, served, outcome, connections
):
    monkeypatch.setattr(upstream, "_STALE_CONNECTION_SECONDS", 60)
    monkeypatch.setattr(client, "_MAX_CLOSING_SECONDS", 60)
    server.settings["requests_per_connection"] = served
    journal = await replay(conversation("a", THREE))
    assert (endings(journal)["a"][0], server.connections) == (outcome, connections)
    assert len(server.log) == 3 * served


TEXT, DONE = 'data: {"choices": [{"delta": {"content": "a"}}]}\n\n', "data: [DONE]\n\n"
STOP = 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'


@pytest.mark.parametrize(
    ("stream", "error"),
    [
        (TEXT + STOP, ""),
        (STOP + DONE, ""),
        (": ping\n\n" + TEXT + DONE, ""),
        (TEXT, "the endpoint closed the stream before its end"),
        (TEXT + 'data: {"error": {"code": 500, "message": "no engine"}}\n\n' + DONE, "500: no engine"),
        (TEXT + 'error: {"code": 500, "message": "no slot"}\n\n' + DONE, "500: no slot"),
        (DONE, "the response held no answer"),
    ],
)
async def test_a_stream_is_an_answer_only_if_it_has_one_and_no_error(server, replay, stream, error):
    server.settings["stream"] = stream
    (turn,) = (await replay(conversation("a", ["ls"]))).of_kind(Turn)
    assert (turn.error, turn.is_answered) == (error, not error)


async def test_streamed_reasoning_is_timed_whether_or_not_the_server_counts_it_apart(server, replay):
    counted = {"completion_tokens_details": {"reasoning_tokens": 8}}
    server.settings |= {"tokens": 11, "gap": 0.01, "usage": counted}
    (turn,) = (await replay(conversation("a", ["ls"]))).of_kind(Turn)
    after_first = turn.latency - turn.time_to_first_token
    assert turn.time_per_output_token == pytest.approx(after_first / 10, abs=0.0001)


async def test_only_turn_timeout_limits_a_silent_server(server, replay, skip_time):
    server.settings["faults"] = {"*": "hang"}
    replaying = asyncio.create_task(replay(conversation("a"), turnTimeout="1h"))
    await until(lambda: server.log)
    await settle()
    skip_time(1800)
    await settle()
    skip_time(1800)
    assert "turnTimeout of 3600s" in endings(await replaying)["a"][1]


async def test_a_turn_that_hangs_fails_at_its_timeout(server, replay):
    server.settings["faults"] = {"*": "hang"}
    journal = await replay(conversation("a"), turnTimeout="1s")
    (turn,) = journal.of_kind(Turn)
    assert not turn.is_answered
    assert endings(journal) == {
        "a": ("TimedOut", f"request 1 of 2 failed, so no more were sent: {turn.error}")
    }
    assert "turnTimeout of 1s" in turn.error


async def test_the_time_limit_ends_a_turn_in_flight_and_the_trial_still_finishes(server, replay, skip_time):
    a = conversation("a", THREE)
    server.settings["faults"] = {"*": "hang"}
    limited = {"workloads": [{"name": "w", "arrivals": {"process": "Burst"}, "timeLimit": "1m"}]}
    replaying = asyncio.create_task(replay(a, conversation("b"), spec=limited))
    await until(lambda: server.log)
    skip_time(60)
    journal = await replaying
    assert {task: it[0] for task, it in endings(journal).items()} == {"a": "TimedOut", "b": "NeverStarted"}
    assert rewards(journal) == {"a": 0}
    assert isinstance(journal.entries[-1][0], PodFinished)


async def test_a_conversations_budget_ends_it_and_the_runs_interrupts_the_trial(server, replay):
    a, b = conversation("a", THREE), conversation("b", THREE)
    server.settings["answers"] = echoes([a, b])
    journal = await replay(a, b, allowance=Allowance(AgentAllowance(limits=Limits(turns=2))))
    assert {it[0] for it in endings(journal).values()} == {"BudgetExhausted"}
    assert rewards(journal) == pytest.approx({"a": 2 / 3, "b": 2 / 3})

    journal = await replay(a, retry=1, allowance=Allowance(is_run_used_up=True))
    assert [it.cause for it in journal.of_kind(Interrupted)] == ["BudgetSpent"]
    assert len(server.log) == 4


async def test_only_a_runs_first_try_has_mlperfs_salts_alone(server, replay):
    rows, with_baseline = conversation("a", ["ls"]), {"isolated": {"enabled": True}}
    for trial, retry in ((0, 0), (0, 1), (1, 0)):
        await replay(rows, trial=trial, retry=retry, spec=with_baseline)
    assert [it["opening"].split("\n\n")[:2] for it in server.log] == [
        ["[salt: 4461]", "You fix bugs."],
        ["[trial: 1]", "[salt: 4461]"],
        ["[trial: 2]", "[salt: 4461]"],
    ]


async def test_a_first_try_that_finds_an_earlier_runs_prompts_in_the_cache_is_given_up(server, replay):
    journals = [await replay(conversation("a"), retry=it) for it in (0, 0, 1)]
    assert [[it.cause for it in journal.of_kind(Interrupted)] for journal in journals] == [
        [],
        ["CacheWarm"],
        [],
    ]
    assert [it.cached_tokens for it in journals[2].of_kind(Turn)] == [0, 0]


@pytest.mark.parametrize(
    ("running", "waiting", "cores", "lost"),
    [(5, 3, 1, 0), (10, 0, 1, 0), (4, 6, 1, 6), (0, 10, 1, 10), (5, 5, 0.5, 0), (2, 8, 0.5, 6), (4, 6, 4, 6)],
)
def test_a_client_is_starved_only_when_it_falls_behind_within_its_own_limit(running, waiting, cores, lost):
    assert starved_seconds(Times(1, 1, 1), Times(11, 1 + running, 1 + waiting), cores) == lost
