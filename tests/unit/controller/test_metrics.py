import random

import pytest
from prometheus_client import CollectorRegistry

from aos_operator.controller.kube.objects import Key
from aos_operator.controller.metrics.runs import RunMetrics
from aos_operator.scoring.replay import replay
from aos_operator.scoring.tally import Tally
from aos_operator.stream import events as e
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Grade, Outcome
from tests.unit.journals import opened, released, started

RUN = Key("ns", "run")
LABELS = {"namespace": "ns", "run": "run", "policy": "sequential", "tier": "w"}


def turn(at, status=200, **more):
    failed = status in (429, 500)
    return e.Turn(
        at=at, pod="p", route="r", sent=at, latency=1.5, status=status, endpoint_failed=failed, **more
    )


def journal(seed, ending=None):
    """Tasks a and b, one after the other for 10 s each, on half of one of two cores."""
    rng, events = random.Random(seed), [*released("a"), *released("b")]
    for task, begins in (("a", 0), ("b", 10)):
        events += started(task, begins)
        for at in (begins + half / 2 for half in range(20)):
            events.append(e.Sampled(at=at, pod="p", cpu_seconds=at / 2, memory_bytes=1))
            if seed and rng.random() < 0.3:
                events.append(turn(at, rng.choice([200, 400, 429, 500]), usd=rng.random(), output_tokens=3))
        events.append(e.Ended(at=begins + 10, task=task, outcome=Outcome.COMPLETED, message=""))
        events.append(e.Graded(at=begins + 10, task=task, grade=Grade.GRADED, reward=1))
    return [opened(), *events, ending or e.Finished(at=20)]


def followed(events):
    tally = Tally(TrialRecord(events[0]))
    for event in events[1:]:
        tally.apply(event)
        yield tally


@pytest.fixture
def exported():
    metrics, registry = RunMetrics(), CollectorRegistry()
    registry.register(metrics)
    return metrics.totals(RUN), lambda name, **labels: registry.get_sample_value(name, LABELS | labels)


@pytest.mark.parametrize("seed", range(20))
def test_totals_never_fall_and_are_the_same_when_read_back(seed):
    events, before = journal(seed), {}
    for tally in followed(events):
        now = dict(tally.counts())
        assert all(now[key] >= amount for key, amount in before.items())
        before = now
    assert Tally.of_ended(events, replay(events).record) == pytest.approx(before)


def test_an_invalid_try_counts_once_beside_the_next(exported):
    totals, value = exported
    totals.wait_for_trials(set())
    invalid = journal(0, e.Aborted(at=20, reason="Evicted", message="", final=False))
    *_, tally = followed(invalid)
    for _ in range(2):
        totals.follow(tally, is_resumed=False)
        totals.add_ended(invalid[0], tally.counts())
    assert value("aos_trial_retries_total", reason="Evicted") == 1
    assert value("aos_tasks_finished_total", outcome="Completed") == 2
    assert value("aos_idle_core_seconds_total") == 15
    assert [value("aos_task_wait_seconds_bucket", le=le) for le in ("0.1", "5.0", "15.0", "+Inf")] == [
        1,
        1,
        2,
        2,
    ]

    totals.set_final(totals.rows())
    assert (value("aos_task_wait_seconds_sum"), value("aos_task_wait_seconds_count")) == (10, 2)


def test_turns_are_counted_by_result_and_cached_tokens_once(exported):
    totals, value = exported
    totals.wait_for_trials(set())
    usage = {"input_tokens": 100, "cached_tokens": 60, "output_tokens": 5, "usd": 0.25}
    turns = [turn(1, **usage), turn(2, 429), turn(3, 500), turn(4, 400), turn(5, estimated_usd=0.5)]
    *_, tally = followed([opened(), *turns])
    totals.follow(tally, is_resumed=False)
    results = ("answered", "throttled", "failed", "refused")
    assert [value("aos_model_requests_total", result=it) for it in results] == [2, 1, 1, 1]
    assert [value("aos_model_tokens_total", type=it) for it in ("input", "cached", "output")] == [40, 60, 5]
    assert (value("aos_model_cost_usd_total"), value("aos_turn_latency_seconds_sum")) == (0.75, 3)


def test_no_total_is_shown_until_all_of_it_has_been_read_back(exported):
    totals, value = exported
    *_, tally = followed(journal(0))
    totals.add_ended(tally.record.header, tally.counts())
    assert value("aos_idle_core_seconds_total") is None
    totals.wait_for_trials({"another"})
    assert value("aos_idle_core_seconds_total") is None
    totals.wait_for_trials(set())
    assert value("aos_idle_core_seconds_total") == 15
