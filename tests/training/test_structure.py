import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from polyp_jax.training.structure import structure_loss

HOLE = np.pad(np.ones((1, 32, 32), bool), [(0, 0), (16, 16), (16, 16)])


def fold(degrees, offset=0):
    """A step from dark to light through the middle of the hole, or this many pixels beside it."""
    rows, columns = np.indices((64, 64)) - 31.5
    across = columns * np.cos(np.radians(degrees)) + rows * np.sin(np.radians(degrees))
    return np.where(across > offset, 0.3, -0.3).astype(np.float32)


def loss(painted, truth, hole=HOLE):
    images = (jnp.repeat(each[None, ..., None], 3, -1) for each in (painted, truth))
    return float(structure_loss(*images, jnp.asarray(hole))[0])


@pytest.mark.parametrize("degrees", [0, 45, 90, 120])
def test_a_sharp_fold_a_little_out_of_place_costs_less_than_fog(degrees):
    truth, misplaced = fold(degrees), fold(degrees, 2)
    fog = ndimage.gaussian_filter(truth, 4)
    squared_error = [np.square(each - truth)[HOLE[0]].mean() for each in (fog, misplaced)]
    assert squared_error[0] < squared_error[1]
    assert loss(fog, truth) > loss(misplaced, truth) > loss(truth, truth) == 0


def test_a_fold_where_there_is_none_costs_more_than_its_pixels():
    painted = fold(0)
    assert loss(painted, np.zeros_like(painted)) > 1.1 * np.abs(painted).mean()


def test_only_the_hole_counts():
    truth = fold(30)
    assert loss(np.where(HOLE[0], truth, 1), truth) == 0
    assert loss(-truth, truth, HOLE & False) == 0
