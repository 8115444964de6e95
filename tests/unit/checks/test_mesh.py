import itertools
import struct

import numpy as np
import pytest

from aos_operator.grading.checks import mesh
from aos_operator.grading.checks.mesh import Surface


def square(height=0.0, pieces=1):
    """The unit square."""
    triangles = []
    for x, y in itertools.product(range(pieces), repeat=2):
        a, b, c, d = (
            ((x + i) / pieces, (y + j) / pieces, height) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))
        )
        triangles += [(a, b, c), (a, c, d)]
    return triangles


def binary(triangles):
    records = (struct.pack("<12fH", 0, 0, 0, *itertools.chain(*it), 0) for it in triangles)
    return b"solid, as some programs begin".ljust(80) + struct.pack("<I", len(triangles)) + b"".join(records)


def text(triangles):
    loops = ("".join(f"   VERTEX {x:e} {y:e} {z:e}\r\n" for x, y, z in it) for it in triangles)
    facets = "".join(f" facet normal 0 0 0\r\n  outer loop\r\n{it}  endloop\r\n endfacet\r\n" for it in loops)
    return f"\ufeffsolid vertex part\r\n{facets}endsolid"


def test_one_surface_cut_and_saved_otherwise_is_at_no_distance(run_check):
    assert run_check("mesh", text(square(pieces=7)), binary(square()), within=1e-6).score == 1


@pytest.mark.parametrize("metric", ["Max", "Mean"])
@pytest.mark.parametrize(("height", "score"), [(0.125, 1), (0.375, 0.75), (0.75, 0), (9, 0)])
def test_the_score_falls_in_a_line(run_check, metric, height, score):
    result = run_check(
        "mesh", binary(square(height)), binary(square()), metric=metric, within=0.25, zeroAt=0.75
    )
    assert result.score == pytest.approx(score)


def test_a_missing_part_and_a_thin_spike_both_count(run_check):
    half = run_check("mesh", binary(square()[:1]), binary(square()), within=0.01, zeroAt=1)
    assert "distance of 0.707107" in half.message
    # Half of the area lies, on average, a third of its height from the diagonal.
    mean = run_check("mesh", binary(square()[:1]), binary(square()), metric="Mean", within=1e-9, zeroAt=1)
    assert 1 - mean.score == pytest.approx(0.5**0.5 / 6, rel=0.03)
    spiked = binary([*square(), ((0, 0, 0), (1e-9, 0, 0), (0, 0, 5))])
    assert run_check("mesh", spiked, binary(square()), within=1).score == 0


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (binary(square())[:-1], "not a whole STL"),
        (binary(square(float("nan"))), "NaN or infinite"),
        (text(square(1e200)), "NaN or infinite"),
        (binary([((0, 0, 0), (1, 1, 1), (2, 2, 2))]), "no triangle with an area"),
        (text(square()).replace("e+00", "e+x", 1), "three numbers"),
    ],
    ids=range(5),
)
def test_a_bad_mesh_scores_0_and_a_bad_reference_is_an_error(run_check, output, words):
    result = run_check("mesh", output, binary(square()), within=1e9)
    assert (result.score, words in result.message) == (0, True)
    assert run_check("mesh", binary(square()), output, within=1e9).score is None


def test_the_work_is_bounded(run_check, monkeypatch):
    monkeypatch.setattr(mesh, "_MAX_PAIRS", 1000)
    result = run_check("mesh", binary(square(pieces=4)), binary(square()), within=1)
    assert (result.score, "too many overlapping" in result.message) == (0, True)


@pytest.mark.parametrize("count", [1, 2, 37])
def test_distances_agree_with_a_dense_grid_on_every_triangle(count):
    random = np.random.default_rng(count)
    triangles = random.normal(size=(count, 1, 3)) + random.normal(size=(count, 3, 3)) / 2
    points, steps = random.normal(size=(40, 3)), 100
    weights = (
        np.array([(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)]) / steps
    )
    dense = (weights @ triangles).reshape(-1, 3)
    by_grid = np.array([np.linalg.norm(dense - point, axis=1).min() for point in points])
    exact = Surface(triangles).distances(points)
    assert (exact <= by_grid + 1e-12).all()
    assert exact == pytest.approx(by_grid, abs=0.01)


def test_repeating_what_is_right_does_not_hide_what_is_wrong(run_check):
    padded = binary(square() * 200 + square(height=100))
    assert run_check("mesh", padded, binary(square()), metric="Mean", within=1).score == 0
