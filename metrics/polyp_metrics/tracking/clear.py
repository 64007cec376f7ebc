"""The matching and the counts behind MOTA and MOTP (Bernardin and Stiefelhagen 2008), as TrackEval defines them."""

import numpy as np

from polyp_metrics.matching.assignment import MOST_SEARCHED, TIE, edge_list, match_whole_frame, search_matching
from polyp_metrics.matching.overlaps import EPSILON, Overlaps, frame_rows, run_starts
from polyp_metrics.tracking.scene import MATCH_IOU, Scene

_CONTINUITY_BONUS = 1000


def match_clear(scene: Scene) -> np.ndarray:
    """The numbers of the matched overlaps: first the pairs of the previous step, then the greatest sum of IoU."""
    close = np.flatnonzero(scene.overlaps.iou >= MATCH_IOU - EPSILON)
    edges = scene.overlaps.take(close)
    matched = (np.bincount(edges.truth)[edges.truth] == 1) & (np.bincount(edges.predicted)[edges.predicted] == 1)
    if not matched.all():
        matched = _settle_contests(scene, edges, scene.links[close], matched)
    return close[matched]


def count_clear(scene: Scene, matched: np.ndarray) -> dict[str, float]:
    pairs = scene.overlaps.take(matched)
    objects = scene.truth.ids[pairs.truth]
    order = np.argsort(objects, stable=True)
    same_object = np.diff(objects[order]) == 0
    tracked = np.bincount(objects, minlength=len(scene.truth.lengths)) / scene.truth.lengths
    return {
        "tp": len(matched),
        "iou": float(pairs.iou.sum()),
        "id_switches": int(np.sum(same_object & (np.diff(scene.predicted.ids[pairs.predicted[order]]) != 0))),
        "fragments": int(np.sum(same_object & (np.diff(_steps(scene)[pairs.truth[order]]) > 1))),
        "mostly_tracked": int(np.sum(tracked > 0.8)),
        "partly_tracked": int(np.sum((tracked >= 0.2) & (tracked <= 0.8))),
    }


def _steps(scene: Scene) -> np.ndarray:
    """A clock for each true object that ticks only in frames where both sides have objects.

    TrackEval carries a match across a frame in which either side is empty, and across no other.
    """
    frames, predicted = scene.truth.rows.frames, scene.predicted.rows.frames
    starts = run_starts(frames)
    ticks = np.zeros(len(frames), np.intp)
    ticks[starts] = predicted.searchsorted(frames[starts]) < predicted.searchsorted(frames[starts], "right")
    return np.cumsum(ticks)


def _settle_contests(scene: Scene, edges: Overlaps, links: np.ndarray, uncontested: np.ndarray) -> np.ndarray:
    """Walk the frames in which an object has two candidates, since each depends on the one before."""
    true_frames, predicted_frames = scene.truth.rows.frames, scene.predicted.rows.frames
    frames, steps = true_frames[edges.truth], _steps(scene)[edges.truth]
    order = np.argsort(links, stable=True)
    follows = (np.diff(links[order]) == 0) & (np.diff(steps[order]) == 1)
    # The same pair of ids one step earlier; -1 points at a last entry of `matched` that stays False.
    earlier = np.full(len(links), -1)
    earlier[order[1:][follows]] = order[:-1][follows]
    matched = np.append(uncontested, False)

    contested = np.flatnonzero(~uncontested)
    for group in np.split(contested, run_starts(frames[contested]))[1:]:
        kept = group[matched[earlier[group]]]
        free = group
        if len(group) > MOST_SEARCHED:
            taken = np.isin(edges.truth[group], edges.truth[kept]) | np.isin(
                edges.predicted[group], edges.predicted[kept]
            )
            free = group[~taken][: MOST_SEARCHED + 1]  # One more than that is enough to rule out a search.
        rows, columns = set(edges.truth[kept].tolist()), set(edges.predicted[kept].tolist())
        candidates = edge_list(free, edges.truth, edges.predicted, edges.iou)
        open_edges = [edge for edge in candidates if edge[1] not in rows and edge[2] not in columns]
        if (best := search_matching(open_edges, TIE * _CONTINUITY_BONUS)) is not None:
            matched[kept.tolist() + best] = True
        else:
            frame = int(frames[group[0]])
            span = frame_rows(frames, frame)
            weights = _CONTINUITY_BONUS * matched[earlier[span]] + edges.iou[span]
            matched[span] = match_whole_frame(true_frames, predicted_frames, frame, edges, span, weights)
    return matched[:-1]
