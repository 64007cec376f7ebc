import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from polyp_jax.data.pixels import distance_to


@pytest.mark.parametrize("shape", [(1, 4), (4, 1), (37, 61), (64, 64), (300, 401)])
def test_distances_equal_scipys_to_the_last_digit(shape):
    mask = np.random.default_rng(0).random(shape) < 0.002
    mask[0, 0] = True
    np.testing.assert_array_equal(distance_to(mask), distance_transform_edt(~mask).astype(np.float32))
