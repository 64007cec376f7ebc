"""The accumulators of masks, as a training loop uses them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from polyp_metrics import DiceAccumulator, InputError, SegmentationAccumulator, score_masks


def frames(count, size=24):
    generator = np.random.default_rng(0)
    truth = np.zeros((count, size, size), bool)
    for index, mask in enumerate(truth):
        mask[4:12, 4 : 8 + index] = True
    return truth, (truth * 0.4 + generator.random(truth.shape) * 0.6).astype(np.float32)


def dice_of(truth, predicted):
    return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in zip(truth, predicted, strict=True)])


def test_the_quick_accumulator_gives_the_same_overlap_and_the_default_keeps_all_its_scores():
    (truth, maps), quick = frames(3), DiceAccumulator()
    quick.update(truth, maps)
    ours, full = quick.result().summary, score_masks(truth, maps).summary
    assert (ours["dice"], ours["iou"]) == (pytest.approx(dice_of(truth, maps >= 0.5)), full["iou"])
    assert full.keys() - ours.keys() == {"weighted_f", "s_measure", "e_measure_mean", "e_measure_max", "mae"}


def test_reset_forgets_the_images_and_how_they_were_stored():
    (truth, maps), scores = frames(2), SegmentationAccumulator()
    scores.update(truth, (maps * 255).astype(np.uint8))
    scores.reset()
    with pytest.raises(InputError, match="no images"):
        scores.result()
    scores.update(truth[0], truth[0].astype(np.uint8))
    assert [scores.result().summary[key] for key in ("n", "dice")] == [1, 1]


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("size", [(11, 11), (40, 33)])
def test_logits_of_another_size_score_as_pytorch_would_resize_them(channels, size):
    torch = pytest.importorskip("torch")
    truth, logits = frames(3)[0], torch.randn(3, channels, *size, generator=torch.Generator().manual_seed(0))
    large = torch.nn.functional.interpolate(logits, (24, 24), mode="bilinear", align_corners=False)
    expected = score_masks(truth, large.sigmoid() if channels == 1 else large.softmax(1)[:, 1]).summary
    scores = SegmentationAccumulator()
    scores.update(torch.tensor(truth)[:, None].float(), logits.requires_grad_(), logits=True)
    result = scores.result()
    assert [result.summary[key] for key in ("dice", "mae")] == pytest.approx([expected["dice"], expected["mae"]])
    assert "3 of 3 predictions were resized" in result.notes[-1]


@pytest.mark.parametrize("threshold", [0.2, 0.5, 1])
def test_the_quick_accumulator_applies_its_threshold_to_the_sigmoid(threshold):
    (truth, maps), scores = frames(3), DiceAccumulator(threshold)
    scores.update(truth, logits := 60 * maps - 30, logits=True)
    assert scores.result().summary["dice"] == pytest.approx(dice_of(truth, 1 / (1 + np.exp(-logits)) >= threshold))


def test_a_list_holds_masks_of_several_sizes():
    logits, scores = np.full((2, 8, 8, 1), -1e4, np.float32), DiceAccumulator()
    logits[:, :4] = 1e4
    scores.update([np.indices(shape)[0] < shape[0] / 2 for shape in ((16, 20), (32, 24))], logits, logits=True)
    assert scores.result().summary["dice"] == 1


@pytest.mark.parametrize("workers", [2, 3, 4])
def test_frames_that_pad_the_workers_shares_count_once(workers):
    (truth, maps), parts = frames(5), []
    order = np.resize(np.arange(5), -(-5 // workers) * workers)  # as DistributedSampler pads
    for rank in range(workers):
        own, scores = order[rank::workers], DiceAccumulator()
        scores.update(truth[own], maps[own] * (1 - 1e-7 * rank), names=own)
        parts.append(pickle.loads(pickle.dumps(scores)))
    total = DiceAccumulator()
    for part in parts:
        total.merge(part)
    result = total.result()
    assert (result.summary["n"], result.summary["dice"]) == (5, pytest.approx(dice_of(truth, maps >= 0.5)))
    assert f"{len(order) - 5} images were in more than one" in result.notes[0]


def test_different_frames_that_share_a_name_all_count():
    (truth, maps), one, other = frames(2), DiceAccumulator(), DiceAccumulator()
    for scores, index in ((one, 0), (other, 1)):
        scores.update(truth[index], maps[index], names=["frame 0"])
        scores.update(np.zeros((2, 24, 24), bool), maps, names=["patient 7"] * 2)
    assert one.merge(other).result().summary["n"] == 6


def test_a_repeat_with_no_name_is_pointed_out():
    (truth, maps), one, other = frames(3), DiceAccumulator(), DiceAccumulator()
    one.update(truth[:2], maps[:2])
    other.update(truth[::2], maps[::2])
    assert "1 images have the same mask and counts" in one.merge(other).result().notes[0]


def test_an_accumulator_that_the_first_release_pickled_still_merges():
    stored = pickle.loads((Path(__file__).parents[1] / "stored/1-accumulator.pickle").read_bytes())  # Dice 0.5
    scores = SegmentationAccumulator()
    scores.update(truth := frames(1)[0], truth)
    assert scores.merge(stored).result().summary["dice"] == 0.75


def test_padding_inside_a_batch_is_left_out():
    (truth, maps), scores = frames(3), DiceAccumulator()
    maps[2] = np.nan
    scores.update(truth, maps, valid=np.array([True, True, False]))
    assert scores.result().summary["dice"] == pytest.approx(dice_of(truth[:2], maps[:2] >= 0.5))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize("levels", [[2], [1, 255], [255, 1]])
def test_a_perfect_mask_scores_1_however_it_is_stored(levels, dtype):
    mask, scores = frames(1)[0][0], DiceAccumulator()
    for level in levels:
        scores.update(mask * dtype(level), mask * dtype(level))
    assert scores.result().summary["dice"] == 1


@pytest.mark.parametrize(
    ("prediction", "options", "cause"),
    [
        (np.full((2, 24, 24), np.nan), {"logits": True}, "NaN"),
        (np.ones((2, 24, 24), int), {"logits": True}, "must be floats"),
        (np.ones((2, 12, 12)), {}, "resize"),
        (np.ones((3, 24, 24)), {}, "2 images"),
        (np.ones((2, 24, 24)), {"names": ["a"]}, "1 names"),
        (np.stack([np.ones((24, 24)), np.full((24, 24), -2)]), {}, "sigmoid"),
    ],
)
def test_a_bad_batch_is_refused_whole(prediction, options, cause):
    scores = DiceAccumulator()
    with pytest.raises(InputError, match=cause):
        scores.update(frames(2)[0], prediction, **options)
    assert not scores.images


def test_a_program_of_the_first_release_may_edit_the_list_of_images():
    truth = np.ones((2, 8, 8), bool)
    right, wrong = SegmentationAccumulator(), SegmentationAccumulator()
    right.update(truth, truth.astype(np.uint8))
    wrong.update(truth, ~truth)
    assert [image.scores["dice"] for image in right.images] == [1, 1]
    right.images += wrong.images[:1]
    assert right.result().summary["dice"] == pytest.approx(2 / 3)
    right.images.clear()  # There was no `reset`.
    right.update(truth, ~truth)
    assert (right.result().summary["n"], right.result().summary["dice"]) == (2, 0)


@pytest.mark.parametrize("value", [-1e-6, 1.0001, np.nan, -np.nan, np.inf])
def test_one_float_outside_0_to_1_is_refused(value):
    truth, maps = frames(1)
    maps[0, 3, 3] = value
    with pytest.raises(InputError):
        DiceAccumulator().update(truth, maps)


def test_probabilities_that_are_passed_as_logits_get_a_note():
    scores = DiceAccumulator()
    scores.update(*frames(2), logits=True)
    assert any("probabilities passed as logits" in note for note in scores.result().notes)
