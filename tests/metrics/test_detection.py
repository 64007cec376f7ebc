"""Detection scores worked by hand."""

import csv
import json
import pickle

import numpy as np
import pytest

from polyp_metrics import DetectionAccumulator, InputError, score_boxes, score_detection
from polyp_metrics.detection import Annotations, DetectionProtocol, ReadOptions

A, N, F = (0, 0, 100, 100), (0, 0, 100, 60), (500, 500, 100, 100)
objects = Annotations.from_arrays


def pick(scores, *keys):
    return tuple(scores[key] for key in keys)


def test_precision_recall_and_ap_of_a_hit_a_false_box_and_a_hit():
    scores = score_boxes(objects([0, 1, 2, 3], [A] * 4), objects([0, 0, 1], [A, F, A], scores=[0.9, 0.8, 0.7])).summary
    assert pick(scores, "precision", "recall", "f1") == pytest.approx((2 / 3, 1 / 2, 4 / 7))
    assert scores["ap50"] == pytest.approx((26 + 25 * 2 / 3) / 101)


def test_the_higher_score_takes_the_polyp_even_with_the_lower_iou():
    result = score_boxes(objects(0, [A]), objects(0, [A, N], scores=[0.2, 0.9]))
    assert pick(result.summary, "tp", "fp", "ap50", "ap75") == (1, 1, 1, 0.5)


@pytest.mark.parametrize(("height", "threshold", "tp"), [(50, 0.5, 1), (49.99, 0.5, 0), (30, 0.3, 1), (100, 1, 1)])
def test_an_iou_exactly_at_the_threshold_matches(height, threshold, tp):
    predicted = objects(0, [(0, 0, 100, height)], scores=[1])
    assert score_boxes(objects(0, [A]), predicted, DetectionProtocol(threshold)).summary["tp"] == tp


def test_every_prediction_counts_unless_a_score_threshold_is_given():
    truth, predicted = objects(0, [A]), objects(0, [F] * 150 + [A], scores=[0.5] * 150 + [0.001])
    assert pick(score_boxes(truth, predicted).summary, "tp", "fp") == (1, 150)
    scores = score_boxes(truth, predicted, DetectionProtocol(score_threshold=0.5)).summary
    assert pick(scores, "tp", "fp", "below_threshold", "ap50") == pytest.approx((0, 150, 1, 1 / 151))


def test_a_wrong_class_is_a_detection_but_a_false_positive_for_one_class_and_a_miss_for_the_other():
    truth = objects([0, 1, 2, 3], [A] * 4, labels=["adenomatous", "AD", "hyperplastic", "HP"])
    result = score_boxes(truth, objects([0, 1, 2, 4], [A] * 4, scores=[1] * 4, labels=["AD", "HP", "HP", "HP"]))
    assert pick(result.summary, "tp", "fp", "fn") == (3, 1, 1)
    assert pick(result.summary["classes"]["AD"], "tp", "fp", "fn") == (1, 0, 1)
    assert pick(result.summary["classes"]["HP"], "tp", "fp", "fn") == (1, 2, 1)
    assert result.summary["classification_f1"] == pytest.approx((2 / 3 + 2 / 5) / 2)
    assert result.details["confusion"] == {"classes": ["AD", "HP"], "matrix": [[1, 1, 0], [0, 1, 1], [0, 1, 0]]}


def test_classes_with_other_names_are_not_scored_until_they_are_renamed(write):
    truth = write("truth.csv", "image,x,y,w,h,class\na,0,0,9,9,AD\nb,0,0,9,9,HP\n")
    predicted = write("found.csv", "image,x,y,w,h,class,score\na,0,0,9,9,0,1\nb,0,0,9,9,1,1\n")
    result = score_detection(truth, predicted)
    assert pick(result.summary, "f1", "classification_f1") == (1, None) and any("--class" in n for n in result.notes)
    renamed = score_detection(truth, predicted, ReadOptions(class_names={"0": "AD", "1": "HP"}))
    assert renamed.summary["classification_f1"] == 1


