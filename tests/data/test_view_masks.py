import numpy as np
import pytest
from PIL import Image

from polyp_jax.data.view_masks import check_views, read_view
from polyp_metrics import InputError
from polyp_metrics.formats.images import write_png

VIEW = np.zeros((60, 80), bool)
VIEW[5:51, 21:75] = True


def test_one_file_serves_every_frame_and_a_folder_only_those_it_names(tmp_path):
    write_png(tmp_path / "a.png", VIEW)
    np.testing.assert_array_equal(read_view(tmp_path / "a.png", "b", VIEW.shape), VIEW)
    np.testing.assert_array_equal(read_view(tmp_path, "a", VIEW.shape), VIEW)
    assert read_view(tmp_path, "b", VIEW.shape) is None
    assert read_view(None, "a", VIEW.shape) is None


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("name", ["a.jpg", "a.JPG", "a.PNG", "a.bmp", "a.tif"])
def test_a_mask_reads_the_same_however_a_paint_program_saved_it(tmp_path, name, mode):
    Image.fromarray(VIEW).convert(mode).save(tmp_path / name)
    check_views(tmp_path, ["a", "b"])
    np.testing.assert_array_equal(read_view(tmp_path, "a", VIEW.shape), VIEW)


def test_a_mask_added_after_the_folder_was_read_is_seen(tmp_path):
    assert read_view(tmp_path, "a", VIEW.shape) is None
    write_png(tmp_path / "a.png", VIEW)
    assert read_view(tmp_path, "a", VIEW.shape) is not None


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (VIEW.T, "the view's size is 60 x 80, but a is 80 x 60"),
        (np.zeros_like(VIEW), "the view is empty"),
        (np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8), "not a mask"),
    ],
)
def test_a_file_that_cannot_be_the_view_is_refused(tmp_path, pixels, message):
    write_png(tmp_path / "a.png", pixels)
    with pytest.raises(InputError, match=f"a.png: {message}"):
        read_view(tmp_path, "a", VIEW.shape)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no PNG"),
        (["masks/Frame1.png"], "did you mean .*masks"),
        (["other.png"], "no frame for other.png; .* such as Frame1.png"),
        (["frame1.png"], "letter case counts, and the frame's id is Frame1"),
        (["Frame1.png", "Frame1.bmp"], "have the same stem"),
    ],
)
def test_masks_that_would_be_ignored_are_refused(tmp_path, names, message):
    for name in names:
        write_png(tmp_path / name, VIEW)
    with pytest.raises(InputError, match=message):
        check_views(tmp_path, ["Frame1"])


def test_a_missing_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        check_views(tmp_path / "absent", ["a"])
