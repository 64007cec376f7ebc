"""A score that is declared outside the package gets its column, its interval and its comparison."""

import math
import pickle

import numpy as np
import pytest

from polyp_metrics import InputError, Score, SegmentationAccumulator, read_result, score_masks, score_segmentation
from polyp_metrics.formats.images import write_png
from polyp_metrics.segmentation import Bootstrap, Protocol, comparison_table, image_table, segmentation_table
from polyp_metrics.segmentation.protocols import DEFINITIONS


def missed_pixels(image):
    return image.fn if image.tp else None


MISSED = Score(
    "missed",
    missed_pixels,
    label="Missed pixels",
    range=(0, math.inf),
    higher_is_better=False,
    undefined_note="in which nothing was found",
)


def strips(*widths):
    """Masks of 10 x 10 pixels, each filled up to one of the widths."""
    return np.array([np.tile(np.arange(10) < width, (10, 1)) for width in widths])


@pytest.mark.parametrize("name", sorted(DEFINITIONS.keys() - {"vps"}))
def test_it_is_the_mean_over_the_images_that_have_a_value_and_changes_no_other_score(name):
    truth, found = strips(6, 6, 6, 0), strips(5, 3, 0, 0)
    result, plain = score_masks(truth, found, Protocol(name, extra_scores=[MISSED])), score_masks(truth, found, name)
    assert (result.summary["missed"], result.summary["n_missed"]) == (20, 2)
    assert [row["missed"] for row in result.details["images"]] == [10, 30, None, None]
    assert "Missed pixels leaves out 1 of 3 polyp frames, in which nothing was found." in result.notes
    assert plain.groups["all"].items() <= result.groups["all"].items()


def test_a_saved_result_shows_it_in_every_table(tmp_path):
    for folder, masks in {"gt": strips(6, 6, 6), "a": strips(5, 3, 4), "b": strips(6, 5, 0)}.items():
        for number, mask in enumerate(masks):
            write_png(tmp_path / folder / f"{number}.png", mask)
    protocol = Protocol(extra_scores=[MISSED])
    score_segmentation(tmp_path / "gt", tmp_path / "a", protocol, compare=tmp_path / "b").write_json(tmp_path / "r")
    result = read_result(tmp_path / "r")
    table = segmentation_table(result)
    cell = table.rows[0][table.header.index("Missed pixels")]
    # Student's interval around 20 reaches 24.84 each way, and stops at the declared range.
    assert cell.value == 20 and cell.interval[0] == 0 and cell.interval[1] > 44.8  # at least Student's interval
    assert ["All images", "Missed pixels", 2, 20, 5] in [row[:5] for row in comparison_table(result).rows]
    assert "missed" in image_table(result).header


def test_a_binary_score_that_all_images_pass_gets_the_exact_binomial_bound():
    found = Score("found", lambda image: (image.truth & image.predicted).any(), binary=True)
    scores = SegmentationAccumulator(Protocol(extra_scores=[found]))
    scores.update(strips(*[4] * 12), strips(*[2] * 12))
    assert scores.result(Bootstrap()).summary["found_ci"] == pytest.approx((0.025 ** (1 / 12), 1))


def test_a_note_says_when_its_mean_includes_empty_masks():
    accuracy = Score("accuracy", lambda image: (image.tp + image.tn) / image.truth.size)
    result = score_masks(strips(6, 0), strips(2, 0), Protocol(extra_scores=[accuracy]))
    assert result.summary["accuracy"] == pytest.approx(0.8)
    assert "accuracy has a value for 1 of the empty masks, and its mean includes them." in result.notes


def test_an_accumulator_with_it_can_be_pickled_and_merged():
    scores = SegmentationAccumulator(Protocol(extra_scores=[MISSED]))
    scores.update(strips(6), strips(5))
    assert scores.merge(pickle.loads(pickle.dumps(scores))).result().summary["n_missed"] == 2


@pytest.mark.parametrize("name", ["dice", "dice_ci", "n", "tp", "polyp", "missed"])
def test_a_name_that_would_replace_another_entry_is_refused(name):
    with pytest.raises(InputError, match="give your score another name"):
        Protocol(extra_scores=[MISSED, Score(name, missed_pixels)])


def test_a_value_outside_the_declared_range_is_refused():
    with pytest.raises(InputError, match="outside its range"):
        score_masks(strips(6), strips(5), Protocol(extra_scores=[Score("missed", missed_pixels)]))
