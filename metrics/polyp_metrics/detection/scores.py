"""The detection scores. Each is computed from a `summary.Totals`, or from many resamples at once in `bootstrap`."""

import math
from functools import partial

import numpy as np

from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import mean_of_defined

_cost = partial(Score, range=(0, math.inf), higher_is_better=False)

PRECISION = Score("precision", lambda c: c.tp / (c.tp + c.fp), label="Precision")
RECALL = Score("recall", lambda c: c.tp / c.truth, label="Recall")
F1 = Score("f1", lambda c: 2 * c.tp / (c.tp + c.fp + c.truth), label="F1")

# The slice picks some of COCO's ten IoU thresholds.
AP50 = Score("ap50", lambda c: c.average_precision(np.s_[:1]), label="AP50")
AP75 = Score("ap75", lambda c: c.average_precision(np.s_[5:6]), label="AP75")
AP = Score("ap", lambda c: c.average_precision(np.s_[:]), label="AP")
AP_SMALL = Score("ap_small", lambda c: c.ap_by_size["small"].mean(), label="AP (small)")
AP_MEDIUM = Score("ap_medium", lambda c: c.ap_by_size["medium"].mean(), label="AP (medium)")
AP_LARGE = Score("ap_large", lambda c: c.ap_by_size["large"].mean(), label="AP (large)")

CLASS_F1 = Score("classification_f1", lambda c: c.mean_over_classes(F1), label="Class F1")
MAP50 = Score("map50", lambda c: c.mean_over_classes(AP50), label="mAP50")
MAP = Score("map", lambda c: c.mean_over_classes(AP), label="mAP")

FP_PER_FRAME = _cost("fp_per_frame", lambda c: c.fp / c.frames, label="FP/frame")
FP_PER_MINUTE = _cost("fp_per_minute", lambda c: c.fp / c.minutes, label="FP/minute")
ALARM_RATE = Score("alarm_rate", lambda c: c.alarms / c.healthy_frames, label="Alarm rate", higher_is_better=False)
EVENTS_PER_MINUTE = _cost("events_per_minute", lambda c: c.events / c.minutes, label="Events/minute")

LESION_RECALL = Score("lesion_recall", lambda c: c.found / c.lesions, label="Lesion recall")
DELAY_FRAMES = _cost("delay_frames", lambda c: c.total_delay / c.found, label="Delay (frames)")
MEDIAN_DELAY_FRAMES = _cost("delay_frames_median", lambda c: _median(c.delays), label="Median delay (frames)")
DELAY_SECONDS = _cost("delay_seconds", lambda c: mean_of_defined(c.delay_seconds), label="Delay (s)")
MEDIAN_DELAY_SECONDS = _cost("delay_seconds_median", lambda c: _median(c.delay_seconds), label="Median delay (s)")

BOX_SCORES = (PRECISION, RECALL, F1, AP50, AP)
"""These are also given for each class."""
SCORES = (
    *(PRECISION, RECALL, F1, AP50, AP75, AP, AP_SMALL, AP_MEDIUM, AP_LARGE, CLASS_F1, MAP50, MAP),
    *(FP_PER_FRAME, FP_PER_MINUTE, ALARM_RATE, EVENTS_PER_MINUTE),
    *(LESION_RECALL, DELAY_FRAMES, MEDIAN_DELAY_FRAMES, DELAY_SECONDS, MEDIAN_DELAY_SECONDS),
)
RESAMPLED_SCORES = (*BOX_SCORES, CLASS_F1, FP_PER_FRAME, FP_PER_MINUTE, LESION_RECALL, DELAY_FRAMES)


def _median(values: list[float]) -> float | None:
    return float(np.median(values)) if values else None
