"""Streams that are delivered as messages to the stand-in agent, behind a real supervisor."""

import asyncio

import pytest

from aos_operator.proctor.run import message_stream
from aos_operator.stream import events as e
from aos_operator.stream.policies import Delivery, PolicyKind, PolicySettings
from tests.unit.sandbox.acp_trial import AcpTrial
from tests.unit.sandbox.running import until_file

pytestmark = pytest.mark.anyio
MESSAGES = PolicySettings("agent-messages", PolicyKind.AGENT, delivery=Delivery.MESSAGES)
OFFERS_STEERING = "HELLO['_meta'] = STEERING\n"
DONE = ("Completed", "")


@pytest.fixture
def trial(tmp_path, sandbox):
    return AcpTrial(tmp_path, sandbox)


def deliveries(trial):
    return [(it.task, it.session, it.steered) for it in trial.journal.of_kind(e.Delivered)]


async def test_a_task_waits_for_the_turn_before_it_and_comes_to_the_same_session(trial):
    trial.add("a", "pass")
    trial.add("b", "say([len(history), seen['session/new']['mcpServers'], *(it[:8] for it in history)])")
    assert await trial.run(MESSAGES, briefing="Briefing\n") == {"a": DONE, "b": DONE}
    assert deliveries(trial) == [("a", 1, False), ("b", 1, False)]
    assert "[task] b\n[agent] [2, [], 'Briefing', '# Task b']" in trial.output("")
    assert trial.journal.of_kind(e.Ended)[0].at <= trial.journal.of_kind(e.Started)[1].at
    held = trial.journal.of_kind(e.Held)[-1]
    assert (held.task, held.reason) == ("b", "the agent was in mid-turn, and offers no steering")


async def test_steering_delivers_in_mid_turn_and_the_tasks_end_together(trial):
    trial.use_agent(OFFERS_STEERING)
    trial.add("a", "steered.wait()")
    trial.add("b", "sh('touch b'); stop = 'max_tokens'", test="[ -e b ]")
    outcome = ("GaveUp", "the agent stopped with the reason max_tokens")
    assert await trial.run(MESSAGES) == {"a": outcome, "b": outcome}
    assert (deliveries(trial), trial.rewards()["b"]) == ([("a", 1, False), ("b", 1, True)], 1)


@pytest.mark.parametrize(
    ("answer", "is_repeated"),
    [
        ("send(id=id, result={'outcome': 'promptRequired'})", False),
        ("send(id=id, error={'code': -32601, 'message': ''})", False),
        ("send(id=id, result={'outcome': 'startedNewTurn'})", True),
        ("None", True),
    ],
    ids=["declined", "error", "own turn", "silence"],
)
async def test_a_task_that_steering_did_not_add_to_the_turn_gets_a_prompt(
    trial, monkeypatch, answer, is_repeated
):
    monkeypatch.setattr(message_stream, "GRACE_SECONDS", 0.2)
    trial.use_agent(f"{OFFERS_STEERING}steer = lambda id, _: ({answer}, steered.set())")
    trial.add("a", "steered.wait()")
    trial.add("b", "say(history[-1])")
    assert await trial.run(MESSAGES) == {"a": DONE, "b": DONE}
    assert deliveries(trial) == [("a", 1, False), ("b", 1, False)]
    assert ("You may have this task already" in trial.output("")) == is_repeated


async def test_a_refusal_an_error_or_an_exit_costs_only_its_own_task(trial):
    for name, code in (
        ("a", "stop = 'refusal'"),
        ("b", "1 / 0"),
        ("c", "say('bye'); os._exit(0)"),
        ("d", "pass"),
    ):
        trial.add(name, code)
    outcomes = {task: outcome for task, (outcome, _) in (await trial.run(MESSAGES)).items()}
    assert outcomes == {"a": "GaveUp", "b": "GaveUp", "c": "GaveUp", "d": "Completed"}
    assert [session for _, session, _ in deliveries(trial)] == [1, 1, 1, 2]
    assert "[agent] bye\n[task] d\n" in trial.output("")


async def test_the_briefing_is_sent_again_if_its_prompt_was_refused(trial):
    trial.add("a", "stop = 'refusal'")
    trial.add("b", "pass")
    trial.add("c", "say([it.startswith('Briefing') for it in history])")
    await trial.run(MESSAGES, briefing="Briefing\n")
    assert "[agent] [True, True, False]" in trial.output("")


async def test_a_task_that_an_exiting_agent_never_saw_goes_to_the_next(trial):
    trial.add("a", "handle = lambda **_: os._exit(0)")
    trial.add("b", "pass")
    assert await trial.run(MESSAGES) == {"a": DONE, "b": DONE}
    assert deliveries(trial)[-1] == ("b", 2, False)


@pytest.mark.parametrize(("code", "session"), [("cancelled.wait()", 1), ("steered.wait()", 2)])
async def test_a_timeout_cancels_the_turn_or_else_replaces_the_agent(
    trial, monkeypatch, skip_time, code, session
):
    monkeypatch.setattr(message_stream, "GRACE_SECONDS", 0.2 if session == 2 else 60)
    trial.add("first", "pass")
    trial.add("slow", f"sh('touch begun'); {code}", timeout=100)
    trial.add("next", "pass")
    running = asyncio.create_task(trial.run(MESSAGES, time_limit=600))
    await until_file(trial.sandbox, "begun")
    skip_time(100)
    timed_out = ("TimedOut", "the agent was stopped at the task's timeout of 100s")
    assert await running == {"first": DONE, "slow": timed_out, "next": DONE}
    assert deliveries(trial)[-1] == ("next", session, False)


async def test_a_steered_task_brings_its_timeout_to_the_turn(trial, skip_time):
    trial.use_agent(OFFERS_STEERING)
    trial.add("a", "steered.wait()", timeout=100)
    trial.add("b", "cancelled.wait()", timeout=50)
    running = asyncio.create_task(trial.run(MESSAGES, time_limit=600))
    await trial.journal.until(e.Delivered, 2)
    skip_time(110)
    await asyncio.sleep(0.1)  # time to end, if only the first timeout counts
    skip_time(40)
    assert (await running)["a"][0] == "TimedOut"
    assert trial.journal.of_kind(e.Ended)[0].at >= trial.journal.of_kind(e.Started)[0].at + 150


async def test_the_time_limit_stops_the_turn_and_what_was_done_is_graded(trial, skip_time):
    trial.add("a", "sh('touch a'); cancelled.wait()", test="[ -e a ]")
    trial.add("b", "pass")
    running = asyncio.create_task(trial.run(MESSAGES, time_limit=60))
    await until_file(trial.sandbox, "a")
    skip_time(60)
    outcomes = await running
    assert (outcomes["a"][0], outcomes["b"][0], trial.rewards()) == ("TimedOut", "NeverStarted", {"a": 1})
