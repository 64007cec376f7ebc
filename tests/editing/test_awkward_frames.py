"""Frames as scopes really record them, through the bundled model with its checks on."""

import cv2
import numpy as np
import pytest

from polyp_jax import build
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.storage.manifest import image_path, mask_path

pytestmark = pytest.mark.slow


def distance_to(mask):
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def with_polyps(centres, radius):
    image, mask = synthetic_frame(0)[0], np.zeros((320, 384), np.uint8)
    for centre in centres:
        cv2.circle(mask, centre, radius, 1, -1)
    mask = (mask > 0) & image.any(-1)
    return np.where(mask[..., None], image // [1, 2, 2], image).astype(np.uint8), mask


def full_hd():
    image, mask = (np.pad(each, [(0, 0), (624, 0), (0, 0)][: each.ndim]) for each in synthetic_frame(1, 1080, 1296))
    for line, text in enumerate(["ID: 0000", "2020/01/01", "10:15:32", "CF-H190 EH:A5"]):
        cv2.putText(image, text, (40, 90 + 70 * line), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (255, 255, 255), 3)
    return image, mask


def speck():
    image, mask = with_polyps([], 0)
    mask[150:152, 200:205] = True
    return image, mask


FRAMES = {
    "full-hd": full_hd,
    "speck": speck,
    "filling": lambda: (image := synthetic_frame(0)[0], image.any(-1)),
    "cut": lambda: with_polyps([(200, 15)], 45),
    "ten": lambda: with_polyps([(x, y) for x in range(80, 321, 60) for y in (120, 200)], 12),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    for name, draw in FRAMES.items():
        for kind, array in zip(("images", "masks"), draw(), strict=True):
            write_png(folder / "data" / kind / f"{name}.png", array)
    return folder / "bench", build(folder / "data", folder / "bench", variants="healthy,sham,size-30,position-20")


@pytest.mark.parametrize("name", FRAMES)
def test_an_edit_stays_near_the_polyp_and_off_the_border(built, name):
    (bench, manifest), (image, old) = built, FRAMES[name]()
    samples = {sample.variant: sample for sample in manifest.samples if sample.id == name}
    kept = [variant for variant in ("healthy", "size-30", "position-20") if samples[variant].verdict == "kept"]
    assert len(kept) == (0 if name == "filling" else 3)
    for variant in kept:
        edit, new = read_frame(image_path(bench, variant, name)), read_mask(mask_path(bench, variant, name))
        zone = 24 * max(old.shape) / 512 + 1
        if new.any():  # the tissue around the polyp follows it
            zone = 0.08 * max(old.shape) + 3 * max(distance_to(old)[new].max(), distance_to(new)[old].max())
        changed = (edit != image).any(-1)
        assert changed.any()
        assert not changed[~image.any(-1) | (distance_to(old | new) > zone)].any()
        assert len(samples[variant].transform) == (variant != "healthy") * (10 if name == "ten" else 1)


def test_a_polyp_that_fills_the_view_has_no_healthy_tissue_to_copy(built):
    reasons = [sample.reason for sample in built[1].samples if sample.id == "filling"]
    assert reasons == [None, *["the polyp fills the view, and leaves no healthy tissue to paint from"] * 4]


def test_only_polyps_on_the_views_edge_count_as_cut(built):
    assert {source.id for source in built[1].sources if source.cut} == {"cut", "filling"}
