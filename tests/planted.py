"""A benchmark of drawn shapes, and segmenters whose flaws are known because they were put there."""

import zlib

import cv2
import numpy as np
from scipy import ndimage

from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.storage.manifest import (
    Manifest,
    PolypMove,
    Sample,
    Settings,
    Source,
    image_path,
    mask_path,
    write_manifest,
)
from polyp_metrics.storage.variants import LADDER_VARIANTS, PAPER_VARIANTS

SHAPE = (144, 176)
NAMES = "real healthy control size-30 position-20 control-fill control-move control-hide scale-30 scale-50 scale-70"
NAMES += " scale-150 scale-200 relocate-centre relocate-periphery hide-1 hide-3 hide-5 defocus-1 defocus-3 defocus-5"
NAMES += " noise-1 noise-5"
VARIANTS = {name: (PAPER_VARIANTS | LADDER_VARIANTS)[name] for name in NAMES.split()}
_MIDDLE = np.array(SHAPE[::-1]) / 2


def build(bench, frames=12, variants=VARIANTS):
    sources, samples = [], []
    for index in range(frames):
        generator, name = np.random.default_rng(index), f"f{index}"
        radius, centre = generator.uniform(13, 30), _MIDDLE + generator.uniform(-20, 20, 2)
        tissue = generator.integers(-25, 25, (*SHAPE, 1)) + np.array([150, 80, 70])
        for variant in variants.values():
            scale, place = _plan(variant, centre, index)
            mask = _blob(place, radius * scale, index) & (not variant.removes_polyp)
            if variant.kind == "hide":
                mask[:, : int(np.quantile(np.nonzero(mask)[1], 0.15 * variant.level))] = False
            image = (tissue + 50 * mask[..., None]).astype(np.uint8)
            image = cv2.GaussianBlur(image, (0, 0), 0.3 * variant.level) if variant.kind == "defocus" else image
            write_png(image_path(bench, variant.name, name), image)
            write_png(mask_path(bench, variant.name, name), mask)
            move = PolypMove((0, 0, 1, 1), scale, (0, 0), ((1, 0, 0), (0, 1, 0)), False)
            samples.append(Sample(name, variant.name, 0, transform=(move,)))
            if variant.name == "real":
                sources.append(Source(name, "shapes", name, name, *SHAPE[::-1], 1, float(mask.mean()), False))
    listed = tuple(variants), tuple(sources), tuple(samples)
    write_manifest(bench, Manifest(Settings(0, "none", 2), *listed, True, definitions=variants))
    return bench


def predict(bench, out, segmenter):
    """`segmenter` is given the true mask and the frame's path."""
    for path in bench.glob("*/masks/*.png"):
        variant = path.parent.parent.name
        write_png(out / variant / path.name, segmenter(read_mask(path), image_path(bench, variant, path.stem)))
    return out


def perfect(truth, path):
    return truth


def grown(pixels, shape=cv2.MORPH_ELLIPSE):
    """A negative number shrinks the mask."""
    kernel = cv2.getStructuringElement(shape, (2 * abs(pixels) + 1,) * 2)
    return lambda truth, path: (cv2.dilate if pixels > 0 else cv2.erode)(truth.astype(np.uint8), kernel) > 0


def shifted(down, right):
    return lambda truth, path: np.roll(truth, (down, right), (0, 1))


def blind_to_small(truth, path):
    return truth & (truth.mean() > 0.012)


def blind_at_the_periphery(truth, path):
    return truth & bool(truth.any() and np.hypot(*(ndimage.center_of_mass(truth) - _MIDDLE[::-1])) < 40)


def fails_under_blur(truth, path):
    return truth & (cv2.Laplacian(read_frame(path), cv2.CV_32F).std() > 20)


def random_errors(seed, miss=0.1):
    """Each sample is grown or shrunk, shifted, and sometimes missed, whatever its variant."""

    def segment(truth, path):
        generator = np.random.default_rng([seed, zlib.crc32(f"{path.parent.parent.name}/{path.name}".encode())])
        marked = grown(int(generator.integers(-2, 4)))(truth, path) & (generator.random() > miss)
        return shifted(*generator.integers(-4, 5, 2))(marked, path)

    return segment


def _plan(variant, centre, index):
    side = 1 if index % 2 else -1
    scale = {"scale": variant.level, "size": 100 + 25 * side}.get(variant.kind, 100) / 100
    places = {
        "relocate-centre": _MIDDLE,
        "relocate-periphery": np.add(_MIDDLE, (55 * side, 20)),
        "position-20": centre + 6,
    }
    return scale, places.get(variant.name, centre + 0.5 * (variant.role == "control"))


def _blob(centre, radius, turn):
    y, x = np.indices(SHAPE) - centre[::-1, None, None]
    angle = np.arctan2(y, x) + turn
    return np.hypot(x, y) < radius * (1 + 0.2 * np.cos(2 * angle) + 0.1 * np.sin(3 * angle))
