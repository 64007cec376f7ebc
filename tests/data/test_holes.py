import numpy as np
import pytest
from scipy import ndimage

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import boundary_band, polyp_hole, training_hole
from polyp_jax.data.pixels import bounding_box
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.data.window import Window

EVERYWHERE = np.ones((400, 512), bool)
GREY = np.full((400, 512, 3), 120, np.uint8)


def square(top, left, side):
    mask = np.zeros_like(EVERYWHERE)
    mask[top : top + side, left : left + side] = True
    return mask


def test_the_hole_is_the_polyp_dilated_by_20_px_at_512():
    polyp = square(100, 200, 50)
    np.testing.assert_array_equal(polyp_hole(polyp, EVERYWHERE), ndimage.distance_transform_edt(~polyp) <= 20)
    twice = polyp.repeat(2, 0).repeat(2, 1)
    assert bounding_box(polyp_hole(twice, np.ones_like(twice))) == (360, 160, 180, 180)


def test_the_band_runs_6_px_outside_and_2_px_inside():
    row = boundary_band(square(100, 200, 50), EVERYWHERE)[125]
    assert np.flatnonzero(row).tolist() == [*range(194, 202), *range(248, 256)]


def test_a_cut_side_has_no_band_and_a_tiny_polyp_keeps_a_core():
    view = EVERYWHERE.copy()
    view[:, :200] = False
    assert np.flatnonzero(boundary_band(square(100, 200, 50), view)[125]).tolist() == list(range(248, 256))
    assert (square(100, 200, 3) & ~boundary_band(square(100, 200, 3), EVERYWHERE)).any()


@pytest.mark.parametrize("seed", range(10))
def test_a_training_hole_lies_on_tissue_and_clear_of_the_polyp(seed):
    image, polyp = synthetic_frame(seed, 160, 192)
    hole = training_hole(image, polyp, image.any(-1), np.random.default_rng(seed))
    assert hole.sum() > 30
    assert not (hole & ~image.any(-1)).any()
    assert ndimage.distance_transform_edt(~polyp)[hole].min() > 2


def test_a_healthy_frame_gets_a_hole_and_a_frame_full_of_polyp_none():
    rng = np.random.default_rng(0)
    assert training_hole(GREY, ~EVERYWHERE, EVERYWHERE, rng).any()
    assert not training_hole(GREY, EVERYWHERE, EVERYWHERE, rng).any()


def test_training_holes_lie_across_a_fold():
    image = GREY.copy()
    image[:, 400:] = 40
    holes = [training_hole(image, square(20, 20, 50), EVERYWHERE, np.random.default_rng(seed)) for seed in range(20)]
    assert sum(hole[:, 394:406].any() for hole in holes) >= 18  # one in five would, if placed evenly


def test_the_smooth_fill_continues_a_ramp_and_never_reads_the_hole():
    ramp = np.broadcast_to(np.linspace(-1, 1, 512, dtype=np.float32)[None, :, None], (400, 512, 3)).copy()
    hole = square(150, 200, 101)
    filled = smooth_fill(np.where(hole[..., None], np.float32(np.nan), ramp), ~hole)
    np.testing.assert_array_equal(filled[~hole], ramp[~hole])
    assert np.abs(filled - ramp).max() < 0.05


@pytest.mark.parametrize("seed", range(20))
def test_a_window_holds_its_whole_zone(seed):
    rng = np.random.default_rng(seed)
    zone = np.zeros(rng.integers(16, 300, 2), bool)
    (top, bottom), (left, right) = (np.sort(rng.integers(0, side, 2)) for side in zone.shape)
    zone[top : bottom + 1, left : right + 1] = True
    window = Window.around(zone, 32, 64)
    assert window.x <= left <= right < window.x + window.side
    assert window.y <= top <= bottom < window.y + window.side
    assert window.spread(np.ones((32, 32, 3), np.float32), zone.shape)[zone] == pytest.approx(1, abs=1e-5)
