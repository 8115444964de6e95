"""A replay's measured window, its points and its accuracy check."""

import asyncio
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.api.status import Caveat, Phase, Progress
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.run.scoreboard import Scoreboard
from aos_operator.controller.run.status import Blockers, decide_phase
from aos_operator.controller.run.trial_index import TrialTotals
from aos_operator.controller.trial.publisher import arrival_status, trial_status
from aos_operator.scoring.pairs import build_groups
from aos_operator.scoring.replay import replay
from aos_operator.scoring.results import compute_results
from aos_operator.scoring.summary import summarise
from aos_operator.scoring.sweep import compute_sweep
from aos_operator.scoring.turns import TurnTally
from aos_operator.scoring.waiting import idle_core_seconds
from aos_operator.scoring.window import measured_window
from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings
from tests.stand_ins.replayed_run import (
    Server,
    conversations,
    fixed,
    replay_design,
    replay_events,
    replay_journals,
)

NO_USAGE = dict.fromkeys(("input_tokens", "cached_tokens", "output_tokens", "context_tokens"))


def point_of(recorded, *journals):
    tally = TurnTally()
    for events in journals:
        tally.add_window(replay(events).record, events, replay_design(recorded, []))
    (point,) = compute_sweep({("tier", "policy"): tally})
    return point


def point(slots, server=None, millicores=2000, **turns):
    recorded = conversations(**turns)
    return point_of(recorded, replay_events(recorded, fixed(slots), server, millicores=millicores))


def scoreboard_of(design, server_at=lambda *_: Server()):
    board = Scoreboard(design)
    for events in replay_journals(design, server_at):
        for _ in range(2):  # as when the operator reads its trials again
            board.add(events[0].trial, replay(events).record, events)
    return asyncio.run(board.rows(must_be_current=True, with_intervals=True)), board.sweep


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=5), min_size=1, max_size=9),
    st.integers(1, 10),
    st.integers(0, 3),
)
def test_the_window_is_the_time_in_which_every_slot_is_taken(latencies, slots, delay):
    recorded = conversations(**{str(n): len(it) for n, it in enumerate(latencies)})
    server = Server(latency=lambda task, number: latencies[int(task)][number - 1], delay=delay)
    events = replay_events(recorded, fixed(slots), server)
    trial, full = replay(events), min(slots, len(recorded))

    def active(second):
        return sum(it.started <= second < it.ended for it in trial.record.tasks.values())

    closes = next(second for second in range(1000) if active(second) < full)
    held = [it for it in trial.turns if it.sent < closes]
    found = point_of(recorded, events)
    assert measured_window(trial.record) == (0, closes)
    assert (found.concurrency, found.turns_measured, found.turns_sent) == (full, len(held), len(trial.turns))
    assert found.system_tps == round(100 * len(held) / max(it.at for it in held), 2)
    assert found.e2e_avg_interactivity == round(100 * len(held) / sum(it.latency for it in held), 2)


def test_a_turn_that_was_sent_in_the_window_counts_and_stretches_its_seconds():
    """The window closes when a ends, at 3 s. The second turn of b runs from 2 s to 10 s."""
    server = Server(latency=lambda *turn: {("a", 1): 3, ("b", 2): 8}.get(turn, 2))
    found = point(2, server, a=1, b=3)
    assert (found.window_seconds, found.turns_measured, found.turns_sent) == (10, 3, 4)
    assert (found.system_tps, found.e2e_avg_interactivity) == (30, round(300 / 13, 2))
    assert (found.cache_reuse_percent, found.caveats) == (25, [])


def test_the_last_turn_of_the_conversation_that_closes_the_window_counts_even_if_it_took_no_time():
    assert point(1, Server(latency=lambda _, number: 2 - number), a=2).turns_measured == 2


def test_the_window_is_open_until_a_slot_finds_nothing_left():
    events = replay_events(conversations(a=1, b=2, c=3), fixed(2))
    first_ending = next(place for place, it in enumerate(events) if isinstance(it, e.Ended))
    assert measured_window(replay(events[: first_ending + 1]).record).closes == math.inf


