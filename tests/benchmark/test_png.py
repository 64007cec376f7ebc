import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_jax.benchmark.png import write_png
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.turns import side_by_side


@pytest.mark.parametrize("seed", range(12))
def test_pillow_and_libpng_read_back_the_pixels(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "a.png"
    image = rng.integers(256, size=(*rng.integers(1, 90, 2), 3), dtype=np.uint8)[::-1, :, ::-1]  # any strides
    for array, wanted in ((image, image), (image[..., 0] > 99, 255 * (image[..., 0] > 99))):
        write_png(path, array)
        Image.open(path).verify()
        np.testing.assert_array_equal(Image.open(path), wanted)
        read = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        np.testing.assert_array_equal(read[..., ::-1] if read.ndim == 3 else read, wanted)


def test_the_bytes_are_the_same_on_every_thread(tmp_path):
    for array in synthetic_frame(0):
        side_by_side(lambda name, array=array: write_png(tmp_path / f"{name}.png", array), range(40))
        assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
