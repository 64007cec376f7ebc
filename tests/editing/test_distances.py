import numpy as np
import pytest
from scipy import ndimage

from polyp_jax.data.pixels import dilate, erode


@pytest.mark.parametrize("seed", range(6))
def test_dilation_and_erosion_are_scipys_distances_at_a_threshold(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        field = ndimage.gaussian_filter(rng.normal(size=rng.integers(2, 150, 2)), rng.choice([0, 2, 8]))
        mask = (field > np.quantile(field, rng.choice([0.1, 0.5, 0.9, 0.999])))[:, ::-1]
        radius = float(rng.choice([0, 0.7, 1, 1.5, 5, 13, rng.uniform(0, 30), 400]))
        np.testing.assert_array_equal(dilate(mask, radius), ndimage.distance_transform_edt(~mask) <= radius)
        np.testing.assert_array_equal(erode(mask, radius), ndimage.distance_transform_edt(mask) > radius)


def test_an_empty_mask_stays_empty_and_a_full_one_full():
    for operation in (dilate, erode):
        assert not operation(np.zeros((9, 7), bool), 3).any() and operation(np.ones((9, 7), bool), 3).all()
