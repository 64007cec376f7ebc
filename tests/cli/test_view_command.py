import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from polyp_metrics.formats.images import read_frame, read_mask, software_of, write_png

VIEW, POLYP, OWN = np.zeros((3, 120, 160), bool)
VIEW[10:110, 40:150], POLYP[50:70, 80:100], OWN[20:100, 50:140] = True, True, True
FRAME = np.where(VIEW[..., None], np.uint8([200, 110, 90]), np.uint8(0))


@pytest.fixture
def data(tmp_path):
    for name in "ab":
        write_png(tmp_path / f"data/images/{name}.png", FRAME)
        write_png(tmp_path / f"data/masks/{name}.png", POLYP)
    return tmp_path / "data"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "views"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_view_writes_each_mask_and_a_picture_with_its_outline(command, data, out):
    status, printed, _ = command("view", data, "--out", out)
    assert status == 0
    assert "Wrote 2 pictures" in printed
    np.testing.assert_array_equal(read_mask(out / "masks/b.png"), VIEW)
    wanted = FRAME.copy()
    wanted[VIEW], wanted[11:109, 41:149] = (0, 255, 0), (200, 110, 90)
    np.testing.assert_array_equal(read_frame(out / "pictures/b.png"), wanted)


def test_a_limit_does_not_make_the_masks_of_later_frames_spare(command, data, out, tmp_path):
    write_png(tmp_path / "own/b.png", OWN)
    assert command("view", data, "--out", out, "--limit", 1, "--view", tmp_path / "own")[0] == 0
    assert [path.name for path in (out / "masks").iterdir()] == ["a.png"]


def test_a_given_mask_replaces_the_view_of_its_own_frame_only(command, data, out, tmp_path):
    write_png(tmp_path / "own/a.png", OWN)
    assert command("view", data, "--out", out, "--view", tmp_path / "own")[0] == 0
    np.testing.assert_array_equal(read_mask(out / "masks/a.png"), OWN)
    np.testing.assert_array_equal(read_mask(out / "masks/b.png"), VIEW)


@pytest.mark.parametrize("keeps_signature", [False, True])
@pytest.mark.parametrize("passed_back", [False, True])
def test_a_corrected_mask_is_kept_and_drawn(command, data, out, keeps_signature, passed_back):
    command("view", data, "--out", out)
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", software_of(out / "masks/a.png") if keeps_signature else "Paint")
    Image.fromarray(OWN).save(out / "masks/a.png", pnginfo=text)
    before = files_in(out / "masks")
    status, _, error = command("view", data, "--out", out, *["--view", out / "masks"] * passed_back)
    assert status == 0
    assert "kept your own masks for a" in error
    assert files_in(out / "masks") == before
    assert read_frame(out / "pictures/a.png")[20, 90].tolist() == [0, 255, 0]


def test_a_given_mask_does_not_overwrite_a_corrected_one(command, data, out, tmp_path):
    write_png(out / "masks/a.png", OWN)
    write_png(tmp_path / "all.png", VIEW)
    status, _, error = command("view", data, "--out", out, "--view", tmp_path / "all.png")
    assert status != 0
    assert "was edited" in error
    np.testing.assert_array_equal(read_mask(out / "masks/a.png"), OWN)


@pytest.mark.parametrize("case", ["the data", "beside a data set", "a link", "a given mask", "another's picture"])
def test_no_input_or_other_file_is_overwritten(command, data, out, tmp_path, case):
    arguments = [data, "--out", out]
    if case == "the data":
        arguments = [data, "--out", data / "images/.."]
    elif case == "beside a data set":
        arguments = [tmp_path, "--out", out]
    elif case == "a link":
        out.mkdir()
        (out / "masks").symlink_to(data / "masks")
    else:
        write_png(out / "pictures/b.png", OWN)
        arguments += ["--view", out / "pictures"] * (case == "a given mask")
    before = files_in(tmp_path)
    status, _, error = command("view", *arguments)
    assert status != 0
    assert "overwritten" in error or "mixed with the data" in error
    assert files_in(tmp_path) == before


def test_a_mask_of_the_wrong_size_is_named(command, data, out, tmp_path):
    write_png(tmp_path / "small.png", OWN[::2, ::2])
    status, _, error = command("view", data, "--out", out, "--view", tmp_path / "small.png")
    assert status != 0
    assert "small.png: the view's size is 80 x 60, but a is 160 x 120" in error


def test_a_black_frame_gets_a_warning_and_no_mask(command, data, out):
    write_png(data / "images/a.png", np.zeros_like(FRAME))
    status, _, error = command("view", data, "--out", out)
    assert status == 0
    assert "found no view, and wrote no mask, for a" in error
    assert [path.name for path in (out / "masks").iterdir()] == ["b.png"]
