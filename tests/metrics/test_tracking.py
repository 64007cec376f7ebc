"""Tracking scores worked by hand, and the inputs that must be refused."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

from polyp_metrics import InputError, TrackingAccumulator, score_tracking, score_tracks
from polyp_metrics.tracking import Annotations, ReadOptions

A, N, F = (0, 0, 100, 100), (0, 0, 100, 60), (500, 500, 100, 100)


def track(frames, box=A, track_id=1, *rest):
    return [(frame, track_id, *box, *rest) for frame in frames]


@pytest.fixture
def score(write):
    def score(truth, predicted, benchmark=None, **options):
        files = write("truth.txt", truth), write("tracks.txt", predicted)
        return score_tracking(*files, ReadOptions(**options), benchmark=benchmark)

    return score


def test_a_match_is_forgotten_across_a_frame_with_another_prediction(score):
    scores = score(track([1, 2, 3]), [(1, 1, *A), (2, 9, *F), (3, 1, *N), (3, 2, *A)]).summary
    assert (scores["id_switches"], scores["mota"]) == (1, pytest.approx(-1 / 3))


def test_a_match_is_kept_across_a_frame_with_no_prediction(score):
    assert score(track([1, 2, 3]), [(1, 1, *A), (3, 1, *N), (3, 2, *A)]).summary["id_switches"] == 0


def test_the_largest_sum_of_iou_beats_the_most_matches(score):
    truth, predicted = ([(1, k, start + 30 * k, 0, 100, 100) for k in range(3)] for start in (0, 30))
    assert score(truth, predicted).summary["mota"] == pytest.approx(1 / 3)


def test_motp_is_an_iou_and_not_a_distance(score):
    assert score(track([1]), track([1], N)).summary["motp"] == pytest.approx(0.6)


def test_one_switch_halfway_gives_the_scores_worked_by_hand(score):
    scores = score(track([1, 2, 3, 4]), track([1, 2]) + track([3, 4], A, 2)).summary
    expected = {"deta": 1, "assa": 0.5, "hota": 0.5**0.5, "loca": 1, "mota": 0.75, "idf1": 0.5, "fragments": 0}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_a_polyp_free_video_counts_towards_false_boxes_and_has_no_mota(write, tmp_path):
    videos = {"polyp": (10, track(range(1, 11)), track(range(1, 11))), "healthy": (90, [], track([5, 50], F))}
    for name, (length, truth, predicted) in videos.items():
        write(f"gt/{name}/seqinfo.ini", f"[Sequence]\nseqLength={length}\n")
        write(f"gt/{name}/gt/gt.txt", truth)
        write(f"pred/{name}.txt", predicted)
    result = score_tracking(tmp_path / "gt", tmp_path / "pred")
    assert (result.summary["fp_per_frame"], result.summary["mota"]) == pytest.approx((0.02, 0.8))
    assert result.groups["healthy"]["mota"] is None
    assert "healthy: the truth has no objects." in result.notes


def test_false_boxes_per_frame_need_the_length_of_the_video(score):
    unknown = score(track([1]), track([1], F))
    assert unknown.summary["fp_per_frame"] is None and any("--frames" in note for note in unknown.notes)
    assert score(track([1]), track([1], F), n_frames=50).summary["fp_per_frame"] == 0.02


def test_a_second_class_counts_except_under_a_benchmark(score):
    truth = track([1], A, 1, 1, 1) + track([1], F, 2, 1, 2)
    assert score(truth, track([1])).summary["mota"] == 0.5
    assert score(truth, track([1]), "mot17").summary["mota"] == 1


@pytest.mark.parametrize("label", [0, -1])
def test_truth_of_class_0_or_minus_1_is_scored(score, label):
    assert score(track([1, 2], A, 1, 1, label), track([1, 2])).summary["hota"] == 1


def test_truth_of_confidence_0_is_left_out_and_counted(score):
    result = score(track([1], A, 1, 1) + track([1], F, 2, 0), track([1]))
    assert (result.summary["mota"], result.summary["truth_left_out"]) == (1, 1)
    assert any("confidence 0" in note for note in result.notes)


def test_an_empty_prediction_file_gives_mota_0_and_no_localisation(score):
    result = score(track([1, 2]), "")
    assert [result.summary[key] for key in ("mota", "hota", "motp", "loca")] == [0, 0, None, None]
    assert "truth: there are no predictions." in result.notes


def test_two_empty_files_are_an_error(score):
    with pytest.raises(InputError, match="both are empty"):
        score("", "")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((1, 1, *F), "the id 1 appears twice in frame 1"),
        ((2, 1, 0, 0, "nan", 5), "NaN"),
        ((2, 1, 0, 0, 5, -5), "negative size"),
        ((2, -1, *A), "untracked"),
        ((2, 1.5, *A), "not a whole number"),
        ((-2, 1, *A), "negative"),
        ((2, 1, 0, 0, 5), "has 5 columns"),
        ((2, 1, 0, "left", 5, 5), "not a number"),
    ],
)
def test_an_impossible_row_is_an_error_with_its_file_and_line(score, row, cause):
    with pytest.raises(InputError, match=rf"tracks\.txt, line 2: .*{cause}"):
        score(track([1, 2]), [*track([1]), row])
    with pytest.raises(InputError, match=rf"truth\.txt, line 2: .*{cause}"):
        score([*track([1]), row], track([1, 2]))


def test_frames_from_0_and_ids_written_as_floats_are_scored(score):
    scores = score(track([0, 1]), track([0, 1], A, "3.0")).summary
    assert (scores["tp"], scores["hota"]) == (2, 1)


def test_sides_that_count_from_0_and_from_1_are_pointed_out_and_can_be_aligned(score):
    assert any("--frame-offset 1" in note for note in score(track([1, 2]), track([0, 1])).notes)
    assert score(track([1, 2]), track([0, 1]), frame_offset=1).summary["hota"] == 1


def test_a_huge_id_and_10_000_ids_for_one_object_take_little_memory(score):
    truth, predicted = track(range(10_000), A, 10**12), [(k, 10**12 + k, *A) for k in range(10_000)]
    tracemalloc.start()
    scores = score(truth, predicted).summary
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores["id_switches"], scores["idf1"], scores["hota"]) == pytest.approx((9999, 1e-4, 0.01))
    assert peak < 50e6


def test_a_prediction_beyond_the_end_of_the_video_is_an_error_unless_skipped(score):
    with pytest.raises(InputError, match="frame 9 is beyond"):
        score(track([1]), track([1, 9]), n_frames=5)
    result = score(track([1]), track([1, 9]), n_frames=5, unannotated="skip")
    assert result.summary["mota"] == 1 and any("beyond the end" in note for note in result.notes)


@pytest.mark.parametrize(("policy", "mota"), [("empty", 0.5), ("skip", 1)])
def test_a_video_with_no_prediction_file_is_an_error_unless_a_flag_says_what_to_do(write, tmp_path, policy, mota):
    for name in ("gt/a.txt", "gt/b.txt", "pred/a.txt"):
        write(name, track([1]))
    with pytest.raises(InputError, match="no predictions for b"):
        score_tracking(tmp_path / "gt", tmp_path / "pred")
    result = score_tracking(tmp_path / "gt", tmp_path / "pred", ReadOptions(missing=policy))
    assert result.summary["mota"] == mota and any(note.startswith("b: missing") for note in result.notes)


@pytest.mark.parametrize(("policy", "mota"), [("empty", 0), ("skip", 1)])
def test_a_video_with_no_truth_is_an_error_unless_a_flag_says_what_to_do(write, tmp_path, policy, mota):
    for name in ("gt/a.txt", "pred/a.txt", "pred/b.txt"):
        write(name, track([1]))
    with pytest.raises(InputError, match="no truth for b"):
        score_tracking(tmp_path / "gt", tmp_path / "pred")
    result = score_tracking(tmp_path / "gt", tmp_path / "pred", ReadOptions(unannotated=policy))
    assert result.summary["mota"] == mota and any(note.startswith("b: missing") for note in result.notes)


def random_frames(seed):
    """Whole-number boxes, which every framework holds exactly."""
    rng = np.random.default_rng(seed)
    for frame in range(12):
        boxes = np.hstack([rng.integers(0, 20, (3, 2)), rng.integers(30, 50, (3, 2))]).astype(np.float32)
        n = rng.integers(4)
        yield frame, (boxes, np.arange(3), boxes[:n] + np.float32(rng.integers(6)), rng.permutation(4)[:n])


def test_pickled_and_merged_accumulators_equal_the_files(score):
    parts, truth, predicted = [TrackingAccumulator() for _ in range(3)], [], []
    for frame, (boxes, ids, guesses, guessed_ids) in random_frames(0):
        parts[frame % 3].update(boxes, ids, guesses, guessed_ids, frame=frame)
        truth += [(frame, k, *box) for k, box in zip(ids, boxes, strict=True)]
        predicted += [(frame, k, *box) for k, box in zip(guessed_ids, guesses, strict=True)]
    first, second, third = pickle.loads(pickle.dumps(parts))
    assert third.merge(first).merge(second).result().summary == score(truth, predicted, n_frames=12).summary
    with pytest.raises(InputError, match="added twice"):
        third.merge(first)


@pytest.mark.parametrize("framework", ["jax.numpy", "torch"])
def test_jax_and_pytorch_arrays_score_as_numpy_ones_do(framework):
    convert = pytest.importorskip(framework).asarray
    ours, theirs = TrackingAccumulator(), TrackingAccumulator()
    for frame, arrays in random_frames(1):
        ours.update(*arrays, frame=frame)
        theirs.update(*map(convert, arrays), frame=convert(frame))
    assert theirs.result() == ours.result() and 0 < ours.result().summary["hota"] < 1


def test_masks_are_matched_by_their_pixels_and_not_their_boxes():
    square, triangle = np.ones((1, 4, 4), bool), np.tri(4, dtype=bool)[None]
    sides = (Annotations.from_arrays(0, masks=masks, ids=[1]) for masks in (square, triangle))
    assert score_tracks(*sides).summary["motp"] == 10 / 16


def test_an_accumulator_with_no_frames_has_no_result():
    with pytest.raises(InputError, match="no frames"):
        TrackingAccumulator().result()


def test_the_command_resamples_and_compares_whole_videos(write, tmp_path, polyp_metrics_command):
    for k in range(8):
        write(f"gt/v{k}.txt", track(range(1, 11)))
        write(f"good/v{k}.txt", track(range(1, 11 - k % 2)))
        write(f"poor/v{k}.txt", track(range(1, 6 - k % 2)))
    flags = "--intervals", "--compare", tmp_path / "poor", "--format", "latex", "--json", tmp_path / "r.json"
    done = polyp_metrics_command("track", tmp_path / "gt", tmp_path / "good", *flags)
    assert done.status == 0 and done.out.count(r"\begin{tabular}") == 2
    result = json.loads((tmp_path / "r.json").read_text())
    low, high = result["summary"]["mota_ci"]
    assert 0.5 <= low < 0.95 < high <= 1 and result["protocol"]["resampled_by"] == "video"
    mota = result["details"]["comparison"]["summary"]["mota"]
    assert 0 < mota["difference_ci"][0] < mota["difference"] == pytest.approx(0.5)
    assert mota["p_value"] == pytest.approx(2 / 2**8, abs=0.006)


def test_bad_input_exits_2_with_one_message_and_no_score(write, polyp_metrics_command):
    done = polyp_metrics_command("track", write("truth.txt", track([1])), write("tracks.txt", track([1], A, -1)))
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1) and "tracks.txt, line 1" in done.err
