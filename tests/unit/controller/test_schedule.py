import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.api.endpoint import Budget
from aos_operator.controller.run.sandbox_shares import SandboxShares
from aos_operator.controller.run.schedule import Candidate, Capacity, Stage, Trials, schedule
from aos_operator.controller.trial.run_state import Controls
from aos_operator.stream.spend import Spend

ROOMY, NOTHING_SPENT = Capacity(1000), Spend()


def decide(existing=(), new=0, recent=(), spend=NOTHING_SPENT, capacity=ROOMY, **controls):
    line = [Candidate(f"n{it}", Stage.NEW) for it in range(new)] if isinstance(new, int) else new
    return schedule(
        Controls(**controls), Trials(tuple(existing), tuple(line), 100, tuple(recent)), spend, capacity
    )


def running(count):
    return [Candidate(f"r{it}", Stage.RUNNING) for it in range(count)]


@pytest.mark.parametrize(
    ("parallelism", "recent", "prewarmed"), [(8, [], 0), (8, [1, 29], 4), (1, [1], 1), (8, [1, 600, 1], 0)]
)
def test_trials_are_prewarmed_only_after_short_ones(parallelism, recent, prewarmed):
    assert len(decide(new=20, recent=recent, parallelism=parallelism).prewarmed) == prewarmed


@given(st.integers(1, 50), st.integers(0, 12), st.integers(0, 60), st.booleans())
def test_trials_start_in_order_and_never_past_the_parallelism(parallelism, working, count, are_short):
    decisions = decide(running(working), count, [1] * are_short, parallelism=parallelism)
    free, lead = parallelism - working, min(4, parallelism) * are_short
    assert decisions.to_create == tuple(f"n{it}" for it in range(min(count, 32, max(0, free + lead))))
    assert decisions.working == {it.name for it in running(working)} | set(
        decisions.to_create[: max(0, free)]
    )
    assert decisions.prewarmed == set(decisions.to_create) - decisions.working
    assert decisions.sandboxes_held == working + len(decisions.to_create)


def test_the_same_snapshot_gives_the_same_decisions():
    new = tuple(Candidate(f"n{it}", Stage.NEW) for it in range(5))
    snapshot = (Controls(parallelism=3), Trials(tuple(running(1)), new, 6), NOTHING_SPENT, ROOMY)
    assert [schedule(*snapshot).to_create for _ in range(2)] == [("n0", "n1")] * 2


def test_a_waiting_trial_gets_its_turn_before_a_new_one_and_keeps_its_sandbox():
    waiting = [Candidate("warm", Stage.PREWARMED), Candidate("cold", Stage.QUEUED)]
    decisions = decide(waiting, 5, parallelism=2, capacity=Capacity(2))
    assert (decisions.to_promote, decisions.to_create, decisions.sandboxes_held) == (("warm", "cold"), (), 2)


@pytest.mark.parametrize(
    "hold",
    [
        {"is_suspended": True},
        {"is_cancelled": True},
        # Ten times 0.1 is a little less than 1 as floats.
        {"budget": Budget(usd=1), "spend": Spend.total([Spend(usd=0.1)] * 10)},
    ],
)
def test_a_run_that_is_held_starts_nothing_and_gives_up_prewarmed_pods(hold):
    existing = [*running(1), Candidate("warm", Stage.PREWARMED), Candidate("p", Stage.PAUSED, paused_try=0)]
    decisions = decide(existing, 5, [1], parallelism=4, **hold)
    assert (decisions.working, decisions.sandboxes_held) == ({"r0", "p"}, 1)
    assert not any([decisions.prewarmed, decisions.resumed, decisions.to_create, decisions.to_promote])


def test_a_paused_trial_gets_sandboxes_before_any_new_one():
    paused = [Candidate("p", Stage.PAUSED, sandboxes=3, paused_try=2)]
    short = decide(paused, 5, parallelism=4, capacity=Capacity(4, held_by_others=2))
    assert (short.resumed, short.to_create, short.sandboxes_wanted) == (set(), (), 3)
    enough = decide(paused, 5, parallelism=4, capacity=Capacity(4))
    assert (enough.resumed, enough.to_create, enough.sandboxes_wanted) == ({("p", 2)}, ("n0",), 1)


