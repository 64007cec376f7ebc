"""Several detectors, or several trackers, on one truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from polyp_metrics.detection import evaluation as detection
from polyp_metrics.detection import scores as box_scores
from polyp_metrics.detection.breakdown import shared_frames
from polyp_metrics.detection.matches import Matches
from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.detection.ranking import precision_curve, rank
from polyp_metrics.detection.tables import describe_matching
from polyp_metrics.formats.folder_names import is_mask_folder
from polyp_metrics.formats.inputs import Inputs, read_once
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.stats.resampling import Comparison
from polyp_metrics.stats.summaries import Resampler
from polyp_metrics.storage.results import Result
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
from polyp_metrics.tracking import evaluation as tracking
from polyp_metrics.tracking import scores as track_scores
from polyp_metrics.tracking.scene import Benchmark

_KUMC = ("f1:AD", "f1:HP", "classification_f1")
_REAL_COLON = ("deta", "assa", "hota", "mota", "idf1")
_COUNTED = (box_scores.PRECISION, box_scores.RECALL, box_scores.F1)
_MOST_CLASS_COLUMNS = 4
_BOX_PLOTS = (
    Plot("pr-curves", ("recall", "Recall"), ("precision", "Precision")),
    Plot("f-curves", ("threshold", "Score threshold"), ("f", "F1")),
)
_TRACK_PLOTS = (Plot("hota-curves", ("alpha", "IoU threshold"), ("hota", "HOTA")),)


def detection_contest(
    truth: Path,
    methods: Mapping[str, Path],
    options: ReadOptions,
    protocol: DetectionProtocol,
    *,
    scores: Sequence[str] = (),
    intervals: bool = False,
    seed: int = 0,
    by: Path | None = None,
    by_columns: Sequence[str] = (),
) -> Contest:
    """Sets of images each get their columns, and then all together. Videos get only the latter."""
    options, results, matches, parts = detection.reading_for(protocol, options), {}, {}, {}
    opened = read_once(truth, options)
    for name, path in methods.items():
        inputs = Inputs(opened, path, options)
        results[name], matches[name], parts[name] = detection.score_inputs(
            inputs, protocol, intervals, seed, by, by_columns
        )
    first = next(iter(results.values()))
    videos = any(result.protocol["videos"] for result in results.values())
    classes = sorted({name for result in results.values() for name in result.summary["classes"]})
    blocks, curves = [], {}
    for heading, group in _headings(truth, results, videos).items():
        own = {name: [each for each in groups if group in (None, each.name)] for name, groups in matches.items()}
        entries = {name: r.summary if group is None else r.groups.get(group, {}) for name, r in results.items()}
        blocks.append(Block(heading, entries, _DetectorTests(own, classes, seed)))
        curves[heading] = {name: precision_curve(rank(groups)) for name, groups in own.items() if groups}
    blocks += attribute_blocks(results, parts, lambda own: _DetectorTests(own, classes, seed))
    offered = [*map(Column, box_scores.SCORES), *(Column(s, name) for s in box_scores.BOX_SCORES for name in classes)]
    default = [score.name for score in box_scores.BOX_SCORES]
    if len(classes) > 1:
        default += [f"f1:{name}" for name in classes if len(classes) <= _MOST_CLASS_COLUMNS] + ["classification_f1"]
    columns = choose_columns(scores, offered, {"default": default, "kumc": _KUMC})
    notes = ["The tests take the images as independent; if they are frames of videos, see --videos."] * (not videos)
    unit = "video" if videos else "image"
    short = lacking(
        {name: {(g.name, frame) for g in own for frame in g.timeline.names or [""]} for name, own in matches.items()}
    )
    return Contest(results, blocks, columns, describe_matching(first), unit, curves, _BOX_PLOTS, short, notes)


def tracking_contest(
    truth: Path,
    methods: Mapping[str, Path],
    options: ReadOptions,
    benchmark: Benchmark | None,
    *,
    scores: Sequence[str] = (),
    intervals: bool = False,
    seed: int = 0,
    by: Path | None = None,
    by_columns: Sequence[str] = (),
) -> Contest:
    columns = choose_columns(
        scores, [*map(Column, track_scores.SCORES)], {"default": _REAL_COLON, "real-colon": _REAL_COLON}
    )
    options, results, videos, parts = tracking.reading_for(benchmark, options), {}, {}, {}
    opened = read_once(truth, options, tracking=True)
    for name, path in methods.items():
        inputs = Inputs(opened, path, options, tracking=True)
        results[name], videos[name], parts[name] = tracking.score_videos(
            inputs, benchmark, intervals, seed, by, by_columns
        )
    (heading,) = _headings(truth, results, videos=True)
    blocks = [Block(heading, {name: result.summary for name, result in results.items()}, _tracker_test(videos, seed))]
    blocks += attribute_blocks(results, parts, lambda own: _tracker_test(own, seed))
    by_alpha = {name: result.details["by_alpha"] for name, result in results.items()}
    curves = {name: {axis: np.array(own[axis], float) for axis in ("alpha", "hota")} for name, own in by_alpha.items()}
    title = f"Protocol {benchmark or 'default'}: TrackEval's definitions, over all videos together"
    short = lacking({name: set(own) for name, own in videos.items()})
    return Contest(results, blocks, columns, title, "video", {heading: curves}, _TRACK_PLOTS, short)


def _tracker_test(videos: Mapping[str, Mapping[str, track_scores.TrackingScores]], seed: int) -> PairedTest:
    def test(column: Column, first: str, second: str, resamples: int) -> tuple[Comparison, int] | None:
        if not (shared := [name for name in videos[first] if name in videos[second]]):
            return None
        one, other = ({name: videos[method][name] for name in shared} for method in (first, second))
        both = tracking.pair_methods(one, other, f"{first} and {second}", seed)
        return both.compare(column.score, resamples), both.n

    return test


class _DetectorTests:
    """The paired tests of one block. Two methods are ranked together once, for all columns."""

    def __init__(self, matches: Mapping[str, Sequence[Matches]], classes: Sequence[str], seed: int) -> None:
        self.matches, self.classes, self.seed = matches, classes, seed
        self._paired = lru_cache(maxsize=len(matches))(self._pair)

    def __call__(self, column: Column, first: str, second: str, resamples: int) -> tuple[Comparison, int] | None:
        score = column.score
        if score not in (_COUNTED if column.of_class else (*box_scores.RESAMPLED_SCORES, box_scores.AP75)):
            return None
        if column.of_class:
            row = self.classes.index(column.of_class)
            score = replace(score, compute=lambda counts: counts.by_class(column.score)[row])
        both = self._paired(first, second)
        return (both.compare(score, resamples), both.n) if both else None

    def _pair(self, first: str, second: str) -> Resampler | None:
        one, other = shared_frames(self.matches[first], self.matches[second])
        return detection.pair_methods(one, other, self.classes, f"{first} and {second}", self.seed) if one else None


def _headings(truth: Path, results: Mapping[str, Result], videos: bool) -> dict[str, str | None]:
    """The group under each heading. None is all groups together."""
    groups = sorted({name for result in results.values() for name in result.groups})
    if len(groups) == 1:
        return {groups[0]: None}
    if videos:
        path = truth.resolve()
        name = path.stem if path.is_file() else path.name
        return {path.parent.name if is_mask_folder(name) else name: None}  # `gt` names no data set.
    return {**{name: name for name in groups}, "All images": None}
