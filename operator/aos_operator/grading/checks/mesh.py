"""The distance between two surfaces."""

import re

import numpy as np
from numpy.typing import NDArray

from aos_operator.api.checks import MeshCheck, MeshMetric
from aos_operator.grading.checks.context import MIB, CheckContext, CheckedFile, CheckOutcome, ContentError

Floats = NDArray[np.float64]

MAX_TRIANGLES = 200_000
MAX_STL_BYTES = 64 * MIB

_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_VERTEX = re.compile(rb"^[ \t]*vertex[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)
_LARGEST = float(np.finfo(np.float32).max)


def read_triangles(source: CheckedFile) -> Floats:
    """By triangle, corner and axis."""
    with source.blamed():
        triangles = _parsed(source.content(MAX_STL_BYTES))
        if len(triangles) > MAX_TRIANGLES:
            raise ContentError(f"has more than {MAX_TRIANGLES:,} triangles")
        if not (np.abs(triangles) <= _LARGEST).all():
            raise ContentError("has a coordinate that is NaN or infinite")
        if not areas(triangles).any():
            raise ContentError("has no triangle with an area")
    return triangles


def areas(triangles: Floats) -> Floats:
    a, b, c = triangles.swapaxes(0, 1)
    doubled: Floats = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return doubled / 2


def _parsed(content: bytes) -> Floats:
    # Binary files may begin with "solid" too, so the size decides.
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if count and len(content) >= _HEADER_BYTES + count * _RECORD.itemsize:
        records = np.frombuffer(content, _RECORD, min(count, MAX_TRIANGLES + 1), _HEADER_BYTES)
        with np.errstate(invalid="ignore"):
            return records["corners"].astype(np.float64)
    if b"solid" not in content[:_HEADER_BYTES].lower() or b"endsolid" not in content[-1024:].lower():
        raise ContentError("is not a whole STL file")
    try:
        numbers = (float(it) for vertex in _VERTEX.finditer(content) for it in vertex.groups())
        return np.fromiter(numbers, np.float64).reshape(-1, 3, 3)
    except ValueError as error:
        raise ContentError("has a facet that is not three vertices of three numbers") from error


Indices = NDArray[np.intp]

_MOST_PAIRS_AT_ONCE = 50_000  # bounds the memory
_MAX_PAIRS = 200_000_000  # bounds the time, alike on every machine


class TooComplexError(Exception):
    pass


class Surface:
    def __init__(self, triangles: Floats) -> None:
        self._given = triangles
        self.area = float(areas(triangles).sum())
        self._depth = (len(triangles) - 1).bit_length()
        self._leaves = triangles[_halving_order(triangles.mean(axis=1), self._depth)]
        # Box n of a level holds boxes 2n and 2n + 1 of the next.
        self._boxes = [(self._leaves.min(axis=1), self._leaves.max(axis=1))]
        for _ in range(self._depth):
            low, high = self._boxes[0]
            self._boxes.insert(0, (np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])))
        self._pairs_left = _MAX_PAIRS

    def corners(self) -> Floats:
        return np.unique(self._given.reshape(-1, 3), axis=0)

    def samples(self, count: int) -> Floats:
        """Spread evenly by area, and the same every time."""
        random = np.random.RandomState(0)  # unlike Generator, it draws the same in every numpy version
        ends = np.cumsum(areas(self._given))
        chosen = np.searchsorted(ends, (random.permutation(count) + 0.5) / count * ends[-1])
        weights = random.dirichlet([1, 1, 1], count)
        points: Floats = np.einsum("pc,pcx->px", weights, self._given[chosen])
        return points

    def distances(self, points: Floats) -> Floats:
        everyone = np.arange(len(points))
        best = np.full(len(points), np.inf)
        pending = [(0, everyone, np.zeros_like(everyone))]
        while pending:
            level, point, box = pending.pop()
            self._pairs_left -= len(point)
            if self._pairs_left < 0:
                raise TooComplexError
            here, (low, high) = points[point], self._boxes[level]
            gap = _squared(np.clip(here, low[box], high[box]) - here)
            # Any corner within a box is a point of the surface, and so a bound on the distance.
            np.minimum.at(best, point, _squared(self._leaves[box << (self._depth - level), 0] - here))
            may_be_nearer = gap < best[point]
            point, box = point[may_be_nearer], box[may_be_nearer]
            if level == self._depth:
                np.minimum.at(best, point, _squared_to_triangles(points[point], self._leaves[box]))
                continue
            point, box = point.repeat(2), np.stack([2 * box, 2 * box + 1], axis=1).ravel()
            for first in range(0, len(point), _MOST_PAIRS_AT_ONCE):
                part = slice(first, first + _MOST_PAIRS_AT_ONCE)
                pending.append((level + 1, point[part], box[part]))
        distances: Floats = np.sqrt(best)
        return distances


def _halving_order(centres: Floats, depth: int) -> Indices:
    """Each half, quarter and so on is split across its longest side. Some repeat, to fill the tree."""
    order = np.arange(2**depth) % len(centres)
    for level in range(depth):
        groups = order.reshape(2**level, -1)
        longest = np.ptp(centres[groups], axis=1).argmax(axis=1)
        ranks = centres[groups, longest[:, None]].argsort(axis=1, kind="stable")
        order = np.take_along_axis(groups, ranks, axis=1).ravel()
    return order


def _squared_to_triangles(points: Floats, triangles: Floats) -> Floats:
    a, b, c = triangles.swapaxes(0, 1)
    normal = np.cross(b - a, c - a)
    size = _squared(normal)
    is_above, nearest = size > 0, np.full(len(points), np.inf)
    for start, end in ((a, b), (b, c), (c, a)):
        edge, offset = end - start, points - start
        along = np.clip(_dot(offset, edge) / np.maximum(_squared(edge), 1e-150), 0, 1)
        nearest = np.minimum(nearest, _squared(offset - along[:, None] * edge))
        is_above &= _dot(np.cross(edge, offset), normal) > 0
    height = _dot(points - a, normal) ** 2 / np.where(is_above, size, 1)
    return np.where(is_above, height, nearest)


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("px,px->p", left, right)
    return products


def _squared(vectors: Floats) -> Floats:
    return _dot(vectors, vectors)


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
        except TooComplexError:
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
