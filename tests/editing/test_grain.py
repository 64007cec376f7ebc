import numpy as np
import pytest

from polyp_jax.editing.grain import with_grain


def frame(strength=1.0):
    """A bright, noisy left part and a dark, quiet right part, with a smoothly filled hole in each."""
    rng, left = np.random.default_rng(0), np.arange(512)[None, :, None] < 400
    zone = np.zeros((400, 512), bool)
    zone[100:300, 100:250] = zone[100:300, 440:500] = True
    noise = strength * rng.normal(size=(400, 512, 3)) * np.where(left, 0.04, 0.01) * ~zone[..., None]
    return (noise + np.where(left, 0.5, -0.5)).astype(np.float32), zone


def grain(picture, donors, zone):
    return (with_grain(picture.copy(), donors, zone, 6, np.random.default_rng(1)) - picture) * zone[..., None]


def test_a_fill_gets_the_grain_of_tissue_of_its_own_colour():
    picture, zone = frame()
    found = grain(picture, ~zone, zone)
    assert found[100:300, 100:250].std() == pytest.approx(0.04, rel=0.1)
    assert found[100:300, 440:500].std() == pytest.approx(0.01, rel=0.1)


def test_nothing_is_borrowed_from_a_polyp_or_from_glare():
    picture, zone = frame()
    donors, picture = ~zone, picture - 0.5
    picture[20:60, 20:60], donors[20:60, 20:60] = 50, False
    for column in range(10, 380, 60):
        picture[340:350, column : column + 10] = 1
    assert np.abs(grain(picture, donors, zone)).max() < 0.3


def test_no_grain_is_made_up_where_the_frame_has_none_to_lend():
    picture, zone = frame(0.0)
    assert np.abs(grain(picture, ~zone, zone)).max() < 1e-3
    assert np.abs(grain(frame()[0], zone & False, zone)).max() < 1e-6


def test_a_highlight_from_red_tissue_is_not_cyan_on_grey_tissue():
    _, zone = frame()
    picture = np.where(zone[..., None], [-0.3, -0.35, -0.4], [0.9, -0.2, -0.4]).astype(np.float32)
    picture[::16, ::16][~zone[::16, ::16]] = 0.9
    filled = with_grain(picture, ~zone, zone, 6, np.random.default_rng(1))[zone]
    assert filled[:, 1].max() > 0.3
    assert (filled[:, 0] > filled[:, 1] - 0.01).all()
