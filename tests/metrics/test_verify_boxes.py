"""`verify track` and `verify detect`: conventions pass with an explanation, and planted faults fail."""

from importlib.util import find_spec

import numpy as np
import pytest

from polyp_metrics.detection import matches, summary
from polyp_metrics.matching import assignment
from polyp_metrics.tracking import clear, hota, scores

A, N, F = (0, 0, 100, 100), (0, 0, 100, 60), (500, 500, 100, 100)
STILL = [(frame, 1, *A, 1) for frame in (1, 2, 3)]
CONTESTED = [(1, 5, *A, 0.9), (2, 5, *N, 0.9), (2, 6, *A, 0.4), (3, 5, *A, 0.9)]

needs_peers = pytest.mark.skipif(
    not (find_spec("trackeval") and find_spec("motmetrics")), reason="needs the extra `verify`"
)


@pytest.fixture
def verify(write, polyp_metrics_command):
    def verify(task, truth, predicted):
        return polyp_metrics_command("verify", task, write("video.txt", truth), write("found.txt", predicted))

    return verify


@needs_peers
@pytest.mark.parametrize(
    ("truth", "predicted", "explanation"),
    [
        (STILL, CONTESTED, "1 - IoU"),
        (STILL, [(1, 1, *A), (2, 9, *F), (3, 1, *N), (3, 2, *A)], "first in frame 3: it keeps an object's last match"),
        (*([(1, k, x + 30 * k, 0, 100, 100) for k in range(3)] for x in (0, 30)), "it makes the most matches"),
        (STILL, [], "null here"),
        ([], CONTESTED, "null here"),
        ([(1, 1, *A, 1, 0), (1, 2, *F, 1, 2)], CONTESTED, "all classes are scored as one"),
        ([(0, 10**12, *A)], [(0, "3.0", *A)], "The scores agree"),
    ],
)
def test_a_difference_of_convention_in_tracking_is_explained_and_passes(verify, truth, predicted, explanation):
    done = verify("track", truth, predicted)
    assert done.status == 0 and explanation in done.err
    assert done.out.splitlines()[1].split() == ["Score", "polyp-metrics", "TrackEval", "motmetrics"]


@pytest.mark.parametrize("task", [pytest.param("track", marks=needs_peers), "detect"])
def test_random_scenes_full_of_ties_raise_no_false_alarm(task, write, tmp_path, polyp_metrics_command):
    rng = np.random.default_rng(0)
    for name in (f"{side}/{video}.txt" for side in ("gt", "pred") for video in range(30)):
        rows = [(f, k, *rng.integers(0, 2, 2), *rng.integers(2, 5, 2)) for f in range(1, 9) for k in range(4)]
        write(name, [(*row, *rng.integers(1, 3, 2)) for row in rows if rng.random() < 0.5])
    done = polyp_metrics_command("verify", task, tmp_path / "gt", tmp_path / "pred")
    assert done.status == 0, done.err


@needs_peers
def test_a_matcher_that_forgets_the_previous_frame_fails_and_the_frame_is_named(verify, monkeypatch):
    monkeypatch.setattr(clear, "_steps", lambda scene: np.zeros(len(scene.truth.ids), int))
    done = verify("track", STILL, CONTESTED)
    assert done.status == 1
    assert (
        "frame 2: CLEAR matches truth 1 with prediction 6 here, and truth 1 with prediction 5 in TrackEval" in done.err
    )


@needs_peers
def test_a_hota_matcher_that_weighs_only_iou_fails_and_the_frame_is_named(verify, monkeypatch):
    def by_iou(truth, predicted, edges, weights):
        return assignment.match_frames(truth, predicted, edges, edges.iou)

    monkeypatch.setattr(hota, "match_frames", by_iou)
    done = verify("track", STILL, CONTESTED)
    assert done.status == 1 and "frame 2: HOTA matches" in done.err


@needs_peers
def test_a_fault_in_the_identity_matcher_fails(verify, monkeypatch):
    monkeypatch.setattr(scores, "best_total", lambda rows, columns, weights: int(weights.sum()))
    done = verify("track", STILL, CONTESTED)
    assert done.status == 1 and "idf1 is" in done.err


def test_a_detection_matcher_that_uses_a_polyp_twice_fails_and_the_frame_is_named(verify, monkeypatch):
    assert verify("detect", STILL, CONTESTED).status == 0
    right = matches.match_greedily
    monkeypatch.setattr(matches, "match_greedily", lambda *given: right(*given[:-1], ~given[-1]))
    done = verify("detect", STILL, CONTESTED)
    assert done.status == 1 and "frame 2: at IoU 0.50" in done.err and "score 0.4 is a hit here" in done.err


def test_a_small_fault_in_average_precision_fails(verify, monkeypatch):
    right = summary.average_precision
    monkeypatch.setattr(summary, "average_precision", lambda *given: right(*given) - 1e-8)
    done = verify("detect", STILL, CONTESTED)
    assert done.status == 1 and "ap50 is" in done.err


@pytest.mark.parametrize(
    ("truth", "predicted", "explanation"),
    [(STILL, [], "no predictions"), ([], CONTESTED, "null here"), (STILL, [(1, -1, *F, 1)] * 101 + CONTESTED, "cap")],
)
def test_a_difference_of_convention_in_detection_is_explained_and_passes(verify, truth, predicted, explanation):
    done = verify("detect", truth, predicted)
    assert done.status == 0 and explanation in done.err


@pytest.mark.parametrize(
    ("task", "folder", "flags"),
    [
        ("detect", "video", ()),
        pytest.param("track", "mots", ("--benchmark", "mots"), marks=[needs_peers, pytest.mark.slow]),
        pytest.param("track", "mots", (), marks=[needs_peers, pytest.mark.slow]),
        pytest.param("track", "mot17", ("--benchmark", "mot17"), marks=[needs_peers, pytest.mark.slow]),
    ],
)
def test_real_data_passes(real_data, polyp_metrics_command, task, folder, flags):
    done = polyp_metrics_command("verify", task, real_data / folder / "gt", real_data / folder / "pred", *flags)
    assert done.status == 0, done.err
