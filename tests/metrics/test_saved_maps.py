"""Masks and maps under the names, and with the slips, that people give them."""

import numpy as np
import pytest

from polyp_metrics import InputError, score_segmentation
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.formats.images import write_png


def square(frame):
    mask = np.zeros((40, 40), np.uint8)
    mask[10 * frame : 10 * frame + 8, :8] = 255
    return mask


def save(folder, pattern, change=lambda mask: mask):
    for frame in (1, 2):
        write_png(folder / f"{pattern.format(frame)}.png", change(square(frame)))
    return folder


@pytest.mark.parametrize(
    ("truth", "maps"), [("{}", "{}_pred"), ("{}", "Pred-{}"), ("{}_mask", "{}"), ("gt_{}", "{}_pred_mask")]
)
def test_tags_in_names_pair(tmp_path, truth, maps):
    summary = score_segmentation(save(tmp_path / "truth", truth), save(tmp_path / "maps", maps)).summary
    assert (summary["n"], summary["dice"]) == (2, 1)


def test_two_tags_for_one_frame_do_not_pair(tmp_path):
    save(tmp_path / "maps", "{}_gt")
    with pytest.raises(InputError, match="no file in"):
        score_segmentation(save(tmp_path / "truth", "{}"), save(tmp_path / "maps", "{}_pred"))


def test_a_data_set_may_tag_its_masks(tmp_path):
    save(tmp_path / "images", "{}")
    save(tmp_path / "masks", "{}_mask")
    assert [(frame.id, frame.mask.name) for frame in find_frames(tmp_path)] == [
        ("1", "1_mask.png"),
        ("2", "2_mask.png"),
    ]


@pytest.mark.parametrize(("change", "words"), [(np.zeros_like, "is blank"), (np.invert, "may be inverted")])
def test_broken_maps_are_noted(tmp_path, change, words):
    result = score_segmentation(save(tmp_path / "truth", "{}"), save(tmp_path / "maps", "{}", change))
    assert any(words in note for note in result.notes)
