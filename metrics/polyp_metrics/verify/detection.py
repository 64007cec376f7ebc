"""Score the same detections with pycocotools, and find the first frame in which its result differs from ours."""

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from polyp_metrics.detection.classes import comparable_classes
from polyp_metrics.detection.matches import AREAS, COCO_IOUS, Matches, match_pair, object_areas, scored_rows
from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.detection.ranking import rank
from polyp_metrics.detection.summary import summarise
from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.inputs import Inputs
from polyp_metrics.formats.names import class_labels
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.storage.results import ratio
from polyp_metrics.verify.verdict import OURS, Verdict, differences, make_verdict

PEER = "pycocotools"
_COCO_MAX_DETS = 100
_OUTCOMES = {-1: "ignored", 0: "a false positive", 1: "a hit"}


def verify_detection(truth: Path, predictions: Path, options: ReadOptions) -> Verdict:
    """Check the outcome of every prediction at every COCO threshold, and the scores over all groups."""
    inputs = Inputs(truth, predictions, options)
    pairs, notes = list(inputs), inputs.notes
    groups = [match_pair(pair, DetectionProtocol(), notes) for pair in pairs]
    classes = comparable_classes(groups, notes)
    ours = summarise(groups, rank(groups), classes)
    sized = not any(pair.truth.timeline.relative for pair in pairs)

    without_classes = _evaluate(pairs, [], inputs.masks)
    theirs = _scores(without_classes, sized)
    outcomes = [
        np.concatenate([group.predicted.outcomes[:, area, 1:] for group in groups])
        for area in range(len(AREAS) if sized else 1)
    ]
    problems = _first_difference(without_classes, outcomes, groups, "")
    if len(classes) > 1:
        with_classes = _evaluate(pairs, classes, inputs.masks)
        theirs |= {"map50": _mean_precision(with_classes, 0, 0), "map": _mean_precision(with_classes, slice(None), 0)}
        by_class = np.concatenate([group.predicted.class_outcomes[:, 1:] for group in groups])
        problems += _first_difference(with_classes, [by_class], groups, " within its class")
        notes.add(f"{PEER} by default averages over classes, which is `map` here; `ap` ignores the class.")
    problems += differences(ours, theirs, PEER)
    problems += [f"{key} is defined on only one side" for key in theirs if (ours[key] is None) != (theirs[key] is None)]

    if without_classes.params.maxDets[0] > _COCO_MAX_DETS:
        notes.add(f"a frame has over {_COCO_MAX_DETS} predictions. All count here, so the cap of {PEER} was raised.")
    if inputs.truth.format == "COCO":
        notes.add(f"annotations were renumbered from 1, because {PEER} counts a match with the id 0 as a miss.")
    if None in theirs.values():
        notes.add(f"a score with no truth to measure is null here, and -1 in the summary of {PEER}.")
    protocol = {"name": "default", "task": "detection", **inputs.protocol()}
    columns = {OURS: {key: ours[key] for key in theirs}, PEER: theirs}
    return make_verdict(protocol, columns, len(pairs), notes.sentences(), problems)


def _evaluate(pairs: Sequence[Pair], classes: Sequence[str], masks: bool) -> COCOeval:
    """A prediction's id is its place in our order, plus 1. They go in in file order, for pycocotools to sort."""
    sides = [scored_rows(pair) for pair in pairs]
    listed = []
    for group, (truth, predicted) in enumerate(sides):
        frames, timeline = np.union1d(truth.frames, predicted.frames), truth.timeline
        ranks = np.zeros(len(frames), int) if timeline.ranks is None else timeline.ranks[timeline.positions(frames)]
        listed += [(order, group, frame) for order, frame in zip(ranks.tolist(), frames.tolist(), strict=True)]
    images = {(group, frame): image for image, (_, group, frame) in enumerate(sorted(listed))}
    true_objects: list[dict[str, Any]] = []
    predictions: list[dict[str, Any]] = []
    for group, (truth, predicted) in enumerate(sides):
        scores = np.ones(len(predicted)) if predicted.scores is None else predicted.scores
        ids = np.argsort(np.lexsort((-scores, predicted.frames))) + len(predictions) + 1
        for row, entry in enumerate(_entries(truth, classes, stated=True)):
            crowd = int(truth.ignored is not None and truth.ignored[row])
            true_objects.append(
                entry | {"id": len(true_objects) + 1, "image_id": images[group, truth.frames[row]], "iscrowd": crowd}
            )
        for row, entry in enumerate(_entries(predicted, classes, stated=False)):
            predictions.append(
                entry | {"id": int(ids[row]), "image_id": images[group, predicted.frames[row]], "score": scores[row]}
            )
    with contextlib.redirect_stdout(io.StringIO()):
        sets = [_coco(objects, len(images), len(classes)) for objects in (true_objects, predictions)]
        evaluation = COCOeval(*sets, "segm" if masks else "bbox")
        most = np.bincount([entry["image_id"] for entry in predictions]).max() if predictions else 0
        evaluation.params.maxDets = [max(_COCO_MAX_DETS, int(most))]
        evaluation.params.areaRng[0][1] = np.inf
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _entries(side: Annotations, classes: Sequence[str], stated: bool) -> list[dict[str, Any]]:
    labels = class_labels(side.labels, {}).tolist() if classes and side.labels is not None else [""] * len(side)
    codes = {name: code for code, name in enumerate(classes)} or {"": 0}
    masks = [None] * len(side) if side.masks is None else side.masks
    columns = zip(side.boxes.tolist(), object_areas(side, stated=stated).tolist(), labels, masks, strict=True)
    return [
        {"bbox": box, "area": area, "category_id": codes.get(label, -1), "segmentation": mask}
        for box, area, label, mask in columns
    ]


