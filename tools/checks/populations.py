"""Real scores of frames, videos and clips, for check_intervals.py to draw from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from polyp_metrics import score_robustness, score_segmentation
from polyp_metrics.detection import DetectionProtocol
from polyp_metrics.detection import evaluation as detection
from polyp_metrics.detection.scores import AP, AP50, F1, FP_PER_FRAME, PRECISION, RECALL
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.inputs import Inputs
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.segmentation import Protocol
from polyp_metrics.segmentation.scores import DICE, FPR
from polyp_metrics.stats.resampling import Statistic, mean_of_counts
from polyp_metrics.stats.scores import Score
from polyp_metrics.tracking import scores as tracking
from polyp_metrics.tracking.evaluation import open_tracks
from polyp_metrics.tracking.scene import build_scene

CLIP_FRAMES = 50


@dataclass(frozen=True)
class Population:
    kind: str
    score: Score
    rows: np.ndarray  # (clusters, one method or two, counts)
    statistic: Statistic = mean_of_counts


def by_cluster(pairs: dict[str, tuple[float, float]], clusters: dict[str, str]) -> np.ndarray:
    sums: dict[str, np.ndarray] = {}
    for frame, (first, second) in pairs.items():
        key = clusters.get(frame, frame)
        sums[key] = sums.get(key, 0) + np.array([[first, 1], [second, 1]])
    return np.array(list(sums.values()))


def drops(study: Path) -> Iterator[Population]:
    folders = {path.name: path for path in sorted((study / "predictions").iterdir()) if path.is_dir()}
    for pixels in score_robustness(study / "benchmark", folders).pixels.values():
        for variant, edited in pixels.items():
            pairs = {name: (pixels["real"][name].dice, each.dice) for name, each in edited.items() if each.has_polyp}
            if variant != "real" and pairs:
                yield Population("Drop in Dice under an edit", DICE, by_cluster(pairs, {}))
            for step in (10, 16, 25) if variant == "control" else ():
                lost = pairs | {name: (pairs[name][0], 0) for name in list(pairs)[::step]}
                yield Population("Drop under `control`, with 4% to 10% of polyps lost", DICE, by_cluster(lost, {}))


def segmenters(truth: Path, folders: Sequence[Path], clusters: Path | None) -> Iterator[Population]:
    results = [score_segmentation(truth, folder, Protocol(structure=False), missing="skip") for folder in folders]
    methods = [{row["name"]: row for row in result.details["images"]} for result in results]
    for method in methods:
        for own in _data_sets({name: (row["dice"], 0) for name, row in method.items()}):
            yield Population("Dice of one method", DICE, own[:, :1])
    for first, second in combinations(methods, 2):
        shared = [name for name in first if name in second]
        for score in (DICE, FPR):
            pairs = {name: (first[name][score.name], second[name][score.name]) for name in shared}
            yield from (Population(f"Difference in {score.label}", score, own) for own in _data_sets(pairs))
            if clusters and score is DICE:
                videos = read_clusters(clusters, shared)
                yield Population("Difference in Dice, videos and single frames", score, by_cluster(pairs, videos))
                filmed = {name: pair for name, pair in pairs.items() if videos[name] != name}
                yield Population("Difference in Dice, videos only", score, by_cluster(filmed, videos))


def detectors(truth: Path, folders: Sequence[Path]) -> Iterator[Population]:
    """Each connected part of a map is a detection. Both folders must have the same frames."""
    inputs = [Inputs(truth, folder, ReadOptions(missing="skip")) for folder in folders]
    first, second = (detection.score_inputs(each, DetectionProtocol(), False, 0)[1] for each in inputs)
    both = detection.pair_methods(first, second, [], "the first two MAPS", 0)
    rows = np.stack(both.rows, axis=1)
    for kind, scores in (("precision, recall or F1", (PRECISION, RECALL, F1)), ("AP50 or AP", (AP50, AP))):
        yield from (Population(f"Difference in {kind}", score, rows, both.statistic(score)) for score in scores)
    yield Population("Difference in false boxes per frame", FP_PER_FRAME, rows, both.statistic(FP_PER_FRAME))


def trackers(truth: Path, tracks: Path) -> Iterator[Population]:
    """MOT17's videos are cut into clips. The rivals are made from the one real tracker."""
    clips = []
    for pair in open_tracks(truth, tracks, None, "mot17"):
        for clip in range(int(pair.truth.frames.max()) // CLIP_FRAMES):
            true, given = (side.take((side.frames - 1) // CLIP_FRAMES == clip) for side in (pair.truth, pair.predicted))
            scenes = (build_scene(true, each, "mot17") for each in (given, *_rivals(given, len(clips) % 16 == 0)))
            clips.append([tracking.score_scene(scene, CLIP_FRAMES).counts for scene in scenes])
    for score in tracking.MAIN_SCORES:
        for rival in range(1, len(clips[0])) if score.name not in ("loca", "motp") else ():
            yield Population(
                "Difference in HOTA, DetA, AssA, MOTA or IDF1",
                score,
                np.array(clips)[:, [0, rival]],
                lambda sums, score=score: score.compute(tracking.named_counts(sums)),
            )


def _rivals(tracks: Annotations, fails: bool) -> Iterator[Annotations]:
    """One misses small objects, one changes its ids every 20 frames, and one finds nothing in a rare clip."""
    yield tracks.take(tracks.boxes[:, 3] > 80)
    yield replace(tracks, ids=tracks.ids * 1000 + tracks.frames // 20)
    yield tracks.take(np.full(len(tracks), not fails))


def _data_sets(pairs: dict[str, tuple[float, float]]) -> Iterator[np.ndarray]:
    for group in ("", "Kvasir", "CVC-ClinicDB"):
        if own := {name: pair for name, pair in pairs.items() if name.startswith(group)}:
            yield by_cluster(own, {})
