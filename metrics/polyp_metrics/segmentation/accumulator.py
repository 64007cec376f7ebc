"""Score arrays as they come, from a training loop in any framework."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, summarise
from polyp_metrics.storage.results import Result


class SegmentationAccumulator:
    """Collects each image's scores. It can be pickled, and merged with those of other processes."""

    def __init__(self, protocol: Protocol | str = "default") -> None:
        self.protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
        self.images: list[ImageScores] = []
        self._highest_byte = 0

    def update(self, truth: Any, prediction: Any, *, group: str = "all", names: Sequence[str] | None = None) -> None:
        """Add an image (H, W) or a batch (N, H, W), (N, 1, H, W) or (N, H, W, 1).

        The truth holds 0 and 1, or 0 and 255. The prediction is bool, float from 0 to 1, uint8 from 0 to 255, or
        0/1 labels of any wider integer type.
        """
        masks, maps = _as_masks(_as_batch(truth, "truth")), _as_maps(_as_batch(prediction, "prediction"))
        if masks.shape != maps.shape:
            raise InputError(f"the truth has shape {masks.shape} and the prediction {maps.shape}")
        if names is not None and len(names) != len(masks):
            raise InputError(f"{len(names)} names for {len(masks)} images")
        for mask, scores, name in zip(masks, maps, names or [""] * len(masks), strict=True):
            self.images.append(score_image(mask, scores, self.protocol, name, group))
        if maps.dtype == np.uint8:
            self._highest_byte = max(self._highest_byte, int(maps.max()))

    def merge(self, other: "SegmentationAccumulator") -> Self:
        """Add another accumulator's images to this one, and return this one."""
        if other.protocol != self.protocol:
            raise InputError(f"cannot merge scores made under {self.protocol} and {other.protocol}")
        self.images += other.images
        self._highest_byte = max(self._highest_byte, other._highest_byte)
        return self

    def result(self, bootstrap: Bootstrap | None = None) -> Result:
        """The scores so far. With `bootstrap`, each has an interval."""
        if not self.images:
            raise InputError("there are no images to score")
        if self._highest_byte == 1:
            raise InputError("no uint8 prediction exceeds 1 of 255; pass 0/1 labels as bool, and maps as floats")
        return summarise(self.images, self.protocol, bootstrap)


def score_masks(truth: Any, prediction: Any, protocol: Protocol | str = "default") -> Result:
    """Score an image or a batch at once. `SegmentationAccumulator.update` says which arrays are taken."""
    accumulator = SegmentationAccumulator(protocol)
    accumulator.update(truth, prediction)
    return accumulator.result()


def _as_batch(array: Any, name: str) -> np.ndarray:
    batch = as_numpy(array, name)
    if batch.ndim == 4 and 1 in (batch.shape[1], batch.shape[3]):
        batch = batch[:, 0] if batch.shape[1] == 1 else batch[..., 0]
    elif batch.ndim == 3 and batch.shape[2] == 1:
        batch = batch[..., 0]
    elif batch.ndim == 3 and batch.shape[2] <= 4 < batch.shape[0]:
        raise InputError(f"the {name} has shape {batch.shape}, like an image with channels; pass one channel")
    if batch.ndim not in (2, 3) or batch.size == 0:
        raise InputError(f"the {name} has shape {batch.shape}; pass (H, W), (N, H, W), (N, 1, H, W) or (N, H, W, 1)")
    return np.ascontiguousarray(batch if batch.ndim == 3 else batch[None])


def _as_masks(truth: np.ndarray) -> np.ndarray:
    masks = truth != 0
    if truth.dtype != bool and not np.isin(truth[masks], (1, 255)).all():
        raise InputError("the truth must hold only 0 and 1, or 0 and 255; threshold it, or check the arguments' order")
    return masks


def _as_maps(prediction: np.ndarray) -> np.ndarray:
    if prediction.dtype == np.uint8:
        return prediction
    low, high = prediction.min(), prediction.max()
    if not (low >= 0 and high <= 1):
        raise InputError(f"the prediction runs from {low} to {high}, not from 0 to 1; apply a sigmoid to logits")
    return prediction if prediction.dtype.kind == "f" else prediction.astype(np.uint8) * np.uint8(255)
