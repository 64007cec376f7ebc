"""Score the same masks with other implementations, image by image and overall."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.formats.labels import Labels
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.segmentation.classes import BACKGROUND, as_one_class
from polyp_metrics.segmentation.files import MapReader, pair_frames, place_of
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import summarise
from polyp_metrics.verify.segmentation_means import Checked, plain_means, pooled_classes, pooled_means
from polyp_metrics.verify.segmentation_peers import SKLEARN, Peer, find_peers, known_difference, sklearn_classes
from polyp_metrics.verify.segmentation_references import Scores, plain_overlap, plain_scores, regions
from polyp_metrics.verify.verdict import OURS, Verdict, describe_gap, make_verdict

PLAIN = "plain NumPy"


def verify_segmentation(
    truth: Path,
    prediction: Path,
    protocol: Protocol,
    missing: str,
    gt_values: str | None = None,
    pred_values: str | None = None,
) -> Verdict:
    """Check our scores against the plain implementation, and against each library that is installed."""
    pairing, truths = pair_frames(truth, prediction, protocol, missing), MaskReader(gt_values)
    maps, (peers, absent) = MapReader(pairing.pairs, protocol, truths, pred_values), find_peers(protocol)
    images, checked, problems, known = [], [], [], Counter[str]()
    for pair in pairing.pairs:
        labels, (group, clip) = pair.labels(truths), place_of(pair, protocol)
        predicted = maps.read(pair, labels)
        if labels.void is not None:
            known["The other tools know no void, so all were given it as background that is predicted rightly"] += 1
            predicted = replace(predicted, levels=predicted.levels * ~labels.void)
        mask, levels = labels.polyp, predicted.levels
        raw = levels / 255 if levels.dtype == np.uint8 else levels.astype(np.float64)
        classes = (labels, predicted.labels) if predicted.labels else None
        counts = predicted.class_counts
        images.append(score_image(mask, levels, protocol, pair.name, group, clip=clip, classes=counts))
        checked.append(_check(mask, raw, classes, (group, clip), protocol, peers))
        ours = _scores_with_classes(images[-1], protocol)
        for name, scores in checked[-1].scores.items():
            for key in ours | scores if name == PLAIN else scores:
                if (gap := describe_gap(ours.get(key), scores.get(key))) is None:
                    continue
                if name != PLAIN and (reason := known_difference(key, mask, raw, protocol)):
                    known[f"{name} differs in {key}, as is known: {reason}"] += 1
                else:
                    problems.append(f"{pair.truth} and {pair.prediction}: {key} is {gap} in {name}")

    result = summarise(images, protocol)
    if protocol.empty is not None:  # A frame then counts for a class that neither side has.
        checked = [_with_absent_classes(image, list(result.summary.get("classes", ())), protocol) for image in checked]
    parts = {"all images": (result.summary, checked)}
    shares = np.array([image.areas[2] / image.areas[3] for image in checked])
    for index, (size, entries) in enumerate(result.details.get("by_size", {}).items()):
        members = np.flatnonzero((np.digitize(shares, protocol.sizes) == index) & (shares > 0))
        parts[f"polyps of {size}"] = entries, [checked[member] for member in members]
    for part, (entries, own) in parts.items():
        means, plain = _flat(entries, protocol), _plain_means(own, protocol)
        gaps = {key: describe_gap(value, plain.get(key)) for key, value in means.items()}
        problems += [f"over {part}: {key} is {gap} in {PLAIN}" for key, gap in gaps.items() if gap]

    columns = {OURS: _flat(result.summary, protocol), PLAIN: _plain_means(checked, protocol)}
    pooled = pooled_means(checked) if protocol.name == "pooled" else {}  # The libraries score each image alone.
    for name in peers:
        columns[name] = {key: mean for key, mean in plain_means(checked, name, protocol).items() if key not in pooled}
    notes = [*pairing.notes, *(f"{difference} (images: {count})." for difference, count in known.items())]
    notes += [f"{name} is not installed, so it was not run; docs/verify.md says how to add it." for name in absent]
    return make_verdict(protocol.describe(), columns, len(images), notes, problems)


def _check(
    mask: np.ndarray,
    raw: np.ndarray,
    classes: tuple[Labels, Labels] | None,
    clip: tuple[str, str],
    protocol: Protocol,
    peers: Mapping[str, Peer],
) -> Checked:
    scores = {PLAIN: plain_scores(mask, raw, protocol)}
    scores |= {name: peer(mask, raw, protocol) for name, peer in peers.items() if mask.any()}
    class_areas = {}
    if classes:
        names, true, given = _classes_of_pixels(*classes)
        for index, name in enumerate(names):
            class_areas[name] = (
                np.sum((true == index) & (given == index)),
                np.sum(given == index),
                np.sum(true == index),
            )
            if mask.any() or protocol.empty is not None:
                found = plain_overlap(*class_areas[name])
                scores[PLAIN] |= {f"{key} of {name}": found[key] for key in ("dice", "iou")}
        if SKLEARN in scores:
            scores[SKLEARN] |= sklearn_classes(true, given, names)
    marked, lesions = raw >= protocol.threshold, len(regions(mask)) if "lesion_recall" in protocol.also else 0
    return Checked(scores, clip, lesions, (marked[mask].sum(), marked.sum(), mask.sum(), mask.size), class_areas)


def _classes_of_pixels(truth: Labels, predicted: Labels) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The classes that either side shows, and each pixel's position among them on each side. Background is -1."""
    counted = np.s_[:] if truth.void is None else ~truth.void
    sides = [np.array([BACKGROUND, *side.names])[side.ids[counted].ravel()] for side in (truth, predicted)]
    names = sorted({str(name) for side in sides for name in np.unique(side)} - {BACKGROUND})
    true, given = (np.searchsorted([BACKGROUND, *names], side) - 1 for side in sides)
    return names, true, given


def _with_absent_classes(image: Checked, names: Sequence[str], protocol: Protocol) -> Checked:
    absent = {f"{key} of {name}": protocol.empty or 0 for name in names for key in ("dice", "iou")}
    return replace(image, scores={**image.scores, PLAIN: absent | image.scores[PLAIN]})


def _scores_with_classes(image: ImageScores, protocol: Protocol) -> Scores:
    names = {name for pair in image.classes for name in pair} - {BACKGROUND}
    each = {name: as_one_class(image, name, protocol.empty).scores for name in names}
    return {**image.scores, **{f"{key} of {name}": value for name, own in each.items() for key, value in own.items()}}


def _flat(entries: Mapping[str, Any], protocol: Protocol) -> dict[str, float | None]:
    keys, classes = ("dice", "iou", "pooled_dice", "pooled_iou"), entries.get("classes", {})
    of_classes = {f"{key} of {name}": own[key] for name, own in classes.items() for key in keys}
    return {key: entries[key] for key in protocol.keys} | of_classes


def _plain_means(images: Sequence[Checked], protocol: Protocol) -> dict[str, float | None]:
    means = plain_means(images, PLAIN, protocol) | pooled_classes(images, "pooled_")
    return means | pooled_means(images) if protocol.name == "pooled" else means
