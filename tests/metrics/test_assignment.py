"""The sparse matchers and overlaps against dense ones."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment

from polyp_metrics.formats import Annotations
from polyp_metrics.matching import assignment
from polyp_metrics.matching.assignment import best_total, match_frames
from polyp_metrics.matching.overlaps import Overlaps, find_overlaps


def random_weights(rng, size, whole):
    shape = rng.integers(1, size, 2)
    weights = rng.integers(1, 4, shape) if whole else rng.uniform(0.5, 1, shape)
    return weights * (rng.random(shape) < rng.uniform(1 / size, 5 / size))


@pytest.mark.parametrize("size", [6, 60])
def test_the_best_total_is_that_of_the_hungarian_method(size):
    rng = np.random.default_rng(size)
    for _ in range(100):
        matrix = random_weights(rng, size, whole=True)
        edges = np.nonzero(matrix)
        assert best_total(*edges, matrix[edges]) == matrix[linear_sum_assignment(-matrix)].sum()


@pytest.mark.parametrize("size", [6, 60])
@pytest.mark.parametrize("ties", [False, True])
def test_a_frame_is_matched_as_by_scipy_even_in_a_tie(size, ties):
    rng = np.random.default_rng(size)
    for _ in range(100):
        matrix = random_weights(rng, size, whole=ties).astype(float)
        edges, expected = np.nonzero(matrix), np.zeros(matrix.shape, bool)
        expected[linear_sum_assignment(-matrix)] = True
        frames = (np.zeros(n, int) for n in matrix.shape)
        assert (match_frames(*frames, Overlaps(*edges, matrix[edges]), matrix[edges]) == expected[edges]).all()


def test_frames_are_matched_whole_though_edges_are_taken_in_batches(monkeypatch):
    monkeypatch.setattr(assignment, "_EDGES_AT_ONCE", 17)
    rng = np.random.default_rng(0)
    blocks = [random_weights(rng, 10, whole=False) for _ in range(50)]
    matrix = block_diag(*blocks)
    edges, expected = np.nonzero(matrix), np.zeros(matrix.shape, bool)
    expected[linear_sum_assignment(-matrix)] = True
    frames = (np.repeat(np.arange(50), sizes) for sizes in np.transpose([block.shape for block in blocks]))
    assert (match_frames(*frames, Overlaps(*edges, matrix[edges]), matrix[edges]) == expected[edges]).all()


@pytest.mark.parametrize("first_frame", [0, 10**9 - 5])
def test_the_sweep_finds_every_overlap_and_none_across_frames(first_frame):
    rng = np.random.default_rng(0)
    frames = np.sort(rng.integers(0, 5, (2, 300))) + first_frame
    boxes = np.concatenate([rng.uniform(-200, 200, (2, 300, 2)), rng.exponential(40, (2, 300, 2))], axis=2).round()
    found = find_overlaps(*map(Annotations.from_arrays, frames, boxes), corner_areas=False)
    dense = np.zeros((300, 300))
    dense[found.truth, found.predicted] = found.iou
    assert dense == pytest.approx(coco_mask.iou(*boxes, [0] * 300) * (frames[0][:, None] == frames[1]), abs=1e-12)
