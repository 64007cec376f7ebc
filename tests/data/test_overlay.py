import cv2
import numpy as np
import pytest

from polyp_jax.data.overlay import overlay_text
from polyp_jax.data.pixels import dilate
from polyp_metrics.formats.datasets import find_frames, read_pair

SIZE = 530, 620
EVERYWHERE = np.ones(SIZE, bool)


def printed(ink, colour=(255, 255, 255), tissue=(190, 100, 80)):
    """Shaded, grainy tissue under `ink`, saved as JPEG."""
    rng, cover = np.random.default_rng(0), ink[..., None] / np.float32(255)
    shade = cv2.resize(rng.uniform(0.7, 1, (5, 5)), ink.shape[::-1]) + rng.normal(0, 0.01, ink.shape)
    image = (shade[..., None] * tissue * (1 - cover) + cover * colour).clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 1)[..., ::-1]


def ink_of(*lines, scale=1):
    ink = np.zeros(np.multiply(SIZE, scale), np.uint8)
    for row, line in enumerate(lines):
        origin = 60 * scale, (100 + 24 * row) * scale
        cv2.putText(ink, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55 * scale, 255, scale, cv2.LINE_AA)
    return ink


def assert_covers(found, ink, reach=12):
    assert found[ink > 127].all()
    assert not (found & ~dilate(ink > 127, reach)).any()


@pytest.mark.parametrize("colour", [(255, 255, 255), (210, 210, 210), (255, 255, 0), (0, 255, 0), (0, 255, 255)])
def test_white_and_coloured_digits_are_found_with_little_around_them(colour):
    ink = ink_of("12/03/2019", "10:42:07")
    assert_covers(overlay_text(printed(ink, colour), EVERYWHERE), ink)


def test_text_is_found_in_a_large_frame():
    ink = ink_of("CF-H190L", scale=2)
    assert_covers(overlay_text(printed(ink), np.ones(ink.shape, bool)), ink, reach=24)


def test_two_digits_count_only_below_a_longer_line():
    assert not overlay_text(printed(ink_of("27")), EVERYWHERE).any()
    ink = ink_of("12/03/2019", "27")
    assert_covers(overlay_text(printed(ink), EVERYWHERE), ink)


def test_a_gauge_of_squares_is_found():
    ink = ink_of()
    for left in range(20, 80, 15):
        ink[300:312, left : left + 12] = 255
    assert_covers(overlay_text(printed(ink), EVERYWHERE), ink)


def test_text_outside_the_view_is_left_out():
    view = EVERYWHERE.copy()
    view[:, :100] = False
    found = overlay_text(printed(ink_of("12/03/2019")), view)
    assert found.any()
    assert not found[:, :100].any()


@pytest.mark.parametrize("seed", range(5))
def test_scattered_highlights_are_not_text(seed):
    rng, ink = np.random.default_rng(seed), ink_of()
    for centre in rng.integers(100, 400, (150, 2)).tolist():
        cv2.ellipse(ink, centre, rng.integers(1, [8, 4]).tolist(), rng.uniform(0, 180), 0, 360, 255, -1, cv2.LINE_AA)
    assert not overlay_text(printed(ink), EVERYWHERE).any()


def test_a_level_row_of_round_highlights_is_not_text():
    ink = ink_of()
    for x in range(100, 200, 15):
        cv2.circle(ink, (x, 200), 5, 255, -1, cv2.LINE_AA)
    assert not overlay_text(printed(ink), EVERYWHERE).any()


def test_a_streak_of_dye_on_blue_tissue_is_not_text():
    ink = ink_of()
    ink[200:208, 100:160] = 255
    assert not overlay_text(printed(ink, (30, 80, 150), tissue=(90, 100, 115)), EVERYWHERE).any()


def test_real_frames_without_print_have_no_text(real_data):
    for frame in find_frames(real_data / "polyps/train/CVC-ClinicDB")[::20]:
        image, polyp = read_pair(frame)
        assert not overlay_text(image, np.ones_like(polyp)).any(), frame.id