@pytest.mark.parametrize(("kind", "expected"), [("Sequential", (1, 6)), ("Unbounded", (3, 3))])
def test_a_policy_without_slots_has_one_or_one_for_each_conversation(kind, expected):
    recorded = conversations(a=1, b=2, c=3)
    found = point_of(recorded, replay_events(recorded, PolicySettings("p", PolicyKind(kind))))
    assert (found.concurrency, found.turns_measured) == expected


def test_percentiles_take_the_lower_neighbour():
    found = point(1, Server(latency=lambda _, number: 1.32 * number), a=4)
    assert dict(found.latency) == {"p50": 2.64, "p90": 3.96, "p99": 3.96}
    assert (found.time_to_first_token.p90, found.time_per_output_token.p90) == (0.99, 0.03)
    assert found.tps_per_user == 33.33


def test_attempts_are_pooled_by_their_tokens_and_seconds():
    recorded = conversations(a=1)
    journals = (replay_events(recorded, fixed(1), Server(latency=lambda *_, it=it: it)) for it in (1, 3))
    assert point_of(recorded, *journals).system_tps == 50


def test_uncounted_tokens_make_the_throughput_unknown_and_not_lower():
    found = point(1, Server(changes=lambda _, number: NO_USAGE if number == 2 else {}), a=3)
    assert (found.system_tps, found.e2e_avg_interactivity) == (None, 50)
    assert (found.caveats, found.turns_without_usage) == ([Caveat.NO_TOKEN_COUNTS], 1)


def test_a_missing_cache_count_is_not_a_miss():
    some = point(1, Server(changes=lambda _, number: {"cached_tokens": None} if number == 1 else {}), a=2)
    none = point(1, Server(changes=lambda *_: {"cached_tokens": None}), a=2)
    assert (some.cache_reuse_percent, some.turns_without_cache_count) == (50, 1)
    assert (none.cache_reuse_percent, none.system_tps) == (None, 50)


@pytest.mark.parametrize("failure", [{"status": 500, "error": "HTTP 500"}, {"error": e.AGENT_LEFT}])
def test_a_failed_turn_marks_its_point_and_its_time_counts_but_not_its_tokens(failure):
    found = point(1, Server(changes=lambda *turn: failure if turn == ("a", 2) else {}), a=5, b=2)
    assert (found.turns_measured, found.turns_failed, found.turns_unsent) == (3, 1, 3)
    assert (found.system_tps, found.caveats) == (300 / 8, [Caveat.FAILED_TURNS])


def test_a_server_that_fails_every_turn_has_a_point_with_no_figures():
    found = point(1, Server(changes=lambda *_: {"status": 400, "error": "too long"}), a=1)
    assert (found.system_tps, found.latency, found.caveats) == (None, None, [Caveat.FAILED_TURNS])


@pytest.mark.parametrize(
    ("used", "millicores", "percent"), [(0.89, 2000, 89), (0.9, 4000, 90), (0.48, 500, 96), (1.2, 2000, 100)]
)
def test_the_client_is_saturated_at_nine_tenths_of_the_one_core_that_it_can_use(used, millicores, percent):
    found = point(1, Server(latency=lambda *_: 0.7, client_cores=used), millicores, a=2)
    assert found.client_busy_percent == percent
    assert found.caveats == [Caveat.CLIENT_SATURATED] * (percent >= 90)


def test_the_clients_load_is_that_of_the_window_and_includes_waiting_for_a_core():
    def busy_at_first(sample):
        return replace(sample, cpu_seconds=min(sample.at, 2) * 0.6, starved_seconds=min(sample.at, 2) * 0.35)

    recorded = conversations(a=1, b=10)
    events = [
        busy_at_first(it) if isinstance(it, e.Sampled) else it for it in replay_events(recorded, fixed(2))
    ]
    assert point_of(recorded, events).client_busy_percent == 95
    unsampled = [it for it in events if not isinstance(it, e.Sampled)]
    assert point_of(recorded, unsampled).client_busy_percent is None