def test_no_predictions_give_recall_0_and_ap_0_and_an_annotation_with_id_0_matches(write):
    box = {"image_id": 0, "category_id": 0, "bbox": A}
    truth = write("truth.json", {"images": [{"id": 0}], "annotations": [box | {"id": 0}]})
    nothing = score_detection(truth, write("results.json", []))
    assert pick(nothing.summary, "recall", "ap50", "ap", "f1", "precision") == (0, 0, 0, 0, None)
    assert "truth: there are no predictions." in nothing.notes
    assert score_detection(truth, write("results.json", [box | {"score": 1}])).summary["ap"] == 1


def test_a_polyp_free_video_has_false_alarms_but_no_recall_or_ap():
    scores = score_boxes(objects(0, []), objects([3, 3], [A, F], scores=[1, 1]), n_frames=100, fps=25).summary
    assert pick(scores, "recall", "ap", "lesion_recall", "precision") == (None, None, None, 0)
    assert pick(scores, "fp_per_frame", "fp_per_minute", "alarm_rate") == pytest.approx((0.02, 30, 0.01))


@pytest.fixture
def procedure(write):
    """One minute at 10 frames a second. Lesion 1 is found after 3 frames, 2 at once with a low score, and 3 never."""
    write("gt/v/seqinfo.ini", '[Sequence]\nseqLength=600\nframeRate="10"\n')
    truth = [(start + k, lesion, *A, 1) for lesion, start in ((1, 10), (2, 100), (3, 200)) for k in range(5)]
    found = [(13, A, 0.9), (14, A, 0.9), (100, A, 0.3), (300, F, 0.6), (301, F, 0.6), (400, F, 0.2)]
    write("pred/v.txt", [(frame, -1, *box, score) for frame, box, score in found])
    root = write("gt/v/gt/gt.txt", truth).parents[3]
    return root / "gt", root / "pred"


def test_the_scores_of_a_whole_procedure(procedure):
    scores = score_detection(*procedure).summary
    assert pick(scores, "fp_per_frame", "fp_per_minute", "events_per_minute") == pytest.approx((0.005, 3, 2))
    assert pick(scores, "lesions", "lesion_recall", "delay_frames", "delay_seconds") == (3, 2 / 3, 1.5, 0.15)
    assert scores["alarm_rate"] == 3 / 585
    strict = score_detection(*procedure, protocol=DetectionProtocol(score_threshold=0.5)).summary
    assert pick(strict, "fp_per_minute", "lesions_found", "delay_frames") == (2, 1, 3)


def test_the_command_writes_the_froc_curve(procedure, tmp_path, polyp_metrics_command):
    done = polyp_metrics_command("detect", *procedure, "--froc", tmp_path / "froc.csv")
    assert done.status == 0 and "Lesion recall" in done.out
    rows = csv.DictReader((tmp_path / "froc.csv").read_text().splitlines())
    points = [tuple(map(float, pick(row, "threshold", "fp_per_minute", "lesion_recall"))) for row in rows]
    assert points == [(0.9, 0, 1 / 3), (0.3, 2, 2 / 3), (0.2, 3, 2 / 3)]


def test_lesions_need_track_ids_or_one_lesion_for_each_video():
    truth, predicted = objects([4, 5, 6], [A] * 3), objects(6, [A], scores=[1])
    result = score_boxes(truth, predicted, fps=10)
    assert result.summary["lesions"] is None and any("no track ids" in note for note in result.notes)
    scores = score_boxes(truth, predicted, DetectionProtocol(one_lesion_per_video=True), fps=10).summary
    assert pick(scores, "lesions", "lesions_found", "delay_frames") == (1, 1, 2)


def random_frames(seed, n_frames=20):
    """Whole-number boxes and scores in eighths, which every framework holds exactly."""
    rng = np.random.default_rng(seed)
    for _ in range(n_frames):
        n, m = rng.integers(4, size=2)
        boxes = np.hstack([rng.integers(0, 15, (n + m, 2)), rng.integers(30, 50, (n + m, 2))]).astype(np.float32)
        arrays = {"truth": boxes[:n], "predicted": boxes[n:], "scores": np.float32(rng.integers(9, size=m) / 8)}
        yield arrays | {"truth_labels": rng.integers(2, size=n), "predicted_labels": rng.integers(2, size=m)}


