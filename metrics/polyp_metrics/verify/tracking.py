"""Score the same tracks with TrackEval and motmetrics, and find the first frame in which they differ from us."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.matching.overlaps import EPSILON, frame_rows
from polyp_metrics.tracking.clear import match_clear
from polyp_metrics.tracking.evaluation import open_tracks
from polyp_metrics.tracking.hota import match_hota
from polyp_metrics.tracking.scene import MATCH_IOU, Benchmark, Scene, build_scene
from polyp_metrics.tracking.scores import TrackingScores, score_scene
from polyp_metrics.verify import motmetrics_peer, trackeval_peer
from polyp_metrics.verify.trackeval_peer import MatchesByFrame, Prepared
from polyp_metrics.verify.verdict import OURS, Scores, Verdict, describe_gap, differences, make_verdict


def verify_tracking(truth: Path, predictions: Path, options: ReadOptions, benchmark: Benchmark | None) -> Verdict:
    """Check every video's scores, and the combined ones, against both tools."""
    inputs = open_tracks(truth, predictions, options, benchmark)
    notes, problems = inputs.notes, []
    ours, reference, accumulators = {}, {}, {}
    for pair in inputs:
        scene = build_scene(pair.truth, pair.predicted, benchmark)
        ours[pair.name] = score_scene(scene, pair.truth.timeline.length)
        video = trackeval_peer.prepare(*_peer_rows(pair, scene, benchmark, notes), benchmark)
        reference[pair.name] = trackeval_peer.evaluate(video.data)
        summary, theirs = ours[pair.name].summary(), trackeval_peer.in_our_terms(reference[pair.name])
        if undefined := [key for key in theirs if summary[key] is None]:
            notes.add(
                f"{', '.join(undefined)} would divide by zero; they are null here, and 0 or 1 in TrackEval.", pair.name
            )
        if video.frames:
            accumulators[pair.name] = motmetrics_peer.accumulate(video)
        if gaps := differences(summary, theirs, trackeval_peer.NAME):
            problems.append(f"{pair.name}, {_first_difference(scene, video)}. In that video {'; '.join(gaps[:4])}")
        elif video.frames:
            problems += _against_motmetrics(pair.name, scene, summary, video, accumulators[pair.name], notes)

    combined = TrackingScores(np.sum([scores.counts for scores in ours.values()], 0)).summary()
    theirs = trackeval_peer.in_our_terms(trackeval_peer.combine(reference))
    problems += [f"all videos together: {gap}" for gap in differences(combined, theirs, trackeval_peer.NAME)]
    columns: dict[str, Scores] = {OURS: {key: combined[key] for key in theirs}, trackeval_peer.NAME: theirs}
    if accumulators:
        columns[motmetrics_peer.NAME] = motmetrics_peer.evaluate(list(accumulators.values()))
        notes.add("motmetrics reports MOTP as 1 - IoU; the table shows it turned back into IoU.")
    protocol = {"name": benchmark or "default", "task": "tracking", **inputs.protocol()}
    return make_verdict(protocol, columns, len(ours), notes.sentences(), problems)


def _peer_rows(pair: Pair, scene: Scene, benchmark: Benchmark | None, notes: Notes) -> tuple[Annotations, Annotations]:
    """The unfiltered rows, unless TrackEval has no rule for what is in them."""
    truth = pair.truth
    if truth.masks is None and truth.ignored is not None and truth.ignored.any():
        notes.add("TrackEval has no ignore regions for boxes, so it was given the rows that they leave.", pair.name)
        return scene.truth.rows, scene.predicted.rows
    if benchmark is None and (labels := scene.truth.rows.labels) is not None and len(np.unique(labels)) > 1:
        notes.add(
            "all classes are scored as one; TrackEval's pedestrian filter applies only under --benchmark.", pair.name
        )
    if benchmark is None and truth.scores is not None and ((truth.scores != 0) & (np.abs(truth.scores) < 1)).any():
        notes.add("truth of confidence between 0 and 1 is scored; TrackEval's reader would round it to 0.", pair.name)
    return truth, pair.predicted