@pytest.mark.parametrize(("longer", "caveats"), [(3, []), (4, [Caveat.SHORT_WINDOW])])
def test_a_window_with_under_half_of_the_turns_is_marked(longer, caveats):
    assert point(2, a=1, b=longer).caveats == caveats


def test_the_clients_idle_cores_are_not_counted_as_waste():
    assert idle_core_seconds(replay(replay_events(conversations(a=2, b=2), fixed(1))).record) == 0


def test_accuracy_is_the_mean_over_the_turns_of_all_passes():
    """Only a is repeated, and c has no turn to score."""
    recorded = conversations(passes=2, a=(4, 3), b=1, c=(5, 0))
    recorded = dict(list(recorded.items())[:4])
    rewards = {0: {"a": 1, "b": 0}, 2: {"a": 1, "b": 1, "a__repeat_2": 0}}
    (row,), sweep = scoreboard_of(replay_design(recorded, [2]), lambda n, _: Server(accuracy=rewards[n].get))
    assert (row.isolated_score, row.stream_score, row.delta) == (85.71, 57.14, -28.57)
    assert (row.scored, row.left_out, row.excluded) == (3, 0, 0)
    assert (row.stream_pass_rate, row.throughput, row.idle_core_seconds, row.delta_parts) == (None,) * 4
    assert [(it.policy, it.turns_sent) for it in sweep] == [(None, 10), ("fixed-2", 14)]


def test_the_interval_of_the_delta_weighs_turns_too():
    def server_at(slots, attempt):
        return Server(
            accuracy=lambda task: 0.5 + attempt / 100 if slots and task == "long" else float(not slots)
        )

    (row,), _ = scoreboard_of(replay_design(conversations(long=99, short=1), [1], attempts=6), server_at)
    low, high = row.intervals.delta
    assert -50 < low < row.delta < high < -44


def test_repeats_do_not_narrow_the_interval_of_the_isolated_trials():
    def interval(passes):
        design = replay_design(conversations(passes, **dict.fromkeys("abcdef", 2)), [])
        (row,), _ = scoreboard_of(design, lambda *_: Server(accuracy=lambda task: ord(task) % 3 / 2))
        return row.intervals.isolated_score

    low, high = interval(1)
    assert interval(5) == [low, high]


def test_an_excluded_conversation_takes_its_repeats_with_it():
    design = replace(replay_design(conversations(passes=2, a=1, b=1), [1]), excluded=("a",))
    journals = replay_journals(design, lambda *_: Server(accuracy=lambda task: float(task[0] == "b")))
    (row,) = compute_results(design, build_groups(design, (summarise(replay(it).record) for it in journals)))
    assert (row.stream_score, row.excluded) == (100, 2)


@pytest.mark.parametrize("slots", [[], [1, 2]])
def test_a_replay_with_no_turn_to_score_succeeds_if_every_row_has_its_point(slots):
    rows, sweep = scoreboard_of(replay_design(conversations(a=(2, 0), b=(1, 0)), slots))
    done = Progress(trials=4, trials_running=0, trials_finished=4, trials_lost=0, tasks=6, tasks_finished=6)
    blockers = Blockers(None, False, False, False, None, None)
    assert {(it.isolated_score, it.stream_score) for it in rows} == {(None, None)}
    assert decide_phase(done, rows, TrialTotals(), blockers, sweep)[0] is Phase.SUCCEEDED
    assert decide_phase(done, rows, TrialTotals(), blockers, sweep[:-1])[0] is Phase.FAILED


def test_a_trials_own_status_has_the_same_accuracy_as_the_runs():
    design = replay_design(conversations(a=3, b=1, c=(5, 0)), [1])
    server = Server(accuracy=lambda task: float(task == "a"))
    record = replay(replay_events(design.conversations, fixed(1), server)).record
    (row,), _ = scoreboard_of(design, lambda *_: server)
    assert trial_status(record, None, TrialStatus(), 0, design.weight).score == row.stream_score == 75
    arrivals = [arrival_status(it, record, design.weight(it.id)) for it in record.tasks.values()]
    assert [(it.reward, it.passed) for it in arrivals] == [(1, None), (0, None), (None, None)]
