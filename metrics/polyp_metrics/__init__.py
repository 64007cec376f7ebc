"""Scores for polyp segmentation, detection, tracking and robustness.

The names below are imported on first use, so that `polyp-metrics --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyp_metrics.detection import DetectionAccumulator, score_boxes, score_detection
    from polyp_metrics.errors import InputError
    from polyp_metrics.quality import score_quality
    from polyp_metrics.robustness import score_robustness, write_report
    from polyp_metrics.segmentation import DiceAccumulator, SegmentationAccumulator, score_masks, score_segmentation
    from polyp_metrics.stats.scores import Score
    from polyp_metrics.storage.results import Result, read_result
    from polyp_metrics.tracking import TrackingAccumulator, score_tracking, score_tracks

__version__ = "0.1.0"

__all__ = [
    "DetectionAccumulator",
    "DiceAccumulator",
    "InputError",
    "Result",
    "Score",
    "SegmentationAccumulator",
    "TrackingAccumulator",
    "read_result",
    "score_boxes",
    "score_detection",
    "score_masks",
    "score_quality",
    "score_robustness",
    "score_segmentation",
    "score_tracking",
    "score_tracks",
    "write_report",
]

_HOMES = {
    "detection": ("DetectionAccumulator", "score_boxes", "score_detection"),
    "errors": ("InputError",),
    "quality": ("score_quality",),
    "stats.scores": ("Score",),
    "storage.results": ("Result", "read_result"),
    "robustness": ("score_robustness", "write_report"),
    "segmentation": ("DiceAccumulator", "SegmentationAccumulator", "score_masks", "score_segmentation"),
    "tracking": ("TrackingAccumulator", "score_tracking", "score_tracks"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
