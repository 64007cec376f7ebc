import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_metrics.formats.images import write_png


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