@pytest.mark.parametrize(
    ("existing", "capacity"),
    [
        ([Candidate("q", Stage.RUNNING, is_quota_stream=True)], ROOMY),
        (running(1), Capacity(9, is_cluster_full=True)),
    ],
)
def test_no_trial_is_prewarmed_where_it_could_take_needed_capacity(existing, capacity):
    assert decide(existing, 5, [1], capacity=capacity).to_create == ()


def schedule_run(shares, run, unfinished, to_start):
    """Returns how many of the trials of these sizes it starts."""
    existing = [Candidate(f"r{index}", Stage.RUNNING, size) for index, size in enumerate(unfinished)]
    new = [Candidate(f"n{index}", Stage.NEW, size) for index, size in enumerate(to_start)]
    decisions = decide(existing, new, capacity=shares.capacity_for(run), parallelism=100)
    shares.update(run, decisions.sandboxes_held, decisions.sandboxes_wanted)
    return len(decisions.to_create)


@pytest.mark.parametrize("seed", range(30))
def test_the_cap_holds_and_every_run_finishes_though_each_is_scheduled_only_when_woken(seed):
    rng, woken = random.Random(seed), set()
    shares = SandboxShares(8, woken.add, {}.get)
    to_start = {run: [rng.choice([1, 1, 1, 3, 8]) for _ in range(20)] for run in "abcd"}
    unfinished = {run: [] for run in to_start}
    woken.update(to_start)
    while woken or any(unfinished.values()):
        if not woken or (rng.random() < 0.3 and any(unfinished.values())):
            run = rng.choice([it for it in unfinished if unfinished[it]])
            unfinished[run].pop(0)
        else:
            woken.remove(run := rng.choice(sorted(woken)))
        for _ in range(schedule_run(shares, run, unfinished[run], to_start[run])):
            unfinished[run].append(to_start[run].pop(0))
        assert sum(map(sum, unfinished.values())) <= 8
    assert not any(to_start.values())


def test_capacity_goes_to_the_run_that_holds_fewest_and_is_kept_for_its_large_trial():
    shares = SandboxShares(4, lambda _: None, {}.get)
    started = [
        (schedule_run(shares, "greedy", [1] * held, [1]), schedule_run(shares, "late", [], [2]))
        for held in (4, 3, 2)
    ]
    assert started == [(0, 0), (0, 0), (0, 1)]


def test_a_store_with_little_space_starts_only_what_fits_and_stops_nothing():
    capacity = Capacity(1000, held_by_others=2, store_limit=5)
    decisions = decide(running(2), new=9, capacity=capacity, parallelism=8)
    assert (decisions.to_create, decisions.awaits_store_space) == (("n0",), True)

    warm = [*running(2), Candidate("warm", Stage.PREWARMED)]
    decisions = decide(warm, new=9, recent=[1], capacity=Capacity(1000, store_limit=0), parallelism=8)
    assert (decisions.working, decisions.prewarmed, decisions.to_create) == ({"r0", "r1"}, set(), ())


@pytest.mark.parametrize(
    ("namespace", "kind", "url", "waits"),
    [
        ("a", "replay", "http://vllm:8000/other", True),
        ("b", "replay", "http://vllm.a.svc.cluster.local:8000/v1", True),
        ("b", "replay", "http://vllm:8000/v1", False),
        ("a", "replay", "http://vllm:8001/v1", False),
        ("a", "codex", "http://vllm:8000/v1", False),
    ],
)
def test_a_replay_waits_for_another_at_its_server_and_is_woken_when_that_ends(namespace, kind, url, waits):
    def run(name, namespace, kind, url):
        spec = {"agent": {"kind": kind}, "model": {"url": url}}
        return name, {"metadata": {"namespace": namespace, "name": name}, "spec": spec}

    runs = dict([run("first", "a", "replay", "http://vllm:8000/v1"), run("second", namespace, kind, url)])
    woken = set()
    shares = SandboxShares(8, woken.add, runs.get)
    assert [schedule_run(shares, it, [], [1]) for it in runs] == [1, int(not waits)]
    schedule_run(shares, "first", [], [])
    assert woken == ({"second"} if waits else set())
    assert schedule_run(shares, "second", [], [1]) == 1
