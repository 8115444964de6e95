"""How far the model moves a figure, and how far the harness does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from aos_operator.scoring.pairs import rounded


class Spread(NamedTuple):
    model: float | None
    harness: float | None


def spread(figures: Iterable[tuple[str, str, float]]) -> Spread:
    """Of (model, harness, figure). Each is the range with the other held fixed, averaged over the other."""
    repeats = defaultdict(list)
    for model, harness, value in figures:
        repeats[model, harness].append(value)
    cells = {cell: fmean(values) for cell, values in repeats.items()}
    return Spread(_mean_range(cells, held=1), _mean_range(cells, held=0))


def _mean_range(cells: Mapping[tuple[str, str], float], held: int) -> float | None:
    lines = defaultdict(list)
    for cell, value in cells.items():
        lines[cell[held]].append(value)
    ranges = [max(it) - min(it) for it in lines.values() if len(it) > 1]
    return rounded(fmean(ranges)) if ranges else None
