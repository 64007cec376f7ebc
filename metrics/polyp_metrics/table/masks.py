"""Several segmenters on one set of masks."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.segmentation.classes import CLASS_SCORES, MEANS_OF_CLASSES, class_names
from polyp_metrics.segmentation.comparison import paired_class_rows, paired_rows
from polyp_metrics.segmentation.files import pair_frames
from polyp_metrics.segmentation.folders import MethodScores, read_bootstrap, score_methods
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.means import mean_curves
from polyp_metrics.segmentation.neighbours import neighbour_notes
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, by_size
from polyp_metrics.stats.resampling import Comparison
from polyp_metrics.stats.summaries import compare_score
from polyp_metrics.table.contest import (
    Block,
    Column,
    Contest,
    PairedTest,
    Plot,
    attribute_blocks,
    choose_columns,
    lacking,
)
from polyp_metrics.table.frames import draw_frames, typical_frames

Images = Mapping[str, Sequence[ImageScores]]
"""By method."""

_PRANET = ("dice", "iou", "weighted_f", "s_measure", "e_measure_max", "mae")
_VPS = ("s_measure", "e_measure_mean", "weighted_f", "f_measure_mean", "dice", "sensitivity")
_MOST_GRID_ROWS = 40
_PLOTS = (
    Plot("pr-curves", ("recall", "Recall"), ("precision", "Precision")),
    Plot("f-curves", ("threshold", "Threshold"), ("f", "F (β² = 0.3)")),
)


def segmentation_contest(
    truth: Path,
    methods: Mapping[str, Path],
    protocol: Protocol,
    *,
    scores: Sequence[str] = (),
    show: Sequence[str] = (),
    missing: str = "error",
    clusters: Path | None = None,
    videos: bool = False,
    intervals: bool = False,
    seed: int = 0,
    by: Path | None = None,
    by_columns: Sequence[str] = (),
    gt_values: str | None = None,
    pred_values: str | None = None,
) -> Contest:
    """`show` names the frames of the grid. The other options are those of `score_segmentation`."""
    if not protocol.classes:
        _columns(scores, protocol, [])  # A wrong name is refused before the work. Classes are known only after it.
    pairings = {name: pair_frames(truth, folder, protocol, missing) for name, folder in methods.items()}
    pairs = {pair.name: pair for pairing in pairings.values() for pair in pairing.pairs}
    if unknown := [name for name in show if name not in pairs]:
        raise InputError(f"--show: no frame is named {unknown[0]}; the names are like {next(iter(pairs))}")
    if len(show) > _MOST_GRID_ROWS:
        raise InputError(f"--show names {len(show)} frames, but the grid holds {_MOST_GRID_ROWS}")
    bootstrap = read_bootstrap(list(pairs.values()), clusters, videos, seed)
    scored = score_methods(
        pairings,
        protocol,
        missing=missing,
        bootstrap=bootstrap if intervals else None,
        by=by,
        by_columns=by_columns,
        gt_values=gt_values,
        pred_values=pred_values,
    )
    results = {name: method.result for name, method in scored.items()}
    groups = [] if videos and not protocol.by_clip else sorted({g for each in results.values() for g in each.groups})
    everything = "All clips" if protocol.by_clip else "All images"
    headings: dict[str, str | None] = {group: group for group in groups}
    curves = {
        heading: _curves(_images(scored, group), protocol)
        for heading, group in (headings or {everything: None}).items()
    }
    headings |= {} if len(headings) == 1 else {everything: None}
    test_of = partial(_paired_test, protocol=protocol, bootstrap=bootstrap)
    blocks = [
        Block(
            heading,
            {name: r.summary if group is None else r.groups.get(group, {}) for name, r in results.items()},
            test_of(_images(scored, group)),
        )
        for heading, group in headings.items()
    ]
    if len(blocks) > 1:
        blocks.append(Block("Mean of sets", {name: r.summary["mean_over_groups"] for name, r in results.items()}))
    sizes = {name: by_size(own.images, protocol.sizes) for name, own in scored.items() if protocol.sizes}
    for size in dict.fromkeys(size for own in sizes.values() for size in own):
        entries = {name: result.details["by_size"][size] for name, result in results.items()}
        blocks.append(Block(f"Polyp area: {size}", entries, test_of({name: own[size] for name, own in sizes.items()})))
    blocks += attribute_blocks(results, {name: own.parts for name, own in scored.items()}, test_of)
    fullest, shown = max(scored.values(), key=lambda method: len(method.pairs)), show or typical_frames(scored)
    return Contest(
        results,
        blocks,
        _columns(scores, protocol, class_names([image for own in scored.values() for image in own.images])),
        f"Protocol {protocol.name}{'' if protocol.min_max else f' (threshold {protocol.threshold:g})'}: "
        + protocol.describe()["dice"]
        + ("" if protocol.empty is None else f". An empty prediction on a polyp-free frame scores {protocol.empty:g}"),
        "cluster" if clusters else "video" if videos or protocol.by_clip else "image",
        {heading: own for heading, own in curves.items() if own},
        _PLOTS,
        lacking({name: {pair.name for pair in own.pairs} for name, own in scored.items()}),
        neighbour_notes(fullest.pairs, fullest.images, bootstrap),
        {"frames": partial(draw_frames, scored, shown, protocol, MaskReader(gt_values), pred_values)} if shown else {},
    )


def _columns(wanted: Sequence[str], protocol: Protocol, classes: Sequence[str]) -> list[Column]:
    offered, default = [*map(Column, protocol.scores)], [*(_VPS if protocol.by_clip else _PRANET)]
    if protocol.classes:
        offered += [
            *map(Column, MEANS_OF_CLASSES),
            *(Column(score, name) for score in CLASS_SCORES for name in classes),
        ]
        default = ["dice", "iou", *(f"{s.name}:{name}" for name in classes for s in CLASS_SCORES), "class_dice"]
    return choose_columns(wanted, offered, {"default": default + [score.name for score in protocol.optional_scores]})


def _images(scored: Mapping[str, MethodScores], group: str | None) -> Images:
    return {name: [each for each in own.images if group in (None, each.group)] for name, own in scored.items()}


def _paired_test(images: Images, protocol: Protocol, bootstrap: Bootstrap) -> PairedTest:
    def test(column: Column, first: str, second: str, resamples: int) -> tuple[Comparison, int]:
        score, both = MEANS_OF_CLASSES.get(column.score, column.score), (images[first], images[second])
        if column.of_class or score is not column.score:
            classes = [column.of_class] if column.of_class else class_names([*both[0], *both[1]])
            one, other, statistic, labels = paired_class_rows(score, classes, *both, protocol, bootstrap)
        else:
            one, other, statistic, labels = paired_rows(score, *both, protocol, bootstrap)
        found = compare_score(score, one, other, statistic, clusters=labels, seed=bootstrap.seed, resamples=resamples)
        return found, len(set(labels)) if labels else len(one)

    return test


def _curves(images: Images, protocol: Protocol) -> dict[str, Any]:
    """Thresholds from 1/255 up to the last at which anything is found, since every map is all polyp at 0."""
    curves = {}
    for name, own in images.items():
        if found := mean_curves(own, protocol):
            kept = np.s_[1 : max(2, np.count_nonzero(found["recall"]))]
            curves[name] = {axis: values[kept] for axis, values in {"threshold": np.arange(256) / 255, **found}.items()}
    return curves
