"""The choices that a detection score depends on."""

import math
from dataclasses import dataclass

from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers


@plain_numbers
@dataclass(frozen=True)
class DetectionProtocol:
    iou_threshold: float = 0.5
    """For every score but AP, which has COCO's own thresholds."""
    score_threshold: float | None = None
    """Predictions below it are left out of every score but AP and FROC, which sweep over all thresholds."""
    one_lesion_per_video: bool = False
    """Count all of a video's truth as one lesion, for data without track ids."""

    def __post_init__(self) -> None:
        if not 0 < self.iou_threshold <= 1:
            raise InputError(f"the IoU threshold must be above 0 and at most 1, not {self.iou_threshold}")
        if self.score_threshold is not None and not math.isfinite(self.score_threshold):
            raise InputError(f"the score threshold must be a finite number, not {self.score_threshold}")
