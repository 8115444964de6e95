import pytest

from aos_operator.cluster import release


@pytest.mark.parametrize(
    ("state", "restarts", "is_failing"),
    [
        ({"waiting": {"reason": "ContainerCreating"}}, 0, False),
        ({"terminated": {"exitCode": 1}}, 0, False),
        ({"running": {}}, 1, False),
        ({"terminated": {"exitCode": 1}}, 1, True),
        ({"waiting": {"reason": "ErrImagePull"}}, 0, True),
    ],
)
def test_one_crash_is_forgiven_and_a_second_is_not(state, restarts, is_failing):
    pod = {"status": {"containerStatuses": [{"state": state, "restartCount": restarts}]}}
    assert release.is_failing(pod) == is_failing


def test_the_status_of_an_earlier_generation_is_not_a_rollout():
    status = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}
    assert release.is_rolled_out({"metadata": {"generation": 1}, "status": status})
    assert not release.is_rolled_out({"metadata": {"generation": 2}, "status": status})
    assert not release.is_rolled_out({})
