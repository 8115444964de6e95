from itertools import pairwise
from statistics import fmean, stdev

import pytest

from aos_operator.stream.arrivals import normal_times, poisson_times, seeded_random


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def test_normal_gaps_are_the_papers():
    times = normal_times(20_000, 60, 30, seeded_random(0))
    drawn = gaps(times)
    assert times[0] == 0
    assert min(drawn) == 0
    # Flooring a normal at two deviations below its mean moves 2.3% of gaps to 0.
    assert drawn.count(0) / len(drawn) == pytest.approx(0.0228, abs=0.004)
    assert (fmean(drawn), stdev(drawn)) == pytest.approx((60.25, 29.4), abs=0.6)


def test_poisson_gaps_are_exponential():
    drawn = gaps(poisson_times(20_000, 10, seeded_random(0)))
    assert (fmean(drawn), stdev(drawn)) == pytest.approx((10, 10), abs=0.3)


def test_a_seed_means_the_same_times_in_every_release():
    assert normal_times(4, 60, 30, seeded_random(0, "arrivals", "w", 1)) == [0.0, 1.978, 94.003, 114.205]
