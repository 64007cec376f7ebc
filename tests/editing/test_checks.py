import cv2
import numpy as np
import pytest

from polyp_jax.data.pixels import dilate
from polyp_jax.editing import checks
from polyp_jax.editing.change import Edit
from polyp_jax.editing.checks import Inspection, find_fault
from polyp_jax.editing.geometry import moved_masks, nudged
from polyp_jax.editing.scene import Scene
from polyp_metrics.storage.manifest import PolypMove


def disc(side, x, y, radius):
    return np.hypot(*(np.indices((side, side)) / side * 512 - [[[y]], [[x]]])) < radius


def texture(seed, side, sigma=2):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(512, 512)), (0, 0), sigma)
    return cv2.resize(noise / noise.std(), (side, side), interpolation=cv2.INTER_CUBIC)[..., None]


def tissue(seed, side):
    hue = texture(seed + 100, side, 5) * [1.5, -1.5, 0]
    return (([190, 120, 100] + 5 * texture(seed, side) + hue) * disc(side, 256, 256, 250)[..., None]).astype(np.uint8)


class Case:
    """A frame whose perfect removal is known, because the polyp was drawn on it."""

    def __init__(self, seed, side, x=256):
        self.side, self.clean = side, tissue(seed, side)
        self.mask = disc(side, x, 256, 60) & self.clean.any(-1)
        polyp = ([200, 90, 80] + 7 * texture(seed + 1, side)).astype(np.uint8)
        self.scene = Scene(np.where(self.mask[..., None], polyp, self.clean), self.mask)
        self.hole = disc(side, x, 256, 80) & self.clean.any(-1)

    def fault_of_fill(self, fill):
        image = np.where(self.hole[..., None], fill, self.scene.image).astype(np.uint8)
        return find_fault(self.scene, Edit(image, np.zeros_like(self.mask), hole=self.hole))

    def fault_of_shift(self, pixels):
        matrix = ((1.0, 0.0, pixels * self.side / 512), (0.0, 1.0, 0.0))
        polyp = self.scene.polyps[0]
        moves = (PolypMove(polyp.box, 1.0, (matrix[0][2] / polyp.box[2], 0.0), matrix, polyp.cut),)
        [mask] = moved_masks(self.scene, moves)
        moved = cv2.warpAffine(self.scene.image, np.array(matrix), mask.shape)
        return find_fault(self.scene, Edit(np.where(mask[..., None], moved, self.clean), mask, moves, hole=self.hole))


@pytest.fixture(params=[(0, 288), (1, 512), (2, 900)])
def case(request):
    return Case(*request.param)


def test_a_clean_edit_passes(case):
    assert case.fault_of_fill(case.clean) is None
    assert case.fault_of_fill(tissue(7, case.side)) is None
    assert case.fault_of_shift(25) is None
    assert find_fault(case.scene, Edit(case.scene.image, case.mask, nudged(case.scene), hole=case.hole)) is None


@pytest.mark.parametrize("strength", [1.0, 0.5])
def test_a_polyp_or_its_ghost_is_caught(case, strength):
    assert case.fault_of_fill(strength * case.scene.image + (1 - strength) * case.clean) == checks.LEFT_BEHIND


@pytest.mark.parametrize("step", [(10, 10, 10), (0, -10, 0)])
def test_a_seam_is_caught(case, step):
    assert case.fault_of_fill(case.clean + np.array(step)) == checks.SEAM


def test_a_flat_fill_is_caught(case):
    assert case.fault_of_fill(cv2.GaussianBlur(case.clean, (0, 0), 5 * case.side / 512)) == checks.FLAT


def test_a_blotchy_fill_is_caught_though_its_detail_is_right(case):
    blotches = texture(9, case.side, 6) * [14, -9, 8] * case.mask[..., None]
    assert case.fault_of_fill(case.clean + blotches) == checks.BLOTCHY


def test_paint_on_the_border_and_a_polyp_pushed_out_of_view_are_caught(case):
    painted = case.clean.copy()
    painted[3, 3] = 90
    for hole in (case.hole, None):
        assert find_fault(case.scene, Edit(painted, np.zeros_like(case.mask), hole=hole)) == checks.OUT_OF_VIEW
    assert case.fault_of_shift(270) == checks.OUT_OF_VIEW


def test_an_exposed_cut_edge_is_caught():
    cut = Case(0, 512, x=490)
    assert cut.fault_of_shift(-30) == checks.CUT_EXPOSED
    assert cut.fault_of_shift(10) is None


def test_the_detail_ratio_follows_the_fills_contrast():
    flat = np.array([190, 120, 100])
    scene = Scene((flat + 8 * texture(0, 512)).astype(np.uint8), disc(512, 256, 256, 100))
    hole = dilate(scene.mask, 20)
    image = np.where(hole[..., None], flat + 4 * texture(1, 512), scene.image).astype(np.uint8)
    assert Inspection.of(scene, image, hole, scene.mask & False).detail == pytest.approx(0.5, abs=0.04)
