"""What a whole procedure adds to detection: lesions, the delay to finding them, and runs of false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyp_metrics.detection.matches import FALSE, Matches


@dataclass(frozen=True, eq=False)
class Lesions:
    best_scores: np.ndarray
    """For each lesion, the highest score that hit it; minus infinity if none did."""
    delays: np.ndarray
    """For each lesion that was found, the frames from its first appearance to its first hit."""


def duration(groups: Sequence[Matches]) -> tuple[float, float]:
    """The number of frames and of minutes, each NaN unless it is known for every group."""
    frames = np.array([group.timeline.length for group in groups], float)
    rates = np.array([group.timeline.fps if group.timeline.video else None for group in groups], float)
    return float(frames.sum()), float(np.sum(frames / rates) / 60)


def find_lesions(group: Matches) -> Lesions | None:
    """None unless the group is a video whose truth says which lesion each box shows."""
    truth, predicted = group.truth, group.predicted
    objects = truth.counted[:, 0]
    if not group.timeline.video or (truth.lesions[objects] < 0).any():
        return None
    n = truth.lesions.max(initial=-1) + 1
    appears, first_hit, best = np.full(n, np.inf), np.full(n, np.inf), np.full(n, -np.inf)
    hits = predicted.partners >= 0
    np.minimum.at(appears, truth.lesions[objects], truth.frames[objects].astype(float))
    np.maximum.at(best, truth.lesions[predicted.partners[hits]], predicted.scores[hits])
    hits &= predicted.kept
    np.minimum.at(first_hit, truth.lesions[predicted.partners[hits]], predicted.frames[hits].astype(float))
    return Lesions(best, (first_hit - appears)[np.isfinite(first_hit)])


def false_alarm_frames(group: Matches) -> np.ndarray:
    predicted = group.predicted
    return np.unique(predicted.frames[predicted.kept & (predicted.outcomes[:, 0, 0] == FALSE)])


def count_alarms(group: Matches) -> tuple[int, int]:
    """The number of polyp-free frames with a false box, and the number of frames with a polyp."""
    with_polyp = np.unique(group.truth.frames[group.truth.counted[:, 0]])
    return int(np.sum(~np.isin(false_alarm_frames(group), with_polyp))), len(with_polyp)


def count_false_alarm_events(group: Matches) -> int:
    """A run of consecutive frames with a false box is one event. Frames that are not annotated are passed over."""
    frames, listed = false_alarm_frames(group), group.timeline.numbers
    steps = frames if listed is None else np.sort(listed).searchsorted(frames)
    return int(np.sum(np.diff(steps, prepend=-2) > 1))
