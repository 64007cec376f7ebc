"""Dice and related scores, under each protocol that polyp papers use. See docs/segmentation.md."""

from polyp_metrics.segmentation.accumulator import DiceAccumulator, SegmentationAccumulator, score_masks
from polyp_metrics.segmentation.folders import score_segmentation
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap
from polyp_metrics.segmentation.tables import comparison_table, image_table, segmentation_table

__all__ = [
    "Bootstrap",
    "DiceAccumulator",
    "Protocol",
    "SegmentationAccumulator",
    "comparison_table",
    "image_table",
    "score_masks",
    "score_segmentation",
    "segmentation_table",
]
