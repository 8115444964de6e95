import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.run.agent_processes import outcome_of_exit
from aos_operator.proctor.run.sampler import describe_overrun, is_node_short_of_memory
from aos_operator.proctor.sandbox.wire import ResourceSample


@given(st.lists(st.binary(max_size=30)))
def test_output_keeps_both_ends_and_counts_the_rest(chunks):
    output, whole = BoundedOutput(bytes_at_each_end=10), b"".join(chunks)
    for chunk in chunks:
        output.add(chunk)
    cut = whole[:10] + b"\n[%d bytes left out]\n" % (len(whole) - 20) + whole[-10:]
    assert output.content() == (whole if len(whole) <= 20 else cut)


@pytest.mark.parametrize(
    ("exit_code", "oom_killed", "alone", "outcome"),
    [
        (0, True, True, "Completed"),
        (1, False, True, "GaveUp"),
        (137, False, True, "GaveUp"),
        (1, True, True, "OutOfMemory"),
        (137, True, False, "OutOfMemory"),
        (1, True, False, "GaveUp"),
    ],
)
def test_an_oom_kill_is_blamed_only_on_a_task_that_it_can_have_hit(exit_code, oom_killed, alone, outcome):
    assert outcome_of_exit(exit_code, b"", oom_killed=oom_killed, alone=alone)[0] == outcome


def test_an_overrun_is_a_sample_over_the_machine_or_a_spike_that_was_killed():
    assert describe_overrun(ResourceSample(0, 100, 0), 100) is None
    assert describe_overrun(ResourceSample(0, 101, 0), 100)
    assert describe_overrun(ResourceSample(0, 1, 1), 100)


@pytest.mark.parametrize(
    ("has_reached_limit", "node_free", "expected"),
    [(False, 50, True), (False, 70, False), (True, 50, False), (False, 0, False)],
)
def test_the_node_is_short_if_it_could_not_fill_the_sandboxs_limit(has_reached_limit, node_free, expected):
    assert is_node_short_of_memory(ResourceSample(0, 40, 0, has_reached_limit, 100, node_free)) is expected
