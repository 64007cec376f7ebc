import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

from polyp_jax.data.overlay import overlay_text
from polyp_jax.data.view import clear_of_rim, field_of_view
from polyp_metrics.formats.datasets import find_frames, read_pair

SCREENS = runpy.run_path(str(Path(__file__).with_name("screens.py")))
NO_POLYP = np.zeros((300, 400), bool)


def octagon():
    rows, columns = np.indices((300, 400))
    y, x = np.abs(rows - 150), np.abs(columns - 240)
    return (y < 140) & (x < 140) & (x + y < 220)


def frame(view, border=0):
    return np.where(view[..., None], np.uint8([200, 110, 90]), np.uint8(border))


def assert_is(found, view):
    assert not (found & ~view).any()
    assert found.sum() > 0.99 * view.sum()


@pytest.mark.parametrize("border", [0, 11, 22])
def test_the_view_leaves_out_a_black_or_grey_border_and_its_text(border):
    image = frame(octagon(), border)
    cv2.putText(image, "12:30 ID 42", (2, 150), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
    assert_is(field_of_view(image, NO_POLYP), octagon())


def test_a_black_lumen_that_meets_the_border_stays_in_view():
    image = frame(octagon())
    image[5:120, 200:260] = 0
    assert field_of_view(image, NO_POLYP)[25:120, 200:260].all()


@pytest.mark.parametrize("colour", [(0, 0, 0), (10, 170, 140)])
def test_a_black_or_green_inset_is_out_of_view(colour):
    image, view = frame(octagon()), octagon()
    image[200:, :200], view[200:, :200] = colour, False
    assert_is(field_of_view(image, NO_POLYP), view)


def test_a_thumbnail_beside_the_view_is_out_of_it():
    image = frame(octagon())
    image[20:80, 10:70] = (200, 110, 90)
    assert_is(field_of_view(image, NO_POLYP), octagon())


def test_a_frame_with_no_border_is_all_view_and_a_black_frame_has_none():
    assert field_of_view(frame(~NO_POLYP), NO_POLYP).all()
    assert not field_of_view(frame(NO_POLYP), NO_POLYP).any()


@pytest.mark.parametrize("colour", [(64, 64, 64), (128, 128, 128), (10, 20, 70), (235, 235, 235)])
def test_a_side_panel_and_a_status_bar_that_touch_the_view_are_out_of_it(colour):
    image, view = frame(octagon()), octagon()
    image[:, :101] = colour
    image[275:], view[275:] = (40, 90, 90), False
    assert_is(field_of_view(image, NO_POLYP), view)


def test_of_two_pictures_the_view_is_the_one_with_the_polyp():
    left, right, polyp = NO_POLYP.copy(), NO_POLYP.copy(), NO_POLYP.copy()
    left[20:280, 10:170], right[20:280, 200:390], polyp[130:170, 70:110] = True, True, True
    assert_is(field_of_view(frame(left | right), polyp), left)


def test_a_large_frames_view_is_exact_to_the_pixel():
    view = np.zeros((1080, 1920), bool)
    view[31:1043, 701:1858] = True
    np.testing.assert_array_equal(field_of_view(frame(view), np.zeros_like(view)), view)


def test_the_rim_is_four_pixels_wide_at_512_and_the_frames_edge_has_none():
    view, clear = np.zeros((2, 512, 512), bool)
    view[:, 100:], clear[:, 104:] = True, True
    np.testing.assert_array_equal(clear_of_rim(view), clear)


@pytest.mark.parametrize("fault", SCREENS["FAULTS"])
@pytest.mark.parametrize("shape", SCREENS["SHAPES"])
def test_the_view_of_a_composed_screen_is_the_one_it_was_composed_with(shape, fault):
    shade = cv2.resize(np.random.default_rng(0).uniform(0.55, 1, (6, 6)), (200, 200), interpolation=cv2.INTER_CUBIC)
    image, view = SCREENS["screen"]((shade[..., None] * (220, 120, 95)).astype(np.uint8), shape, fault, seed=0)
    found = field_of_view(image, np.zeros_like(view))
    assert (found & ~view).sum() < 0.01 * view.sum()
    assert (view & ~found).sum() < 0.03 * view.sum()


def awkward_frame(rng):
    height, width = rng.choice([1, 2, 16, 17, 40, 97, 530], 2).tolist()
    image = np.full((height, width, 3), rng.choice([0, 20, 128, 255]), np.uint8)
    match rng.integers(4):
        case 1:
            image = rng.integers(0, 256, image.shape, np.uint8)
        case 2:
            image = cv2.resize(rng.integers(0, 256, (3, 4, 3), np.uint8), (width, height))
        case 3:
            for corners in rng.integers(0, [width, height], (5, 2, 2)).tolist():
                cv2.rectangle(image, *corners, rng.integers(0, 256, 3).tolist(), -1)
    polyp = rng.random((height, width)) < rng.choice([0, 0.01, 1])
    return (image, polyp) if rng.integers(2) else (image.transpose(1, 0, 2)[::-1], polyp.T[::-1])


@pytest.mark.filterwarnings("error")
def test_any_frame_gives_masks_of_its_own_size_and_does_not_change():
    for seed in range(150):
        image, polyp = awkward_frame(np.random.default_rng(seed))
        image.flags.writeable = polyp.flags.writeable = False
        view = field_of_view(image, polyp)
        for mask in (view, clear_of_rim(view), overlay_text(image, view)):
            assert (mask.shape, mask.dtype) == (polyp.shape, bool), seed
            assert not (mask & ~view).any(), seed


def test_real_polyps_lie_in_the_view(real_data):
    for each in find_frames(real_data / "polyps/train")[::50]:
        image, polyp = read_pair(each)
        assert field_of_view(image, polyp)[polyp].mean() > 0.95, each.id