def _coco(objects: list[dict[str, Any]], n_images: int, n_classes: int) -> COCO:
    coco = COCO()
    images = [{"id": image, "width": None, "height": None} for image in range(max(1, n_images))]
    categories = [{"id": k} for k in range(max(1, n_classes))]
    coco.dataset = {"images": images, "annotations": objects, "categories": categories}
    coco.createIndex()
    return coco


def _scores(evaluation: COCOeval, sized: bool) -> dict[str, float | None]:
    everything = evaluation.params.areaRng[0]
    images = [image for image in evaluation.evalImgs if image and image["aRng"] == everything]
    tp = sum(int(np.sum(_outcomes(image)[:, 0] == 1)) for image in images)
    fp = sum(int(np.sum(_outcomes(image)[:, 0] == 0)) for image in images)
    n_truth = sum(int(np.sum(image["gtIgnore"] == 0)) for image in images)
    sizes = list(enumerate(AREAS))[1:] if sized else []
    return {
        "ap50": _mean_precision(evaluation, 0, 0),
        "ap75": _mean_precision(evaluation, 5, 0),
        "ap": _mean_precision(evaluation, slice(None), 0),
        **{f"ap_{size}": _mean_precision(evaluation, slice(None), area) for area, size in sizes},
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, n_truth),
        "tp": tp,
        "fp": fp,
        "fn": n_truth - tp,
    }


def _mean_precision(evaluation: COCOeval, thresholds: int | slice, area: int) -> float | None:
    precision = evaluation.eval["precision"][thresholds, :, :, area, 0]
    return float(precision[precision > -1].mean()) if (precision > -1).any() else None


def _outcomes(image: dict[str, Any]) -> np.ndarray:
    return np.where(image["dtIgnore"], -1, image["dtMatches"] > 0).T


def _first_difference(
    evaluation: COCOeval, ours: Sequence[np.ndarray], groups: Sequence[Matches], scope: str
) -> list[str]:
    """`ours` holds the outcomes of all predictions at COCO's thresholds, for each range of areas."""
    theirs = np.zeros((len(AREAS), *ours[0].shape), np.int8)
    for image in filter(None, evaluation.evalImgs):
        theirs[evaluation.params.areaRng.index(image["aRng"]), np.array(image["dtIds"], int) - 1] = _outcomes(image)
    wrong = np.argwhere((np.array(ours) != theirs[: len(ours)]).transpose(1, 0, 2))
    if not len(wrong):
        return []
    row, area, threshold = wrong[0]
    here, there = _OUTCOMES[ours[area][row, threshold]], _OUTCOMES[theirs[area, row, threshold]]
    starts = np.cumsum([0, *(len(group.predicted.frames) for group in groups)])
    position = int(starts.searchsorted(row, "right")) - 1
    group, row = groups[position], row - starts[position]
    frame = group.timeline.describe(group.predicted.frames[row : row + 1])[0]
    return [
        f"{group.name}, frame {frame}: at IoU {COCO_IOUS[threshold]:.2f}{scope}, for {list(AREAS)[area]} sizes, the "
        f"prediction of score {group.predicted.scores[row]:g} is {here} here and {there} in {PEER}"
    ]
