"""Random scenes, written in any two formats, score as they do from arrays. Damaged, they give a score or our error."""

import re

import numpy as np
import pytest
from metrics.scenes import CLASSES, HEIGHT, ULTRALYTICS_JSON, WIDTH, WRITERS, frames, random_scenes

from polyp_metrics import DetectionAccumulator, InputError, TrackingAccumulator, score_detection, score_tracking
from polyp_metrics.detection import ReadOptions

NAMES = list(WRITERS)
PREDICTIONS = WRITERS | {"ultralytics-json": (ULTRALYTICS_JSON, "s")}
OPTIONS = {"frame_size": (WIDTH, HEIGHT), "class_names": {str(k): name for k, name in enumerate(CLASSES)}}
SLIPS = ["", "-", ".", ",", ";", " ", "\n", '"', "0", "1", "9", "e99", "e999", "9" * 20, "nan", "null", "x", "[]", "{}"]


def from_arrays(truth, found):
    detections, tracks = DetectionAccumulator(), TrackingAccumulator()
    for (video, n, _, ours), (*_, theirs) in zip(frames(truth), frames(found), strict=True):
        boxes, ids, labels = ([[t[k] for t in side] for side in (ours, theirs)] for k in range(3))
        scores = [t.score for t in theirs]
        detections.update(*boxes, scores, truth_labels=labels[0], predicted_labels=labels[1], frame=n, group=video)
        tracks.update(boxes[0], ids[0], boxes[1], ids[1], frame=n, video=video)
    return detections.result().summary, tracks.result().summary


def check_round_trip(folder, seed, ours, theirs):
    truth, found = random_scenes(seed)
    detection, tracking = from_arrays(truth, found)
    (write_truth, kept), (write_found, kept_too) = WRITERS[ours], PREDICTIONS[theirs]
    files = write_truth(folder / "gt", truth), write_found(folder / "pred", found)
    options = ReadOptions(videos=True, **OPTIONS)
    keys = ["tp", "fp", "fn"] + ["ap"] * ("s" in kept_too) + ["classification_f1"] * ("c" in kept and "c" in kept_too)
    scores = score_detection(*files, options).summary
    assert {k: scores[k] for k in keys} == pytest.approx({k: detection[k] for k in keys}), (seed, ours, theirs)
    if "i" in kept and "i" in kept_too:
        scores, keys = score_tracking(*files, options).summary, ("hota", "mota", "motp", "idf1")
        assert {k: scores[k] for k in keys} == pytest.approx({k: tracking[k] for k in keys}), (seed, ours, theirs)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("position", range(len(PREDICTIONS)))
def test_a_random_scene_scores_the_same_in_every_format(tmp_path, position, seed):
    check_round_trip(
        tmp_path, 100 * seed + position, NAMES[(position + 7 * seed) % len(NAMES)], [*PREDICTIONS][position]
    )


@pytest.mark.slow
@pytest.mark.parametrize("ours", NAMES)
def test_any_two_formats_meet(tmp_path, ours):
    for k, theirs in enumerate(PREDICTIONS):
        check_round_trip(tmp_path / theirs, 1000 + 50 * NAMES.index(ours) + k, ours, theirs)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trials", [12, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_gives_a_score_or_our_own_error(tmp_path, name, trials):
    scene = {"case7": random_scenes(3)[1]["case7"][:2]}
    paths = [
        WRITERS[name][0](tmp_path / side, scene if name != "youtube-vis" else random_scenes(3)[0]) for side in "ab"
    ]
    files, rng = sorted(path for path in (tmp_path / "b").rglob("*") if path.is_file()), np.random.default_rng(trials)
    for trial in range(trials):
        file = files[rng.integers(len(files))]
        text = file.read_text()
        # Half of the slips replace a whole word or number, which leaves the syntax intact and reaches further.
        spans = [match.span() for match in re.finditer(r"[\w.]+" if trial % 4 < 2 else r"(?s).", text)] or [(0, 0)]
        start, end = spans[rng.integers(len(spans))]
        file.write_text(text[:start] + rng.choice(SLIPS) + text[end:])
        score = score_tracking if trial % 3 == 0 else score_detection
        try:
            options = ReadOptions(masks=True if trial % 5 == 0 else None, **OPTIONS)
            assert 0 <= score(*paths[:: 1 if trial % 2 else -1], options).summary["recall"] <= 1
        except InputError:
            pass
        file.write_text(text)
