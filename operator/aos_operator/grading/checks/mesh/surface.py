"""The exact distance from points to a set of triangles, through a tree of boxes."""

import numpy as np
from numpy.typing import NDArray

from aos_operator.grading.checks.mesh.stl import Floats, areas

Indices = NDArray[np.intp]

_MOST_PAIRS_AT_ONCE = 50_000  # bounds the memory
_MAX_PAIRS = 200_000_000  # bounds the time, alike on every machine


class TangledError(Exception):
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
                raise TangledError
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
