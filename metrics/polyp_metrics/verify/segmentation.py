"""Score the same masks with other implementations, image by image and overall."""

from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from polyp_metrics.formats.pairing import pair_files
from polyp_metrics.segmentation.folders import folder_scales, read_arrays
from polyp_metrics.segmentation.image import score_image
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import summarise
from polyp_metrics.storage.results import defined
from polyp_metrics.verify import segmentation_references as references
from polyp_metrics.verify.segmentation_references import Scores
from polyp_metrics.verify.verdict import OURS, Verdict, describe_gap, make_verdict

PLAIN, PEER = "plain NumPy", "pysodmetrics"


def verify_segmentation(truth: Path, prediction: Path, protocol: Protocol, missing: str) -> Verdict:
    """Check our scores against the plain implementation, and against pysodmetrics if it is installed."""
    pairing = pair_files(truth, prediction, missing)
    scales, has_peer = folder_scales(pairing.pairs), find_spec("py_sod_metrics") is not None
    images, areas, problems, known = [], [], [], Counter[str]()
    theirs: dict[str, list[Scores]] = {PLAIN: []} | ({PEER: []} if has_peer else {})
    for pair in pairing.pairs:
        mask, levels, _ = read_arrays(pair, scales)
        raw = levels / 255 if levels.dtype == np.uint8 else levels.astype(np.float64)
        images.append(score_image(mask, levels, protocol, pair.name, pair.group))
        predicted = raw >= protocol.threshold
        areas.append([predicted[mask].sum(), predicted.sum(), mask.sum(), mask.size])
        found = {PLAIN: references.plain_scores(mask, raw, protocol)}
        if has_peer and mask.any():
            found[PEER] = references.pysodmetrics_scores(mask, raw, protocol)
        for name, scores in found.items():
            theirs[name].append(scores)
            for key in protocol.keys if name == PLAIN else scores:
                if (gap := describe_gap(images[-1].scores.get(key), scores.get(key))) is None:
                    continue
                if name == PEER and (reason := references.known_difference(key, mask, raw, protocol)):
                    known[f"{PEER} differs in {key}, as is known: {reason}"] += 1
                else:
                    problems.append(f"{pair.truth} and {pair.prediction}: {key} is {gap} in {name}")

    summary = summarise(images, protocol).summary
    columns = {OURS: {key: summary[key] for key in protocol.keys}}
    columns |= {name: _means(scores, protocol) for name, scores in theirs.items()}
    if protocol.name == "pooled":
        columns[PLAIN] |= _pooled(np.array(areas))
    gaps = {key: describe_gap(columns[OURS][key], columns[PLAIN].get(key)) for key in protocol.keys}
    problems += [f"over all images: {key} is {gap} in {PLAIN}" for key, gap in gaps.items() if gap]

    notes = [*pairing.notes, *(f"{difference} (images: {count})." for difference, count in known.items())]
    if not has_peer:
        notes.append(f"{PEER} is not installed, so it was not run; docs/verify.md says how to add it.")
    return make_verdict(protocol.describe(), columns, len(images), notes, problems)


def _means(images: Sequence[Scores], protocol: Protocol) -> dict[str, float | None]:
    keys = [key for key in protocol.keys if any(key in scores for scores in images)]
    means = {key: np.mean([np.ravel(scores[key]) for scores in images if key in scores], axis=0) for key in keys}
    leaders = {key: "dice" if key in ("precision", "recall") else key for key in keys}
    return {key: defined(means[key][means[leader].argmax()]) for key, leader in leaders.items()}


def _pooled(areas: np.ndarray) -> dict[str, float | None]:
    """From each image's areas of intersection, prediction, truth and frame."""
    both, predicted, true, size = areas.sum(axis=0)
    _, alarmed, _, healthy = areas[areas[:, 2] == 0].sum(axis=0)
    with np.errstate(invalid="ignore"):
        scores = {"fpr": (predicted - both) / (size - true), "fpr_healthy": alarmed / healthy}
    scores |= references.plain_overlap(both, predicted, true) if true else {}
    scores["precision"] = scores["precision"] if true and predicted else np.nan
    return {key: defined(score) for key, score in scores.items()}
