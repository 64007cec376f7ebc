import math

import cv2
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from polyp_metrics import InputError
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.quality import crop_around, frechet_distance, kid, ms_ssim, psnr, square_around


def texture(height, width, seed=0):
    rng = np.random.default_rng(seed)
    coarse = cv2.resize(rng.uniform(0, 255, (9, 9, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(coarse + rng.normal(0, 6, coarse.shape), 0, 255).astype(np.uint8)


def distortions(image):
    patched, cornered, one_channel = image.copy(), image.copy(), image.copy()
    patched[40:110, 61:130] = image[50:120, 20:89]
    cornered[-30:, :25] = 255
    one_channel[70:90, 80:83, 2] = 0
    return [patched, cornered, one_channel, cv2.blur(image, (7, 7)), image // 2, np.roll(image, 3, axis=1)]


def peer_ms_ssim(a, b):
    torch, peer = pytest.importorskip("torch"), pytest.importorskip("pytorch_msssim")
    return peer.ms_ssim(*(torch.tensor(each).permute(2, 0, 1)[None].double() for each in (a, b))).item()


@pytest.mark.parametrize("size", [(161, 161), (176, 192), (203, 170)])
def test_ms_ssim_agrees_with_pytorch_msssim(size):
    image = texture(*size)
    for other in distortions(image):
        assert ms_ssim(image, other) == pytest.approx(peer_ms_ssim(image, other), abs=1e-5)
    white = np.full_like(image, 255)
    assert ms_ssim(white, white - 9) == pytest.approx(peer_ms_ssim(white, white - 9), abs=1e-5)


def test_ms_ssim_agrees_with_pytorch_msssim_on_real_frames(real_data):
    for dataset in ("Kvasir", "CVC-ClinicDB"):
        image, mask = read_pair(find_frames(real_data / "polyps/test" / dataset)[0])
        other = np.where(mask[..., None], cv2.blur(image, (25, 25)), image)
        assert ms_ssim(image, other) == pytest.approx(peer_ms_ssim(image, other), abs=1e-5)


def test_ms_ssim_is_1_for_a_copy_and_0_for_a_negative():
    image = texture(180, 200)
    assert ms_ssim(image, image.copy()) == 1
    assert ms_ssim(image, 255 - image) == 0


def test_psnr_is_the_one_worked_by_hand():
    a, b = np.zeros((2, 2, 3), np.uint8), np.zeros((2, 2, 3), np.uint8)
    assert psnr(a, b) == math.inf
    b[0, 0, 0] = 255
    assert psnr(a, b) == pytest.approx(10 * math.log10(12))


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (texture(160, 300), texture(160, 300), "161 pixels on each side, not 300 x 160"),
        (texture(170, 170), texture(170, 171), "differ in size"),
        (texture(170, 170) / 255, texture(170, 170), "must be uint8"),
    ],
)
def test_frames_that_cannot_be_compared_are_refused(a, b, message):
    with pytest.raises(InputError, match=message):
        ms_ssim(a, b)


@pytest.mark.parametrize("seed", range(3))
def test_frechet_distance_agrees_with_sqrtm(seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=(n, 24)) @ (np.eye(24) + rng.normal(0, 0.1, (24, 24))) + n / 1000 for n in (300, 200))
    one, other = np.cov(x.T), np.cov(y.T)
    wanted = np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(one + other - 2 * scipy.linalg.sqrtm(one @ other).real)
    assert frechet_distance(x, y) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("shape", [(2, 5), (20, 384), (200, 16)])
def test_frechet_distance_has_its_closed_forms_at_any_rank(shape):
    x = np.random.default_rng(0).normal(3, 10, shape)
    assert frechet_distance(x, x) == frechet_distance(x, x[::-1]) == 0
    assert frechet_distance(x, x + 0.5) == pytest.approx(shape[1] / 4)
    assert frechet_distance(x, 2 * x - x.mean(0)) == pytest.approx(x.var(0, ddof=1).sum())


def test_kid_is_the_one_worked_by_hand():
    # The kernel is 1 within x and 8 within y. Across, it is 8 and 27 from x's first row, and 1 and 8 from its second.
    x, y = np.array([[2, 0], [0, 2]]), np.array([[1, 0], [2, 1]])
    assert kid(x, y).value == 1 + 8 - 2 * (8 + 27 + 1 + 8) / 4
    assert kid(x, y, paired=True).value == 1 + 8 - 2 * (27 + 1) / 2
    assert kid(x, y).interval is None


def looped_kid(x, y, labels):
    def mean(a, b):
        rows = range(len(labels))
        return np.mean([(a[i] @ b[j] / a.shape[1] + 1) ** 3 for i in rows for j in rows if labels[i] != labels[j]])

    return mean(x, x) + mean(y, y) - 2 * mean(x, y)


def test_kid_over_clusters_is_a_plain_jackknife(monkeypatch):
    monkeypatch.setattr("polyp_metrics.quality.distributions._ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    x, y, labels = rng.normal(size=(25, 3)), rng.normal(1, 1, (25, 3)), np.arange(25) % 11
    without = [looped_kid(x[labels != each], y[labels != each], labels[labels != each]) for each in range(11)]
    value, reach = looped_kid(x, y, labels), 2.228138852 * np.sqrt(10 * np.var(without))
    found = kid(x, y, paired=True, clusters=labels.tolist())
    assert (found.value, *found.interval) == pytest.approx((value, value - reach, value + reach))


@pytest.mark.parametrize("paired", [False, True])
def test_kid_is_unbiased_and_its_interval_covers_the_truth(paired):
    # The rows of x are -1 or 1 on each axis, and y is x shifted, so the truth is a sum over the 16 corners.
    corners = np.array([[1 if number >> bit & 1 else -1 for bit in range(4)] for number in range(16)])
    terms = [(1, corners, corners), (1, corners + 0.5, corners + 0.5), (-2, corners, corners + 0.5)]
    truth = sum(sign * np.mean((a @ b.T / 4 + 1) ** 3) for sign, a, b in terms)
    rng, found = np.random.default_rng(0), []
    for _ in range(600):
        x, y = rng.choice(corners, 100), rng.choice(corners, 100)
        found.append(kid(x, (x if paired else y) + 0.5, paired=paired))
    assert np.mean([each.value for each in found]) == pytest.approx(truth, rel=0.03)
    assert 0.92 <= np.mean([each.interval[0] <= truth <= each.interval[1] for each in found]) <= 0.98


def test_only_the_paired_kid_of_a_set_with_itself_is_0():
    x = np.random.default_rng(0).normal(size=(30, 8))
    assert kid(x, x, paired=True).value == pytest.approx(0, abs=1e-12)
    assert kid(x, x).value < -0.1


@pytest.mark.parametrize("distance", [frechet_distance, kid])
@pytest.mark.parametrize("y", [np.ones((1, 3)), np.ones((4, 2)), np.ones(3), np.full((4, 3), np.nan)])
def test_bad_features_are_refused(distance, y):
    with pytest.raises(InputError, match="features"):
        distance(np.eye(3), y)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data(), st.integers(1, 120), st.integers(1, 120))
def test_the_square_holds_the_mask_and_lies_in_the_frame(data, height, width):
    points = data.draw(st.lists(st.tuples(st.integers(0, height - 1), st.integers(0, width - 1)), min_size=1))
    mask = np.zeros((height, width), bool)
    mask[tuple(np.transpose(points))] = True
    rows, columns = square_around(mask)
    assert 0 <= rows.start < rows.stop <= height and 0 <= columns.start < columns.stop <= width
    assert mask[rows, columns].sum() == mask.sum()
    if np.ptp(points, axis=0).max() < min(height, width):
        assert rows.stop - rows.start == columns.stop - columns.start


def test_the_crop_is_centred_with_a_quarter_more_than_the_mask():
    image, mask = texture(200, 300), np.zeros((200, 300), bool)
    mask[60:100, 100:180] = True
    assert square_around(mask) == np.s_[30:130, 90:190]
    np.testing.assert_array_equal(crop_around(image, mask, 100), image[30:130, 90:190])
    assert crop_around(image, mask).shape == (224, 224, 3)
    large, wide = texture(300, 300), np.zeros((300, 300), bool)
    wide[140:160, 50:250] = True
    np.testing.assert_array_equal(crop_around(large, wide), large[25:275, 25:275])
    with pytest.raises(InputError, match="not empty"):
        square_around(mask & False)
