"""A short form of `make null`, with a scripted agent and model."""

import pytest

from tests.null.design import SHORT
from tests.null.experiment import conduct


@pytest.mark.long
@pytest.mark.parametrize(
    "sharing", [*(pytest.param(it, marks=pytest.mark.smoke) for it in ("Quota", "Container")), "Pod"]
)
def test_faults_of_the_endpoint_and_the_cluster_add_nothing_to_the_delta(bench, sharing):
    row, _, complaints = conduct(bench, sharing, seed=0, scale=SHORT)
    assert complaints == []
    assert (row["isolatedScore"], row["streamScore"], row["scored"]) == (66.67, 66.67, 6)
