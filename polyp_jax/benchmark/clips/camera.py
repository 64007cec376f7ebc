"""The camera's drift. It looks at a part of the source's view, so that it never needs tissue from beyond it."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from polyp_jax.data.pixels import Mask, bounding_box
from polyp_metrics.storage.manifest import PolypMove

Matrix = Float[np.ndarray, "2 3"]  # source pixel centre -> new pixel centre

FPS = 25
_ZOOM, _BREATHING = 1.15, 0.015
_RIM = 0.01  # of the view, on each side, which is too dark to show
_SWAYS = np.array([0.4, 0.9, 2.1])  # cycles a second: the hand, the bowel and the pulse
_STRENGTHS = np.array([0.65, 0.28, 0.07])


def camera_path(view: Mask, polyps: Mask, frames: int, seed: int) -> Float[np.ndarray, "frames 2 3"]:
    """A matrix for each frame. The path leans towards the polyps, so that one near the edge stays in view."""
    rng, seconds = np.random.default_rng(seed), np.arange(frames)[:, None, None] / FPS
    phases = seconds * _SWAYS * rng.uniform(0.8, 1.2, (3, 3)) + rng.random((3, 3))
    waves = np.sin(2 * np.pi * phases) @ _STRENGTHS
    zoom = _ZOOM + _BREATHING * waves[:, 2:]
    (centre, size), (target, _) = _centre_and_size(view), _centre_and_size(polyps)
    lean, room = np.clip((target - centre) / size, -0.5, 0.5), size * ((1 - 1 / zoom) / 2 - _RIM)
    looked_at = centre + room * (lean + (1 - np.abs(lean)) * waves[:, :2])
    return np.concatenate([zoom[..., None] * np.eye(2), (centre - zoom * looked_at)[..., None]], axis=2)


def as_seen(move: PolypMove, camera: Matrix) -> PolypMove:
    """The move and then the camera, as one move, so that the polyp is resampled once."""
    (a, b, c), (d, e, f) = (camera @ np.vstack([move.matrix, [0, 0, 1]])).tolist()
    return replace(move, scale=a, matrix=((a, b, c), (d, e, f)))


def _centre_and_size(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    corner, size = np.reshape(bounding_box(mask), (2, 2))
    return corner + (size - 1) / 2, size
