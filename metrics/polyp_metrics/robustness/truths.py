"""The true masks of one frame in every variant, with all that is worked out from them once for all segmenters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_mask
from polyp_metrics.robustness.outlines import Rings, rings_of
from polyp_metrics.segmentation.scores import SegmentedImage
from polyp_metrics.storage.manifest import Source, hole_path, mask_path
from polyp_metrics.storage.variants import Variant

_FOUND = 0.1  # A polyp is missed if less than this share of it is marked.
_SPECK = 0.01  # of the largest part of a mask. Published masks have stray pixels, which are no polyps.


@dataclass(frozen=True, eq=False)
class Truth:
    """`reshaped_from` names the baseline, if an edit changed its mask. Both then have `rings`."""

    mask: np.ndarray
    polyps: Sequence[np.ndarray] = ()  # the flat indices of each one's pixels, if there are several
    hole: np.ndarray | None = None  # if only that is scored
    reshaped_from: str | None = None
    rings: Rings | None = None

    def missed(self, image: SegmentedImage) -> float | None:
        """The share of the frame's polyps that a prediction misses."""
        if not image.has_polyp:
            return None
        if not self.polyps:
            return float(image.tp < _FOUND * (image.tp + image.fn))
        missed = [np.count_nonzero(image.predicted.take(pixels)) < _FOUND * len(pixels) for pixels in self.polyps]
        return float(sum(missed) / len(missed))


def read_truths(
    bench: Path, source: Source, variants: Sequence[Variant], baselines: Mapping[str, str]
) -> dict[str, Truth]:
    """The truth of each of the variants that this frame kept."""
    truths: dict[str, Truth] = {}
    for variant in variants:
        mask = np.ascontiguousarray(read_mask(mask_path(bench, variant.name, source.id)))
        if variant.region == "hole":
            truths[variant.name] = Truth(mask, hole=_read_hole(hole_path(bench, variant.name, source.id), mask))
        elif (same := truths.get(baselines[variant.name])) and same.hole is None and np.array_equal(same.mask, mask):
            truths[variant.name] = same  # Most of a full suite leaves the mask alone, and needs no copy of it.
        else:
            truths[variant.name] = Truth(mask, _polyps(mask, source.polyps))
    edits = {each.name: baselines[each.name] for each in variants if each.role == "edit"}
    reshaped = {name: base for name, base in edits.items() if base in truths and _reshaped(truths[base], truths[name])}
    for name in {*reshaped, *reshaped.values()}:
        truths[name] = replace(truths[name], reshaped_from=reshaped.get(name), rings=rings_of(truths[name].mask))
    return truths


def _reshaped(before: Truth, after: Truth) -> bool:
    if before is after or before.hole is not None or after.hole is not None or before.mask.shape != after.mask.shape:
        return False
    return bool(before.mask.any() and after.mask.any())


def _polyps(mask: np.ndarray, count: int) -> list[np.ndarray]:
    """The `count` largest parts of a mask. A fold can cut one polyp in two, so the parts alone do not say how many."""
    if count < 2:
        return []
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    parts = [part for part in np.argsort(-areas)[:count] if areas[part] >= _SPECK * areas.max()]
    return [np.flatnonzero(labels == part + 1) for part in parts] if len(parts) > 1 else []


def _read_hole(path: Path, truth: np.ndarray) -> np.ndarray:
    hole = read_mask(path)
    if hole.shape != truth.shape or not (hole & ~truth).any():
        raise InputError(f"{path}: is not a hole in this frame's healthy tissue")
    return hole & ~truth
