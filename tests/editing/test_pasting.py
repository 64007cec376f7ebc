import numpy as np
import pytest

from polyp_jax.data.pixels import to_image, to_pixels
from polyp_jax.editing.compositing import paste
from polyp_jax.editing.geometry import shifted
from polyp_jax.editing.scene import Scene


@pytest.mark.parametrize(("relit", "expected"), [(False, [180, 120, 60]), (True, [90, 60, 30])])
def test_a_polyp_that_moves_into_half_the_light_is_half_as_bright(relit, expected):
    rows, columns = np.indices((256, 256))
    mask = np.hypot(rows - 128, columns - 60) < 20
    tissue = np.where(columns[..., None] < 128, [140, 120, 100], [70, 60, 50]).astype(np.uint8)
    scene = Scene(np.where(mask[..., None], np.uint8([180, 120, 60]), tissue), mask, np.ones_like(mask))
    canvas, moved = paste(scene, shifted(scene, [(3.0, 0.0)]), to_pixels(tissue), 12, 8, relit)
    assert np.median(to_image(canvas)[moved], axis=0) == pytest.approx(expected, abs=1)
