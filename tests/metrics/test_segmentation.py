"""The scores of arrays: cases worked by hand, and random scenes against other implementations."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from polyp_metrics.errors import InputError
from polyp_metrics.segmentation import Bootstrap, Protocol, SegmentationAccumulator, score_masks
from polyp_metrics.segmentation.image import score_image
from polyp_metrics.segmentation.protocols import DEFINITIONS
from polyp_metrics.verify.segmentation_peers import known_difference, pysodmetrics_scores
from polyp_metrics.verify.segmentation_references import plain_scores


def box(rows, columns, shape=(100, 100)):
    mask = np.zeros(shape, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def scenes(count):
    """Ragged, scattered, full and empty truths, with byte, float, binary, faint and constant maps."""
    for seed in range(count):
        generator = np.random.default_rng(seed)
        shape = generator.integers(1, 40, 2)
        field = ndimage.gaussian_filter(generator.normal(size=shape), generator.choice([0, 1, 3]))
        truth = field > generator.choice([*np.quantile(field, [0.3, 0.8, 0.9, 0.97, 0.995, 1]), -np.inf])
        soft = (ndimage.gaussian_filter(truth * 1.0, 1) + generator.normal(0, 0.2, shape)).clip(0, 1)
        levels = [soft * 255, soft * 100 + 50, (soft > 0.5) * 255, np.full(shape, generator.choice([0, 77, 255]))]
        yield truth, soft if seed % 5 == 4 else levels[seed % 5].astype(np.uint8)


def as_float(prediction):
    return prediction / 255 if prediction.dtype == np.uint8 else prediction


@pytest.mark.parametrize("name", DEFINITIONS)
def test_random_scenes_agree_with_the_plain_implementation(name):
    protocol = Protocol(name, hd95=True, also=["all"], empty={"soft": 0, "pranet": 1, "vps": 1}.get(name))
    for truth, prediction in scenes(120):
        ours, plain = (
            score_image(truth, prediction, protocol).scores,
            plain_scores(truth, as_float(prediction), protocol),
        )
        assert ours.keys() == plain.keys()
        for key in ours:
            np.testing.assert_allclose(ours[key], plain[key], rtol=0, atol=1e-10, equal_nan=False, err_msg=key)


@pytest.mark.parametrize("name", ["default", "pranet", "vps"])
def test_random_scenes_agree_with_pysodmetrics_but_for_its_known_quirks(name):
    pytest.importorskip("py_sod_metrics")
    protocol, agreed = Protocol(name, also=["f2"]), []
    for truth, prediction in scenes(200):
        if truth.any() and truth.size > 1:
            ours, raw = score_image(truth, prediction, protocol).scores, as_float(prediction)
            for key, theirs in pysodmetrics_scores(truth, raw, protocol).items():
                agreed.append(np.allclose(ours[key], theirs, rtol=0, atol=1e-9))
                assert agreed[-1] or known_difference(key, truth, raw, protocol), key
    assert np.mean(agreed) > 0.9


def test_s_measure_keeps_the_published_epsilon_where_a_quadrant_is_nearly_empty():
    pytest.importorskip("py_sod_metrics")
    truth = box((400, 403), (400, 403), (500, 500))
    expected = pysodmetrics_scores(truth, truth * 1.0, Protocol())["s_measure"]
    assert score_masks(truth, truth).summary["s_measure"] == pytest.approx(expected, abs=1e-9)


def test_weighted_f_charges_false_pixels_far_from_the_polyp():
    truth = box((5, 15), (5, 15), (30, 900))
    prediction = truth | box((0, 30), (100, 900), (30, 900))
    expected = plain_scores(truth, prediction * 1.0, Protocol())["weighted_f"]
    assert score_masks(truth, prediction).summary["weighted_f"] == pytest.approx(expected, abs=1e-12)


def test_overlap_scores_of_two_boxes_worked_by_hand():
    summary = score_masks(box((0, 10), (0, 10)), box((0, 10), (6, 26))).summary
    expected = {"dice": 80 / 300, "iou": 40 / 260, "precision": 0.2, "recall": 0.4, "fpr": 160 / 9900, "mae": 0.022}
    assert {key: summary[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "dice"),
    [
        ("default", (2 / 3 + 1) / 2),
        ("pooled", 4 / 5),
        # The first map stretches to 1, 0.2, 0, 0. Threshold 0 passes every pixel; the next 51 pass both polyp pixels.
        ("pranet", ((2 / 3 + 51 + 204 * 2 / 3) / 256 + (2 / 5 + 255) / 256) / 2),
        ("soft", (3.4 / 4.2 + 1) / 2),
        ("max", 1),
    ],
)
def test_each_protocol_gives_the_dice_worked_by_hand(name, dice):
    truth = np.array([[[1, 1, 0, 0]], [[1, 0, 0, 0]]])
    maps = np.array([[[210, 50, 10, 10]], [[255, 0, 0, 0]]], np.uint8)
    result = score_masks(truth, maps, name)
    assert (result.protocol["name"], result.summary["dice"]) == (name, pytest.approx(dice))


def test_the_max_protocol_takes_one_threshold_for_all_images():
    truth, maps = np.array([[[1, 1, 0, 0]], [[1, 0, 0, 0]]]), np.array([[[1, 0.3, 0, 0]], [[1, 0.6, 0.6, 0]]])
    assert score_masks(truth, maps, "max").summary["dice"] == pytest.approx((2 / 3 + 1) / 2)


def test_hd95_is_the_larger_directed_distance():
    assert score_masks(box((5, 6), (0, 1)), box((5, 6), (0, 21)), Protocol(hd95=True)).summary["hd95"] == 19


@pytest.mark.parametrize("name", ["default", "pranet", "soft", "max"])
def test_an_empty_truth_is_left_out_of_dice_counted_and_scored_under_fpr(name):
    polyp, empty = box((0, 10), (0, 10)), box((0, 0), (0, 0))
    result = score_masks(np.stack([polyp, empty, empty]), np.stack([polyp, polyp, empty]), name)
    assert result.summary["dice"] == score_masks(polyp, polyp, name).summary["dice"]
    assert [result.summary[key] for key in ("n", "n_healthy", "fpr_healthy", "alarm_rate")] == [3, 2, 0.005, 0.5]
    assert "2 of 3 masks are empty" in result.notes[0]


@pytest.mark.parametrize("name", sorted(DEFINITIONS.keys() - {"vps"}))
def test_healthy_frames_alone_have_no_dice(name):
    summary = score_masks(box((0, 0), (0, 0)), box((0, 10), (0, 10)), name).summary
    assert (summary["dice"], summary["precision"], summary["fpr"]) == (None, None, 0.01)


@pytest.mark.parametrize("name", ["default", "pooled"])
def test_one_missed_polyp_and_999_correct_empty_frames_give_dice_0(name):
    truth = np.zeros((1000, 8, 8), bool)
    truth[0, 2:4, 2:4] = True
    assert score_masks(truth, np.zeros_like(truth), name).summary["dice"] == 0


def test_an_empty_prediction_of_a_polyp_on_one_per_cent_of_the_frame_gives_dice_0():
    assert score_masks(box((0, 10), (0, 10)), box((0, 0), (0, 0))).summary["dice"] == 0


def test_truth_only_in_the_last_column_gives_numbers():
    truth = box((0, 100), (99, 100))
    summary = score_masks(truth, truth, Protocol(hd95=True)).summary
    assert [summary[key] for key in ("dice", "s_measure", "weighted_f", "hd95")] == pytest.approx([1, 1, 1, 0])


def test_an_empty_prediction_has_no_hd95_and_the_result_says_so():
    result = score_masks(box((0, 10), (0, 10)), box((0, 0), (0, 0)), Protocol(hd95=True))
    assert result.summary["hd95"] is None
    assert "HD95 leaves out 1 of 1" in result.notes[0]


def test_the_mean_over_groups_differs_from_the_mean_over_images():
    polyp, accumulator = box((0, 10), (0, 10)), SegmentationAccumulator()
    accumulator.update(np.stack([polyp] * 3), np.stack([polyp] * 3), group="easy")
    accumulator.update(polyp, ~polyp, group="hard")
    summary = accumulator.result().summary
    assert (summary["dice"], summary["mean_over_groups"]["dice"]) == (0.75, 0.5)


@pytest.mark.parametrize("name", sorted(DEFINITIONS.keys() - {"vps"}))
def test_pickled_and_merged_accumulators_equal_one_that_saw_everything(name):
    whole, first, second = (SegmentationAccumulator(name) for _ in range(3))
    for index, scene in enumerate(scenes(12)):
        whole.update(*scene)
        (first if index < 5 else second).update(*scene)
    assert first.merge(pickle.loads(pickle.dumps(second))).result(Bootstrap()) == whole.result(Bootstrap())


def test_named_images_are_resampled_by_their_cluster():
    polyp, accumulator, names = box((0, 10), (0, 10)), SegmentationAccumulator(), list("abcdefgh")
    accumulator.update(np.stack([polyp] * 8), np.stack([polyp] * 4 + [~polyp] * 4), names=names)
    assert accumulator.result(Bootstrap(clusters=dict(zip(names, "xxxxyyyy", strict=True)))).summary["dice_ci"] == (
        0,
        1,
    )
    with pytest.raises(InputError, match=r"no cluster .* 'b'"):
        accumulator.result(Bootstrap(clusters={"a": "x"}))


def test_accumulators_of_different_protocols_do_not_merge():
    with pytest.raises(InputError, match="cannot merge"):
        SegmentationAccumulator("max").merge(SegmentationAccumulator())


def test_bytes_and_their_float32_fractions_score_alike():
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    one, other = (score_masks(levels > 99, maps, "pranet").summary for maps in (levels, levels / np.float32(255)))
    assert (one["dice"], one["e_measure_mean"]) == (other["dice"], other["e_measure_mean"])


@pytest.mark.parametrize("framework", ["jax.numpy", "torch"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_and_pytorch_arrays_score_as_numpy_ones_do(framework, dtype):
    module, generator = pytest.importorskip(framework), np.random.default_rng(0)
    truth, maps = generator.random((2, 1, 9, 9)) > 0.6, generator.integers(0, 65, (2, 1, 9, 9)) / 64
    tracked = {"requires_grad": True} if framework == "torch" else {}
    theirs = module.asarray(maps, dtype=getattr(module, dtype), **tracked)
    assert score_masks(module.asarray(truth), theirs, "pranet") == score_masks(truth, maps, "pranet")


@pytest.mark.parametrize(
    ("truth", "prediction", "cause"),
    [
        (np.ones((5, 5)), np.full((5, 5), -3.0), "sigmoid"),
        (np.ones((5, 5)), np.full((5, 5), np.nan), "nan"),
        (np.full((5, 5), 0.3), np.ones((5, 5)), "only 0 and 1"),
        (np.ones((5, 5)), np.ones((5, 6)), "shape"),
        (np.ones((5, 5, 3)), np.ones((5, 5, 3)), "channel"),
        (np.ones((1, 2, 5, 5)), np.ones((1, 2, 5, 5)), "shape"),
        (np.ones((0, 5, 5)), np.ones((0, 5, 5)), "shape"),
    ],
)
def test_arrays_that_would_score_wrongly_are_refused(truth, prediction, cause):
    with pytest.raises(InputError, match=cause):
        score_masks(truth, prediction)


def test_an_accumulator_with_no_images_has_no_result():
    with pytest.raises(InputError, match="no images"):
        SegmentationAccumulator().result()
