from hypothesis import given
from hypothesis import strategies as st

from aos_operator.client.logs import remaining_output
from aos_operator.controller.run.garbage_collector import MAX_KEPT_PODS, pods_to_keep
from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.stream.events import OutputKept
from aos_operator.stream.text import truncation_marker


@given(st.binary(max_size=40), st.data())
def test_a_follower_gets_the_same_rest_from_the_pod_and_from_the_store(printed, data):
    output, offset = BoundedOutput(bytes_at_each_end=8), data.draw(st.integers(0, len(printed)))
    output.add(printed)
    missed = len(printed) - 8 - max(offset, 8)
    expected = (
        printed[offset:8] + truncation_marker(missed) + printed[-8:] if missed > 0 else printed[offset:]
    )
    event = OutputKept(at=0, task="", source="", size=0, dropped=output.dropped)
    assert output.since(offset) == remaining_output(output.content(), event, offset) == expected


def test_kept_pods_are_few_and_recent_and_give_way():
    ended = {f"pod-{at}": at for at in range(10)}
    assert pods_to_keep(ended, keep_seconds=60, now=67, is_capacity_needed=False) == ["pod-8", "pod-9"]
    assert len(pods_to_keep(ended, keep_seconds=60, now=10, is_capacity_needed=False)) == MAX_KEPT_PODS
    assert pods_to_keep(ended, keep_seconds=60, now=10, is_capacity_needed=True) == []
