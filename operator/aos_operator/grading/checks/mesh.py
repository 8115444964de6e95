"""Implements the `mesh` check, which measures the distance between two surfaces in STL files."""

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
_MAX_COORDINATE = float(np.finfo(np.float32).max)


Indices = NDArray[np.intp]

_MAX_PAIRS_AT_ONCE = 50_000  # pairs of a point and a box; this limits memory
_MAX_PAIRS = 200_000_000  # this limits time, with the same outcome on every machine


SAMPLES = 10_000
_BATCH_SIZE = 500


class TooComplexError(Exception):
    """Measuring the distance would take too long, because too many triangles overlap."""


class Surface:
    """A set of triangles, with a bounding volume hierarchy for finding exact distances to them."""

    def __init__(self, triangles: Floats) -> None:
        self._triangles = triangles
        self.area = float(areas(triangles).sum())
        self._depth = (len(triangles) - 1).bit_length()
        self._leaves = triangles[_leaf_order(triangles.mean(axis=1), self._depth)]
        # Box n of a level holds boxes 2n and 2n + 1 of the next.
        self._boxes = [(self._leaves.min(axis=1), self._leaves.max(axis=1))]
        for _ in range(self._depth):
            low, high = self._boxes[0]
            self._boxes.insert(0, (np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])))
        self._pairs_left = _MAX_PAIRS

    def corners(self) -> Floats:
        return np.unique(self._triangles.reshape(-1, 3), axis=0)

    def samples(self, count: int) -> Floats:
        """Return points spread evenly over the surface's area. They are the same on every call."""
        random = np.random.RandomState(0)  # unlike Generator, it draws the same in every numpy version
        ends = np.cumsum(areas(self._triangles))
        chosen = np.searchsorted(ends, (random.permutation(count) + 0.5) / count * ends[-1])
        weights = random.dirichlet([1, 1, 1], count)
        points: Floats = np.einsum("pc,pcx->px", weights, self._triangles[chosen])
        return points

    def distances(self, points: Floats) -> Floats:
        """Return each point's distance to the surface, skipping boxes that cannot hold a nearer triangle."""
        all_points = np.arange(len(points))
        best = np.full(len(points), np.inf)
        pending = [(0, all_points, np.zeros_like(all_points))]
        while pending:
            level, point, box = pending.pop()
            self._pairs_left -= len(point)
            if self._pairs_left < 0:
                raise TooComplexError
            here, (low, high) = points[point], self._boxes[level]
            gap = _squared_length(np.clip(here, low[box], high[box]) - here)
            # Any corner within a box is a point of the surface, and so a bound on the distance.
            np.minimum.at(best, point, _squared_length(self._leaves[box << (self._depth - level), 0] - here))
            may_be_nearer = gap < best[point]
            point, box = point[may_be_nearer], box[may_be_nearer]
            if level == self._depth:
                np.minimum.at(best, point, _squared_distances(points[point], self._leaves[box]))
                continue
            point, box = point.repeat(2), np.stack([2 * box, 2 * box + 1], axis=1).ravel()
            for first in range(0, len(point), _MAX_PAIRS_AT_ONCE):
                part = slice(first, first + _MAX_PAIRS_AT_ONCE)
                pending.append((level + 1, point[part], box[part]))
        distances: Floats = np.sqrt(best)
        return distances


def check(spec: MeshCheck, context: CheckContext) -> CheckOutcome:
    expected = Surface(read_triangles(context.reference(spec.reference)))
    found = Surface(read_triangles(context.output(spec.path)))
    zero_at = spec.zero_at or spec.within
    distance = 0.0
    for source, target in ((found, expected), (expected, found)):
        try:
            # Without this weight, an output could lower its mean distance by repeating its correct parts.
            weight = max(source.area / expected.area, 1)
            one_way, is_complete = _one_way_distance(source, target, spec.metric, weight, cutoff=zero_at)
        except TooComplexError:
            return CheckOutcome(0, f"{spec.path} has too many overlapping triangles to be measured")
        distance = max(distance, one_way)
        if not is_complete:
            break
    score = 1.0 if distance <= spec.within else 0.0
    if spec.within < distance < zero_at:
        score = (zero_at - distance) / (zero_at - spec.within)
    figure = f"{'' if is_complete else 'at least '}{distance:.6g}"
    message = f"{spec.path} is at a {spec.metric.lower()} distance of {figure} from the reference"
    return CheckOutcome(score, f"{message}, {'within' if score == 1 else 'more than'} {spec.within:g}")


def _one_way_distance(
    source: Surface, target: Surface, metric: MeshMetric, weight: float, cutoff: float
) -> tuple[float, bool]:
    """Return the one-way distance, and whether every point was measured.

    Distant points are the slowest to measure, so it stops once the distance exceeds `cutoff`, where the
    score is 0.
    """
    points: Floats = source.samples(SAMPLES)
    if metric is MeshMetric.MAX:
        # Add the corners, because sampling by area would miss a thin spike.
        points = np.concatenate([points, source.corners()])
    distance = 0.0
    for first in range(0, len(points), _BATCH_SIZE):
        if distance > cutoff:
            return distance, False
        batch = target.distances(points[first : first + _BATCH_SIZE])
        if metric is MeshMetric.MAX:
            distance = max(distance, float(batch.max()))
        else:
            distance += weight * float(batch.sum()) / len(points)
    return distance, True


def read_triangles(source: CheckedFile) -> Floats:
    """Read a binary or text STL file into an array indexed by triangle, corner and axis."""
    with source.attribute_errors():
        triangles = _parse_stl(source.content(MAX_STL_BYTES))
        if len(triangles) > MAX_TRIANGLES:
            raise ContentError(f"has more than {MAX_TRIANGLES:,} triangles")
        if not (np.abs(triangles) <= _MAX_COORDINATE).all():
            raise ContentError("has a coordinate that is NaN or infinite")
        if not areas(triangles).any():
            raise ContentError("has no triangle with an area")
    return triangles


def areas(triangles: Floats) -> Floats:
    a, b, c = triangles.swapaxes(0, 1)
    doubled: Floats = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return doubled / 2


def _parse_stl(content: bytes) -> Floats:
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


def _leaf_order(centres: Floats, depth: int) -> Indices:
    """Order the triangles as the leaves of a balanced binary tree, repeating some to fill it.

    At each level, a group is split in half across its longest side.
    """
    order = np.arange(2**depth) % len(centres)
    for level in range(depth):
        groups = order.reshape(2**level, -1)
        longest = np.ptp(centres[groups], axis=1).argmax(axis=1)
        ranks = centres[groups, longest[:, None]].argsort(axis=1, kind="stable")
        order = np.take_along_axis(groups, ranks, axis=1).ravel()
    return order


def _squared_distances(points: Floats, triangles: Floats) -> Floats:
    a, b, c = triangles.swapaxes(0, 1)
    normal = np.cross(b - a, c - a)
    size = _squared_length(normal)
    is_above, nearest = size > 0, np.full(len(points), np.inf)
    for start, end in ((a, b), (b, c), (c, a)):
        edge, offset = end - start, points - start
        along = np.clip(_dot(offset, edge) / np.maximum(_squared_length(edge), 1e-150), 0, 1)
        nearest = np.minimum(nearest, _squared_length(offset - along[:, None] * edge))
        is_above &= _dot(np.cross(edge, offset), normal) > 0
    height = _dot(points - a, normal) ** 2 / np.where(is_above, size, 1)
    return np.where(is_above, height, nearest)


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("px,px->p", left, right)
    return products


def _squared_length(vectors: Floats) -> Floats:
    return _dot(vectors, vectors)
