"""Drawn frames for the demo and the tests. They resemble colonoscopy, and are no evidence about any model."""

from pathlib import Path

import cv2
import numpy as np

from polyp_jax.data.pixels import Image, Mask, Plane
from polyp_metrics.formats.images import write_png


def synthetic_frame(seed: int, height: int = 320, width: int = 384) -> tuple[Image, Mask]:
    """Folds of mucosa that recede to a lumen, one shaded polyp, and an octagonal view."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((height, width), np.float32)
    y, x = (rows - height / 2) / (height / 2), (columns - width / 2) / (height / 2)

    def clouds(cells: int) -> Plane:
        coarse = rng.standard_normal((cells, cells)).astype(np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    side = rng.uniform(0, 2 * np.pi)
    from_lumen = np.hypot(x + 0.5 * np.cos(side), y + 0.5 * np.sin(side)) + 0.04 * clouds(5)
    folds = (2.2 * np.sqrt(np.abs(from_lumen)) + rng.random()) % 1
    light = (0.12 + 0.8 * np.tanh(1.3 * from_lumen**2)) * (0.95 - 0.12 * folds**2) * (1 + 0.03 * clouds(9))
    vessels = np.exp(-((clouds(12) + 0.4 * clouds(30)) ** 2) / 0.01) * (clouds(6) > -0.3)
    mucosa = np.array([245, 150, 118]) * rng.uniform(0.95, 1.04, 3)
    colour = cv2.GaussianBlur(light, (0, 0), height / 250)[..., None] * mucosa
    colour *= 1 - vessels[..., None] * np.array([0.04, 0.14, 0.12])

    across, down = rng.uniform(0.2, 0.3, 2)
    u, v = (x - 0.35 * np.cos(side)) / across, (y - 0.35 * np.sin(side)) / down
    radius = np.hypot(u, v) + 0.04 * clouds(10)
    dome = np.sqrt(np.clip(1 - radius**2, 0, 1))
    colour *= (1 - 0.4 * np.exp(-(((radius - 1) / 0.16) ** 2)) * np.clip(0.7 + 0.4 * v, 0, 1))[..., None]
    body = ((0.66 + 0.33 * dome - 0.07 * v) * (1 + 0.025 * clouds(height // 4)))[..., None] * mucosa * [1.02, 0.9, 0.9]
    shine = np.exp(-((u + 0.15) ** 2 + (v + 0.3) ** 2) / 0.012) * (1.3 + 0.5 * clouds(height // 4))
    cover = np.clip((1 - radius) / 0.05 + 0.5, 0, 1)[..., None]
    colour = cover * (body + 170 * shine[..., None]) + (1 - cover) * colour + rng.normal(0, 1.2, colour.shape)

    half_width = 0.93 * width / height
    view = (np.abs(y) < 0.96) & (np.abs(x) < half_width) & (np.abs(x) + np.abs(y) < half_width + 0.6)
    return (np.clip(colour, 0, 255) * view[..., None]).astype(np.uint8), (radius < 1) & view


def write_synthetic(folder: Path, count: int, height: int = 320, width: int = 384) -> None:
    """A data set of `count` frames, in `images/` and `masks/`."""
    for index in range(count):
        for kind, array in zip(("images", "masks"), synthetic_frame(index, height, width), strict=True):
            write_png(folder / kind / f"synthetic-{index}.png", array)
