"""The figures by which any set of times is shown."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct


class Distribution(Struct, frozen=True):
    count: int
    mean: float
    p50: float
    p90: float
    p99: float
    max: float


def distribution(values: Sequence[float]) -> Distribution | None:
    if not values:
        return None
    figures = (np.mean(values), *np.percentile(values, [50, 90, 99, 100]))
    return Distribution(len(values), *(round(float(it), 6) for it in figures))
