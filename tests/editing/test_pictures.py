"""Each picture edit does what its label says, on frames whose answer is known."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing import pictures
from polyp_jax.editing.light import to_levels, to_light
from polyp_jax.editing.pictures import PICTURE_EDITS
from polyp_metrics import InputError

FRAME = synthetic_frame(0, 270, 330)[0]
VIEW = FRAME.any(-1)
EVERY_EDIT = pytest.mark.parametrize("edit", PICTURE_EDITS.values(), ids=PICTURE_EDITS)


def flat(colour, side=400):
    return np.full((side, side, 3), colour, np.uint8), np.ones((side, side), bool)


def spread_of_a_dot(edit, level, side):
    """The standard deviations along the two main axes of the light that one dot leaves."""
    image, view = flat(0, side)
    image[side // 2 - 1 : side // 2 + 2, side // 2 - 1 : side // 2 + 2] = 200
    light = to_light(edit(image, view, level, 0))[..., 0]
    assert light.sum() == pytest.approx(9 * 0.578, rel=0.1)  # sRGB 200
    return np.sqrt(np.linalg.eigvalsh(np.cov(np.indices(light.shape).reshape(2, -1), aweights=light.ravel(), ddof=0)))


def test_light_follows_srgb_and_every_level_comes_back():
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, -1)
    assert to_light(levels).ravel()[[3 * 10, 3 * 118, 3 * 188]] == pytest.approx([0.003035, 0.1812, 0.5029], rel=1e-3)
    np.testing.assert_array_equal(to_levels(to_light(levels)), levels)


@EVERY_EDIT
def test_the_border_is_neither_changed_nor_read(edit):
    white_border = np.where(VIEW[..., None], FRAME, np.uint8(255))
    on_black, on_white = (edit(each, VIEW, 5, 0) for each in (FRAME, white_border))
    assert (on_black[~VIEW] == 0).all() and (on_white[~VIEW] == 255).all()
    np.testing.assert_array_equal(on_black[VIEW], on_white[VIEW])


@EVERY_EDIT
def test_each_level_changes_more_than_the_one_before(edit):
    changes = [np.square(edit(FRAME, VIEW, level, 1) - FRAME.astype(float)).mean() for level in range(1, 6)]
    assert changes[0] > 0 and (np.diff(changes) > 0).all()


@EVERY_EDIT
def test_odd_views_are_no_fault(edit):
    rng = np.random.default_rng(0)
    for shape, share in (((16, 16), 0), ((16, 16), 1), ((17, 90), 0.02), ((40, 16), 0.9)):
        image, view = rng.integers(0, 256, (*shape, 3), np.uint8), rng.random(shape) < share
        np.testing.assert_array_equal(edit(image, view, 3, 0)[~view], image[~view])


@pytest.mark.parametrize("edit", [pictures.defocus, pictures.motion, pictures.resolution])
def test_plain_tissue_stays_plain_up_to_the_edge(edit):
    image = np.where(VIEW[..., None], np.array([200, 110, 90], np.uint8), np.uint8(0))
    assert cv2.absdiff(edit(image, VIEW, 5, 0), image).max() <= 1


@pytest.mark.parametrize("side", [300, 600])
def test_blur_has_the_stated_share_of_the_view(side):
    """A disc of diameter d has a deviation of d / 4, and a line of length l has l / sqrt(12). The dot adds 2 / 3."""
    disc, line = np.hypot(0.04 * side / 4, np.sqrt(2 / 3)), np.hypot(0.08 * side / np.sqrt(12), np.sqrt(2 / 3))
    assert spread_of_a_dot(pictures.defocus, 4, side) == pytest.approx([disc, disc], rel=0.05)
    across, along = spread_of_a_dot(pictures.motion, 4, side)
    assert across < 1 and along == pytest.approx(line, rel=0.05)


def test_exposure_multiplies_light_and_not_levels():
    """sRGB 188 is half of white, 137 a quarter and 99 an eighth."""
    assert pictures.overexpose(*flat(137, 32), 2, 0)[0, 0].tolist() == [188] * 3
    assert pictures.underexpose(*flat(188, 32), 3, 0)[0, 0].tolist() == [99] * 3


def test_a_dark_view_is_no_darker_than_the_black_of_its_border():
    image = np.where(VIEW[..., None], np.array([60, 30, 20], np.uint8), np.uint8(12))
    dark = pictures.underexpose(image, VIEW, 5, 0)[VIEW]
    assert dark.min() >= 12 and dark.max() < 20


def test_blur_keeps_a_highlight_bright_and_makes_no_spots_on_overexposed_tissue():
    def gained(tissue):
        image, view = flat(tissue)
        image[198:203, 198:203] = 255
        return to_light(pictures.defocus(image, view, 4, 0)).sum(dtype=float) - to_light(image).sum(dtype=float)

    assert gained((200, 110, 90)) > 50 and abs(gained((240, 235, 228))) < 5


def test_a_cast_has_the_stated_imbalance_in_any_direction():
    greys = np.array([to_light(pictures.cast(*flat(137, 32), 3, seed))[0, 0] for seed in range(20)])
    assert greys.max(1) / greys.min(1) == pytest.approx(1.5, rel=0.02)
    assert set(greys.argmax(1)) == {0, 1, 2}


@pytest.mark.parametrize(("level", "share"), [(2, 0.01), (5, 0.08)])
def test_glare_whitens_the_stated_share(level, share):
    gained = to_light(pictures.glare(FRAME, VIEW, level, 0))[..., 2] - to_light(FRAME)[..., 2]
    assert (gained[VIEW] > 0.45).mean() == pytest.approx(share, rel=0.3)


@pytest.mark.parametrize("side", [300, 800])
def test_noise_has_the_stated_levels_on_mid_grey(side):
    assert pictures.noise(*flat(118, side), 3, 0).std() == pytest.approx(8, rel=0.05)


def test_a_lower_resolution_keeps_only_the_stripes_that_it_can_hold():
    def contrast(pairs):
        stripes = (128 + 60 * np.sin(np.arange(384) * 2 * np.pi * pairs / 384)).astype(np.uint8)
        image = np.broadcast_to(stripes[:, None], (384, 384, 3)).copy()
        return pictures.resolution(image, np.ones((384, 384), bool), 4, 0).std() / image.std()

    assert contrast(16) > 0.9 and contrast(128) < 0.1


def test_compression_is_pillows_jpeg():
    Image.fromarray(FRAME).save(file := io.BytesIO(), "JPEG", quality=20)
    ours = pictures.compression(FRAME, np.ones_like(VIEW), 3, 0)
    assert cv2.absdiff(ours, np.asarray(Image.open(file))).mean() < 0.5


@pytest.mark.parametrize("level", [0, 6])
def test_a_level_off_the_ladder_is_refused(level):
    with pytest.raises(InputError, match="the level of noise is 1 to 5"):
        pictures.noise(FRAME, VIEW, level, 0)
