"""Several segmenters on one set of masks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.frames import frames_of_masks
from polyp_metrics.formats.images import read_frame
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.segmentation import folders
from polyp_metrics.segmentation.files import MapReader, pair_frames
from polyp_metrics.segmentation.folders import MethodScores
from polyp_metrics.segmentation.means import mean_curves
from polyp_metrics.segmentation.neighbours import neighbour_notes
from polyp_metrics.segmentation.overlap import binarise
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.segmentation.summary import Bootstrap, paired_rows
from polyp_metrics.stats.resampling import Comparison
from polyp_metrics.stats.summaries import compare_score
from polyp_metrics.stats.tables import format_cell
from polyp_metrics.table.contest import Block, Column, Contest, PairedTest, Plot, choose_columns

_PRANET = ("dice", "iou", "weighted_f", "s_measure", "e_measure_max", "mae")
_VPS = ("s_measure", "e_measure_mean", "weighted_f", "f_measure_mean", "dice", "sensitivity")
_GRID_ROWS, _MOST_GRID_ROWS = 6, 40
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
    gt_values: str | None = None,
    pred_values: str | None = None,
) -> Contest:
    """`show` names the frames of the grid. The other options are those of `score_segmentation`."""
    asked = [score.name for score in protocol.optional_scores]
    columns = choose_columns(
        scores, [*map(Column, protocol.scores)], {"default": [*(_VPS if protocol.by_clip else _PRANET), *asked]}
    )
    pairings = [pair_frames(truth, folder, protocol, missing) for folder in methods.values()]
    pairs = {pair.name: pair for pairing in pairings for pair in pairing.pairs}
    if unknown := [name for name in show if name not in pairs]:
        raise InputError(f"--show: no frame is named {unknown[0]}; the names are like {next(iter(pairs))}")
    if len(show) > _MOST_GRID_ROWS:
        raise InputError(f"--show names {len(show)} frames, but the grid holds {_MOST_GRID_ROWS}")
    bootstrap = folders.read_bootstrap(list(pairs.values()), clusters, videos, seed)
    scored = folders.score_methods(
        truth,
        methods,
        protocol,
        missing=missing,
        bootstrap=bootstrap if intervals else None,
        curves=True,
        gt_values=gt_values,
        pred_values=pred_values,
    )
    results = {name: method.result for name, method in scored.items()}
    groups = sorted({group for result in results.values() for group in result.groups})
    headings: dict[str, str | None] = {} if videos else {group: group for group in groups}
    curves = {
        heading: _curves(scored, group, protocol) for heading, group in (headings or {"All images": None}).items()
    }
    headings |= {} if len(headings) == 1 else {"All images": None}
    blocks = [
        Block(
            heading,
            {name: r.summary if group is None else r.groups.get(group, {}) for name, r in results.items()},
            _paired_test(scored, group, protocol, bootstrap),
        )
        for heading, group in headings.items()
    ]
    if len(blocks) > 1:
        blocks.append(Block("Mean of sets", {name: r.summary["mean_over_groups"] for name, r in results.items()}))
    fullest = max(scored.values(), key=lambda method: len(method.pairs))
    notes = neighbour_notes(fullest.pairs, fullest.images, bootstrap)
    if short := [name for name, method in scored.items() if len(method.pairs) < len(pairs)]:
        notes.append(
            f"The cells of {abridge(short)} cover fewer frames than the others, so the bold can mislead. "
            "Each paired test uses the frames that both methods have."
        )
    shown = show or _typical_frames(scored)
    return Contest(
        results,
        blocks,
        columns,
        f"Protocol {protocol.name}{'' if protocol.min_max else f' (threshold {protocol.threshold:g})'}: "
        + protocol.describe()["dice"],
        "cluster" if clusters else "video" if videos or protocol.by_clip else "image",
        {heading: own for heading, own in curves.items() if own},
        _PLOTS,
        notes,
        {"frames": partial(_draw_frames, scored, shown, protocol, MaskReader(gt_values), pred_values)} if shown else {},
    )


def _paired_test(
    scored: Mapping[str, MethodScores], group: str | None, protocol: Protocol, bootstrap: Bootstrap
) -> PairedTest:
    images = {name: [each for each in own.images if group in (None, each.group)] for name, own in scored.items()}

    def test(column: Column, first: str, second: str, resamples: int) -> tuple[Comparison, int]:
        *rows, statistic, labels = paired_rows(column.score, images[first], images[second], protocol, bootstrap)
        options = {"clusters": labels, "seed": bootstrap.seed, "resamples": resamples}
        found = compare_score(column.score, rows[0], rows[1], statistic, **options)
        return found, len(set(labels)) if labels else len(rows[0])

    return test


def _curves(scored: Mapping[str, MethodScores], group: str | None, protocol: Protocol) -> dict[str, Any]:
    """Thresholds from 1/255 up to the last at which anything is found, since every map is all polyp at 0."""
    curves = {}
    for name, own in scored.items():
        if found := mean_curves(own.images, protocol) if group is None else own.curves.get(group):
            kept = np.s_[1 : max(2, np.count_nonzero(found["recall"]))]
            curves[name] = {axis: values[kept] for axis, values in {"threshold": np.arange(256) / 255, **found}.items()}
    return curves


def _typical_frames(scored: Mapping[str, MethodScores]) -> list[str]:
    """Frames from easy to hard by the mean Dice of all methods, which favours none. The data sets take turns."""
    dice: dict[tuple[str, str], list[float]] = {}
    for image in (image for own in scored.values() for image in own.images):
        if (value := DICE.value(image.pixels)) is not None:
            dice.setdefault((image.group, image.name), []).append(value)
    sets: dict[str, list[str]] = {}
    for group, name in sorted(dice, key=lambda frame: -sum(dice[frame])):
        if len(dice[group, name]) == len(scored):
            sets.setdefault(group, []).append(name)
    turns = zip(range(_GRID_ROWS), cycle(sets[group] for group in sorted(sets)))
    return list(dict.fromkeys(own[int((row + 0.5) * len(own) / _GRID_ROWS)] for row, own in turns))


def _draw_frames(
    scored: Mapping[str, MethodScores],
    names: Sequence[str],
    protocol: Protocol,
    truths: MaskReader,
    pred_values: str | None,
) -> Any:
    from polyp_metrics.table.grid import Row, draw_grid  # Matplotlib is slow to import.

    rows: dict[str, Row] = {}
    for method, own in scored.items():
        maps = MapReader(own.pairs, protocol, truths, pred_values)
        for pair, image in zip(own.pairs, own.images, strict=True):
            if pair.name in names:
                labels = pair.labels(truths)
                mask, levels = labels.polyp, maps.read(pair, labels).levels
                if pair.name not in rows:
                    rows[pair.name] = Row(pair.name, _backdrop(pair.truth, mask), mask, {})
                rows[pair.name].predicted[method] = (
                    binarise(levels, protocol.threshold),
                    format_cell(DICE.value(image.pixels), 2),
                )
    return draw_grid([rows[name] for name in names], list(scored))


def _backdrop(path: Path, mask: np.ndarray) -> np.ndarray:
    """The mask's frame, or the mask in grey if there is none that fits."""
    with suppress(InputError):
        if (found := frames_of_masks([path])) and (frame := read_frame(found[path])).shape[:2] == mask.shape:
            return frame
    return np.dstack([np.where(mask, 110, 0).astype(np.uint8)] * 3)