def test_pickled_and_merged_accumulators_equal_one_that_saw_everything():
    whole, *parts = (DetectionAccumulator() for _ in range(4))
    for frame, arrays in enumerate(random_frames(0)):
        for accumulator in (whole, parts[frame % 3]):
            accumulator.update(**arrays, frame=frame)
    first, second, third = pickle.loads(pickle.dumps(parts))
    assert third.merge(first).merge(second).result(intervals=True) == whole.result(intervals=True)
    with pytest.raises(InputError, match="added twice"):
        third.merge(first)
    with pytest.raises(InputError, match="differ in protocol"):
        whole.merge(DetectionAccumulator(DetectionProtocol(0.3)))


@pytest.mark.parametrize("framework", ["jax.numpy", "torch"])
def test_jax_and_pytorch_arrays_score_as_numpy_ones_do(framework):
    convert = pytest.importorskip(framework).asarray
    ours, theirs = DetectionAccumulator(), DetectionAccumulator()
    for arrays in random_frames(1):
        ours.update(**arrays)
        theirs.update(**{name: convert(array) for name, array in arrays.items()})
    assert theirs.result() == ours.result() and 0 < ours.result().summary["ap"] < 1


def test_the_confusion_matrix_adds_up_to_the_counts_of_each_class():
    for seed in range(20):
        accumulator = DetectionAccumulator(DetectionProtocol(score_threshold=0.3))
        for arrays in random_frames(seed):
            accumulator.update(**arrays)
        result = accumulator.result()
        matrix = np.array(result.details["confusion"]["matrix"])
        assert matrix.min() >= 0
        for k, scores in enumerate(result.summary["classes"].values()):
            tp = matrix[k, k]
            assert (tp, matrix[:, k].sum() - tp, matrix[k].sum() - tp) == pick(scores, "tp", "fp", "fn")


def test_the_interval_of_ap_is_that_of_scoring_resampled_images_again():
    frames, rng = list(random_frames(2, 40)), np.random.default_rng(0)
    for arrays in frames:
        arrays["scores"] = rng.random(len(arrays["scores"]))

    def result(picks, **options):
        accumulator = DetectionAccumulator()
        for k in picks:
            accumulator.update(*pick(frames[k], "truth", "predicted", "scores"))
        return accumulator.result(**options).summary

    again = [result(rng.integers(40, size=40))["ap50"] for _ in range(120)]
    interval = result(range(40), intervals=True)["ap50_ci"]
    assert np.ptp(interval) == pytest.approx(2 * 1.96 * np.std(again), rel=0.2)


def test_the_command_resamples_and_compares_whole_videos(write, tmp_path, polyp_metrics_command):
    for k in range(8):
        for folder, length in (("gt", 10), ("good", 10 - k % 2), ("poor", 5 - k % 2)):
            write(f"{folder}/v{k}.txt", [(frame, 1, *A, 1) for frame in range(1, length + 1)])
    flags = "--intervals", "--compare", tmp_path / "poor", "--format", "markdown", "--json", tmp_path / "r.json"
    done = polyp_metrics_command("detect", tmp_path / "gt", tmp_path / "good", *flags)
    assert done.status == 0 and "Paired comparison by video" in done.out
    result = json.loads((tmp_path / "r.json").read_text())
    low, high = result["summary"]["recall_ci"]
    assert 0.5 <= low < 0.95 < high <= 1
    compared = result["details"]["comparison"]["summary"]
    low, high = compared["recall"]["difference_ci"]
    assert 0 < low < compared["recall"]["difference"] == pytest.approx(0.5) and high <= 1
    assert compared["ap50"]["second"] == pytest.approx(46 / 101)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"boxes": [(0, 0, 5)]}, r"shape \(N, 4\)"),
        ({"boxes": [A], "scores": [np.nan]}, "the score is nan"),
        ({"boxes": [A], "scores": [1, 1]}, "one for each object"),
        ({"boxes": [(9, 9, 5, 5)], "box_format": "xyxy"}, "negative size"),
        ({"masks": np.full((1, 5, 5), 0.4)}, "apply a threshold"),
    ],
)
def test_arrays_that_would_score_wrongly_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        objects(0, **arguments)
