"""A detector's score on each frame, which is what weaknesses, plots and false alarms are found from."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from polyp_metrics.detection.scores import F1
from polyp_metrics.formats.images import read_mask
from polyp_metrics.robustness.clusters import Values
from polyp_metrics.robustness.detectors.boxes import VariantBoxes
from polyp_metrics.robustness.drops import SampleScores, baseline_of
from polyp_metrics.storage.manifest import hole_path
from polyp_metrics.storage.variants import Variant

IOU = 0.5


def frame_counts(found: VariantBoxes) -> dict[str, list[int]]:
    """The hits, the false boxes and the true boxes of each frame."""
    return dict(zip(found.ids, found.counts().tolist(), strict=True))


def recall_of(found: VariantBoxes) -> Values:
    return {id: tp / truth for id, (tp, _, truth) in frame_counts(found).items() if truth}


def frame_f1(boxes: Mapping[str, VariantBoxes], variants: Mapping[str, Variant]) -> tuple[SampleScores, int]:
    """F1 on each frame with a polyp, and how many samples were left out of that.

    A fold can cut a mask in two, and shrinking can erase a speck. The truth then has another number of boxes than its
    baseline has, and a change in F1 is not the detector's doing.
    """
    counts = {name: frame_counts(boxes[name]) for name in variants if name in boxes and variants[name].role != "alarm"}
    values, carried, left_out = dict[str, Values](), dict[str, Values](), 0
    for name, own in counts.items():
        baseline = baseline_of(variants[name], counts)
        same = [id for id in own if own[id][2] and own[id][2] == counts[baseline].get(id, own[id])[2]]
        left_out += sum(bool(truth) for *_, truth in own.values()) - len(same)
        values[name] = {id: 2 * own[id][0] / sum(own[id]) for id in same}
        if variants[name].role == "edit":
            carried[name] = {id: _carried(boxes[baseline], boxes[name], id) for id in same if id in counts[baseline]}
    return SampleScores(F1, values, variants, carried), left_out


def alarms_in_holes(bench: Path, variant: str, boxes: Mapping[str, VariantBoxes]) -> tuple[Values, Values]:
    """Whether a false box has its centre in the hole: on the variant, and on the real frame."""
    filled, untouched = dict[str, float](), dict[str, float]()
    for id in boxes[variant].ids:
        hole = read_mask(hole_path(bench, variant, id))
        for alarms, found in ((filled, boxes[variant]), (untouched, boxes["real"])):
            rows = found.on(id)[1]
            false = found.boxes[rows[found.partners[rows] < 0]]
            x, y = (false[:, :2] + false[:, 2:] / 2).clip(0, np.subtract(hole.shape[::-1], 1)).astype(int).T
            alarms[id] = float(hole[y, x].any())
    return filled, untouched


def _carried(before: VariantBoxes, after: VariantBoxes, frame: str) -> float:
    """The F1 that the baseline's boxes would score on the edit, if each side were as many pixels off as it was.

    A box that is 10 px too wide is a hit on a large polyp and a miss on a small one, though nothing new went wrong.
    """
    (old, rows), (new, _) = before.on(frame), after.on(frame)
    # An edit keeps the polyps' order by size, which is enough to pair them.
    old, new = (own[np.argsort(side.true_boxes[own, 2:].prod(1))] for own, side in ((old, before), (new, after)))
    paired, hits = dict(zip(old.tolist(), new.tolist(), strict=True)), 0
    for row in rows[before.partners[rows] >= 0]:
        truth = after.true_boxes[paired[before.partners[row]]]
        box = truth + before.boxes[row] - before.true_boxes[before.partners[row]]
        sides = np.minimum(box[:2] + box[2:], truth[:2] + truth[2:]) - np.maximum(box[:2], truth[:2])
        shared = sides.clip(0).prod()
        hits += bool(shared) and shared >= (IOU - 1e-9) * (box[2:].prod() + truth[2:].prod() - shared)
    return float(2 * hits / (len(rows) + len(old)))