def _against_motmetrics(
    name: str, scene: Scene, ours: Scores, video: Prepared, accumulator: Any, notes: Notes
) -> list[str]:
    mine, theirs = _matches_by_frame(scene, match_clear(scene)), motmetrics_peer.matches(accumulator)
    reasons = motmetrics_peer.explain(video, mine, theirs)
    if unexplained := [frame for frame, reason in reasons if reason is None]:
        return [f"{name}, {_describe(scene, unexplained[0], 'CLEAR', mine, theirs, motmetrics_peer.NAME)}"]
    for reason in dict.fromkeys(reason for _, reason in reasons):
        frames = [frame for frame, other in reasons if other == reason]
        notes.add(
            f"motmetrics differs by convention in {len(frames)} frames, first in frame {frames[0]}: {reason}.", name
        )
    scores, iou = motmetrics_peer.evaluate([accumulator]), scene.overlaps.iou
    identity = {key: scores.pop(key) for key in ("idf1", "idtp")}
    if ((iou >= MATCH_IOU - EPSILON) & (iou < MATCH_IOU)).any():
        notes.add("an IoU lies within rounding of 0.5, which counts for IDF1 in motmetrics but not in TrackEval.", name)
        identity = {}
    return [f"{name}: {gap}" for gap in differences(ours, identity | ({} if reasons else scores), motmetrics_peer.NAME)]


def _first_difference(scene: Scene, video: Prepared) -> str:
    """The earliest frame in which the scored rows, their overlaps or their matches are not TrackEval's."""
    truth, predicted, pairs = scene.truth.rows.frames, scene.predicted.rows.frames, scene.overlaps
    for frame, _, _, theirs in video.steps():
        shape = tuple(len(side[frame_rows(side, frame)]) for side in (truth, predicted))
        if shape != theirs.shape:
            return f"frame {frame}: (truth, predictions) number {shape} here and {theirs.shape} in TrackEval"
    found, pair_frames = [], truth[pairs.truth]
    for frame, _, _, theirs in video.steps():
        span, mine = frame_rows(pair_frames, frame), np.zeros_like(theirs)
        rows = pairs.truth[span] - truth.searchsorted(frame)
        columns = pairs.predicted[span] - predicted.searchsorted(frame)
        mine[rows, columns] = pairs.iou[span]
        if theirs.size and (gap := describe_gap(mine, theirs)):
            found.append((frame, f"frame {frame}: an IoU is {gap} in TrackEval"))
            break
    for metric, matched in (("CLEAR", match_clear(scene)), ("HOTA", match_hota(scene))):
        ours, other = _matches_by_frame(scene, matched), trackeval_peer.matches(video, metric.lower())
        if differing := [frame for frame in video.frames if ours.get(frame, set()) != other.get(frame, set())]:
            found.append((differing[0], _describe(scene, differing[0], metric, ours, other, trackeval_peer.NAME)))
    return min(found, key=lambda entry: entry[0])[1] if found else "though every frame is matched alike"


def _matches_by_frame(scene: Scene, matched: np.ndarray) -> MatchesByFrame:
    pairs, found = scene.overlaps.take(matched), defaultdict(set)
    columns = (scene.truth.rows.frames[pairs.truth], scene.truth.ids[pairs.truth], scene.predicted.ids[pairs.predicted])
    for frame, truth, predicted in zip(*(column.tolist() for column in columns), strict=True):
        found[frame].add((truth, predicted))
    return dict(found)


def _describe(scene: Scene, frame: int, metric: str, ours: MatchesByFrame, theirs: MatchesByFrame, peer: str) -> str:
    """The matches of one frame that only one side makes, by the ids in the files."""
    truth_ids, predicted_ids = (np.unique(np.asarray(side.rows.ids)) for side in (scene.truth, scene.predicted))
    mine, other = ours.get(frame, set()), theirs.get(frame, set())
    here, there = (
        ", ".join(f"truth {truth_ids[t]} with prediction {predicted_ids[p]}" for t, p in sorted(pairs)) or "nothing"
        for pairs in (mine - other, other - mine)
    )
    return f"frame {frame}: {metric} matches {here} here, and {there} in {peer}"
