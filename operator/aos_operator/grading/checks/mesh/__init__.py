"""The distance between two surfaces."""

import numpy as np

from aos_operator.api.checks import MeshCheck, MeshMetric
from aos_operator.grading.checks.case import CheckContext, CheckOutcome
from aos_operator.grading.checks.mesh.stl import Floats, read_triangles
from aos_operator.grading.checks.mesh.surface import Surface, TangledError

SAMPLES = 10_000
_BATCH = 500


def check(spec: MeshCheck, case: CheckContext) -> CheckOutcome:
    expected = Surface(read_triangles(case.reference(spec.reference)))
    found = Surface(read_triangles(case.output(spec.path)))
    zero_at = spec.zero_at or spec.within
    distance = 0.0
    for start, end in ((found, expected), (expected, found)):
        try:
            # Or an output could lower its mean by repeating what it has right.
            weight = max(start.area / expected.area, 1)
            one_way, is_whole = _distance(start, end, spec.metric, weight, enough=zero_at)
        except TangledError:
            return CheckOutcome(0, f"{spec.path} has too many overlapping triangles to be measured")
        distance = max(distance, one_way)
        if not is_whole:
            break
    score = 1.0 if distance <= spec.within else 0.0
    if spec.within < distance < zero_at:
        score = (zero_at - distance) / (zero_at - spec.within)
    figure = f"{'' if is_whole else 'at least '}{distance:.6g}"
    told = f"{spec.path} is at a {spec.metric.lower()} distance of {figure} from the reference"
    return CheckOutcome(score, f"{told}, {'within' if score == 1 else 'more than'} {spec.within:g}")


def _distance(
    start: Surface, end: Surface, metric: MeshMetric, weight: float, enough: float
) -> tuple[float, bool]:
    """And whether every point was measured. Far points cost most, so it stops once the score is 0."""
    points: Floats = start.samples(SAMPLES)
    if metric is MeshMetric.MAX:
        # A thin spike has next to no area.
        points = np.concatenate([points, start.corners()])
    distance = 0.0
    for first in range(0, len(points), _BATCH):
        if distance > enough:
            return distance, False
        batch = end.distances(points[first : first + _BATCH])
        if metric is MeshMetric.MAX:
            distance = max(distance, float(batch.max()))
        else:
            distance += weight * float(batch.sum()) / len(points)
    return distance, True
