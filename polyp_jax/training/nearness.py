"""How near painted tissue is to the training frames: a network that has memorised them paints copies."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from polyp_jax.data.pixels import Image, Mask, distance_to, resize

_SIDE = 96  # px along a frame's long side, at which frames are searched
_PATCH = 12  # px at that size
_FLAT = 1.0  # grey levels; a patch that varies less is like nothing, and not like everything


def patch_in(image: Image, hole: Mask, span: float) -> np.ndarray | None:
    """The middle of the hole, if most of that square is in it. `span` is the picture's side over the frame's."""
    side = round(len(hole) * _PATCH / (_SIDE * span))
    depth = distance_to(~np.pad(hole, 1))[1:-1, 1:-1]
    if depth.max() < max(1, side / 2):
        return None
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    square = cv2.getRectSubPix(image[..., 1].astype(np.float32), (side, side), (float(column), float(row)))
    return resize(square, _PATCH, _PATCH)


def nearest(patches: Sequence[np.ndarray], frames: Iterable[Image]) -> np.ndarray:
    """Each patch's highest correlation with any place in any frame, turned and mirrored in all eight ways.

    Smooth shading is taken out first, since every slope is like every other.
    """
    down, across = np.indices((_PATCH, _PATCH)).reshape(2, -1)
    shading = np.linalg.qr(np.stack([down**i * across**j for i in range(3) for j in range(3 - i)], 1))[0]
    shading = shading.astype(np.float32)

    def detail(rows: np.ndarray) -> np.ndarray:
        rows = rows - rows @ shading @ shading.T
        return rows / np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), _PATCH**2 * _FLAT**2))[:, None]

    turned = [np.rot90(each, turns) for patch in patches for each in (patch, patch.T) for turns in range(4)]
    wanted, best = detail(np.reshape(turned, (-1, _PATCH**2))), np.zeros(len(turned), np.float32)
    for frame in frames:
        height, width = (max(_PATCH, round(side * _SIDE / max(frame.shape))) for side in frame.shape[:2])
        places = sliding_window_view(resize(frame[..., 1].astype(np.float32), width, height), (_PATCH, _PATCH))
        best = np.maximum(best, (detail(places.reshape(-1, _PATCH**2)) @ wanted.T).max(0))
    return best.reshape(-1, 8).max(1)
