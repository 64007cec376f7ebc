import numpy as np
import pytest

from polyp_jax.data.fill import fold_fill, smooth_fill

ROWS, COLUMNS = np.indices((128, 128))
HOLE = np.hypot(ROWS - 64, COLUMNS - 64) < 20


def fold(degrees):
    across = (ROWS - 64) * np.cos(np.radians(degrees)) + (COLUMNS - 64) * np.sin(np.radians(degrees))
    return (np.tanh(across / 2)[..., None] * [0.5, 0.4, 0.3]).astype(np.float32)


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 125])
def test_a_straight_fold_is_carried_through_the_hole(degrees):
    truth = fold(degrees)
    ours, smooth = (np.abs(fill(truth, ~HOLE) - truth)[HOLE].mean() for fill in (fold_fill, smooth_fill))
    assert ours < 0.03 < 0.1 < smooth


@pytest.mark.parametrize("seed", range(8))
def test_known_pixels_stay_and_unknown_ones_are_never_read(seed):
    rng = np.random.default_rng(seed)
    side = int(rng.choice([16, 32, 96]))
    pixels = rng.uniform(-1, 1, (side, side, 3)).astype(np.float32)
    known = np.kron(rng.random((4, 4)) < seed / 7, np.ones((side // 4,) * 2)) > 0
    filled = fold_fill(np.where(known[..., None], pixels, np.nan), known)
    assert np.isfinite(filled).all()
    assert np.array_equal(filled[known], pixels[known])
    assert np.array_equal(filled, fold_fill(pixels, known))
