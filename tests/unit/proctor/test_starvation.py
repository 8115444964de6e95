"""The meter, on a model of a fair scheduler."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.sandbox.starvation import StarvationMeter, runnable_shares
from aos_operator.proctor.sandbox.wire import ResourceSample

NODE_CORES, TICK, TICKS_PER_SAMPLE = 8, 0.1, 5


def measure(phases, limit, delivered=NODE_CORES, containers=1, is_pinned=False):
    """Each phase is a number of ticks and the threads that are runnable in them.

    The node gives the sandbox at most `delivered` cores, and the rest to others.
    """
    meter, cpu, idle = StarvationMeter(), [0.0] * containers, 0.0
    runnable = [{} for _ in range(containers)]
    for tick, threads in enumerate(it for ticks, it in phases for _ in range(ticks)):
        if tick % TICKS_PER_SAMPLE == 0:
            common = {"taken_at": tick * TICK, "has_all_threads": True, "node_idle_seconds": idle}
            common["limit_millicores"] = round(1000 * limit)
            readings = zip(cpu, map(dict, runnable), strict=True)
            meter.add([ResourceSample(a, 0, 0, runnable_seconds=b, **common) for a, b in readings])
        cores = min(len(threads), limit, 1 if is_pinned else delivered)
        idle += TICK * (delivered - cores)
        for thread in threads:
            own = runnable[thread % containers]
            own[thread] = own.get(thread, 0) + TICK
            cpu[thread % containers] += TICK * cores / len(threads)
    return meter.seconds


PHASES = st.lists(st.tuples(st.integers(1, 30), st.sets(st.integers(0, 20))), max_size=20)
LIMITS = st.sampled_from([0.05, 0.5, 1, 2.5, 4])


@given(PHASES, LIMITS, st.integers(1, 4), st.booleans())
def test_threads_that_wait_only_for_each_other_or_their_quota_are_never_starved(
    phases, limit, containers, is_pinned
):
    assert measure(phases, limit, containers=containers, is_pinned=is_pinned) == 0


@given(PHASES, LIMITS, st.integers(1, 4))
def test_a_full_node_that_delivers_the_limit_starves_nothing(phases, limit, containers):
    assert measure(phases, limit, delivered=limit, containers=containers) == 0


@pytest.mark.parametrize(
    ("threads", "limit", "delivered", "lost_share"),
    [(1, 0.5, 0.25, 0.5), (1, 4, 0.25, 0.75), (4, 4, 2, 0.5), (12, 2.5, 0.5, 0.8), (2, 4, 2, 0)],
)
@pytest.mark.parametrize("containers", [1, 3])
def test_the_time_lost_is_the_share_of_the_due_cpu_that_was_withheld(
    threads, limit, delivered, lost_share, containers
):
    busy = [(1001, set(range(threads)))]
    assert measure(busy, limit, delivered, containers) == pytest.approx(100 * lost_share, abs=0.51)


def test_short_bursts_add_up_however_long_the_pauses_between_them():
    bursts = [(10, {1}), (200, set())] * 10
    assert measure(bursts, 1, delivered=0.2) == pytest.approx(8, abs=0.51)


@pytest.mark.parametrize(("was_complete", "shares"), [(True, [0.5, 1]), (False, [0.5])])
def test_a_thread_that_a_short_scan_missed_is_not_taken_for_a_new_one(was_complete, shares):
    earlier = ResourceSample(0, 0, 0, taken_at=10, runnable_seconds={1: 3}, has_all_threads=was_complete)
    later = ResourceSample(0, 0, 0, taken_at=12, runnable_seconds={1: 4, 2: 9})
    assert runnable_shares(earlier, later) == shares


def test_a_thread_that_was_pinned_at_either_end_has_no_share():
    earlier = ResourceSample(0, 0, 0, taken_at=10, pinned_threads={1}, runnable_seconds={1: 3, 2: 3, 3: 3})
    later = ResourceSample(0, 0, 0, taken_at=12, pinned_threads={2}, runnable_seconds={1: 5, 2: 5, 3: 4})
    assert runnable_shares(earlier, later) == [0.5]
