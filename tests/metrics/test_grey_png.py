"""The quick reader of grey PNG files gives the pixels that were saved, or stands aside."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_metrics.errors import InputError
from polyp_metrics.formats.grey_png import read_grey_png
from polyp_metrics.formats.images import read_map, write_png


def test_every_writer_gives_the_saved_levels(tmp_path):
    path, levels = tmp_path / "map.png", np.random.default_rng(0).integers(256, size=(300, 401), dtype=np.uint8)
    for save in (
        lambda: write_png(path, levels, software="polyp-jax"),
        lambda: cv2.imwrite(path, levels),
        lambda: Image.fromarray(levels).save(path, dpi=(72, 72)),
    ):
        save()
        assert np.array_equal(read_grey_png(path), levels)


def test_a_file_that_is_turned_or_not_plain_grey_is_left_to_the_general_reader(tmp_path):
    levels, path, exif = np.arange(12, dtype=np.uint8).reshape(3, 4), tmp_path / "map.png", Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(levels).save(path, exif=exif)
    assert np.array_equal(read_map(path), levels[::-1, ::-1])
    for mode in ("RGB", "P", "1", "LA", "I;16"):
        Image.fromarray(levels).convert(mode).save(path)
        assert read_grey_png(path) is None


def test_a_damaged_file_is_never_read_quickly(tmp_path, capfd):
    levels, path, buffer = np.pad(np.full((3, 3), 200, np.uint8), 4), tmp_path / "map.png", io.BytesIO()
    Image.fromarray(levels).save(buffer, "PNG")
    whole = buffer.getvalue()
    flipped = [whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:at] for at in range(len(whole)))]:
        path.write_bytes(damaged)
        assert read_grey_png(path) is None
    assert not capfd.readouterr().err
    path.write_bytes(whole[:50])
    with pytest.raises(InputError, match="cannot read the image"):
        read_map(path)
