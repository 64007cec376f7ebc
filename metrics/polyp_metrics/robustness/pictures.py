"""Frames as the page shows them: a JPEG, with outlines that are drawn over it and can be hidden."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from polyp_metrics.robustness.clusters import Key
from polyp_metrics.robustness.drops import SampleScores
from polyp_metrics.robustness.weaknesses import SMALLEST_LOSS, Diagnosis

_WORST_LOSSES = 4
_FULL_SIZE = 2048
_MOST_OUTLINES = 300  # A map of noise has thousands.


@dataclass(frozen=True)
class Picture:
    """`outlines` holds SVG paths by name. They, `width` and `height` are in the frame's own pixels."""

    jpeg: bytes
    width: int
    height: int
    caption: str
    outlines: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """A variant of a frame that a model got wrong. It is the last of `pictures`, after what it is compared with."""

    id: str
    variant: str
    pictures: Sequence[Picture]


def worst_losses(own: SampleScores, diagnosis: Diagnosis) -> Iterator[Key]:
    """The samples to show: one for a control that hurts, one for each of the first weaknesses, and then the worst."""
    losses = {v: own.losses(v) for v in own.with_role("control") + own.with_role("edit")}
    harm = sorted(diagnosis.doubtful_controls, key=lambda control: -control.loss)[:1]
    # A weakness is shown where it begins. Its strongest level is often a picture in which nobody could see a polyp.
    levels = [*harm, *(max(w.breaks, key=lambda level: level.loss) for w in diagnosis.weaknesses)]
    edits = [(variant, frame) for variant in own.with_role("edit") for frame in losses[variant]]
    choices = [[(level.step.variant, frame) for frame in level.frames] for level in levels] + [edits] * _WORST_LOSSES
    shown: set[str] = set()
    for choice in choices:
        left = [(losses[variant][frame], frame, variant) for variant, frame in choice if frame not in shown]
        if len(shown) < _WORST_LOSSES and left and (worst := max(left))[0] >= SMALLEST_LOSS:
            shown.add(worst[1])
            yield worst[2], worst[1]


def picture_of(image: np.ndarray, caption: str, longest: int = _FULL_SIZE) -> Picture:
    buffer = io.BytesIO()
    Image.fromarray(shrink(image, longest) if max(image.shape) > longest else image).save(buffer, "JPEG", quality=85)
    return Picture(buffer.getvalue(), image.shape[1], image.shape[0], caption)


def trace(mask: np.ndarray) -> str:
    """The outlines of a bool mask, as an SVG path."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    longest = sorted(contours, key=len, reverse=True)[:_MOST_OUTLINES]
    return "".join(f"M{' '.join(map(str, cv2.approxPolyDP(each, 0.7, True).ravel().tolist()))}z" for each in longest)


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    factor = longest / max(image.shape[:2])
    size = max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)
