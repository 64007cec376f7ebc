"""`--protocol vps`, on a case that is worked by hand."""

import json

import numpy as np
import pytest

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import write_png
from polyp_metrics.segmentation import SegmentationAccumulator, score_segmentation

# Each frame has four pixels, and the truth is the first two. Dice at a threshold k/255:
TRUTH = np.array([[255, 255, 0, 0]], np.uint8)
LOW = [255, 100, 0, 0]  # 2/3 at k = 0; 1 up to k = 100; then 2/3
HIGH = [255, 255, 200, 0]  # 2/3 at k = 0; 4/5 up to k = 200; then 1
WRONG = [0, 0, 255, 255]
CLIPS = {"case1_1": [WRONG, LOW, WRONG], "case2": [WRONG, HIGH, HIGH, HIGH, WRONG]}
# With equal clips, the best threshold is a low one: (1 + 4/5) / 2. Equal frames would give (2/3 + 3) / 4 at a high
# one, and a threshold for each clip would give 1.
DICE = 0.9


def sun_seg_name(index):
    """As text, part a10 sorts before a9, and its image numbers start again."""
    part, image = (9, 50 + index) if index < 2 else (10, index)
    return f"case_M_20181001100941_0U62372100109341_1_005_001-1_a{part}_ayy_image{image:04}"


def write_set(root, dataset, clips, name=sun_seg_name):
    for clip, maps in clips.items():
        for index, levels in enumerate(maps):
            write_png(root / "SUN-SEG" / dataset / "GT" / clip / f"{name(index)}.png", TRUTH)
            write_png(root / "SUN-SEG" / dataset / "Frame" / clip / f"{name(index)}.jpg", np.zeros((1, 4, 3), np.uint8))
            write_png(root / "maps" / dataset / clip / f"{name(index)}.png", np.array([levels], np.uint8))


@pytest.mark.parametrize("name", [sun_seg_name, lambda index: str(8 + index)])
@pytest.mark.parametrize("inside", ["", "GT"])
def test_clips_of_unequal_length_weigh_the_same_and_share_one_threshold(tmp_path, name, inside):
    write_set(tmp_path, "Easy", CLIPS, name)
    summary = score_segmentation(tmp_path / "SUN-SEG/Easy" / inside, tmp_path / "maps/Easy", "vps").summary
    assert (summary["n"], summary["n_clips"]) == (4, 2)
    low_f, high_f = (1.3 / 2.3 + 100 + 155 * 1.3 / 1.6) / 256, (1.3 / 2.3 + 200 * 2.6 / 3.6 + 55) / 256
    expected = {
        "dice": DICE,
        "iou": (1 + 2 / 3) / 2,
        "sensitivity": ((101 + 155 / 2) / 256 + 1) / 2,
        "f_measure_mean": (low_f + high_f) / 2,
        "f_measure_max": (1.3 / 1.6 + 1) / 2,
        "mae": (155 + 200) / 255 / 4 / 2,
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected)


def test_the_command_gives_a_row_for_each_data_set_and_verify_agrees(tmp_path, polyp_metrics_command):
    write_set(tmp_path, "TestEasyDataset/Seen", CLIPS)
    write_set(tmp_path, "TestHardDataset/Seen", {"case2": CLIPS["case2"], "case9": [LOW, LOW]})
    arguments = tmp_path / "SUN-SEG", tmp_path / "maps", "--protocol", "vps"
    done = polyp_metrics_command("segment", *arguments, "--intervals", "--json", tmp_path / "out.json")
    result = json.loads((tmp_path / "out.json").read_text())
    dice = {name: entries["dice"] for name, entries in result["groups"].items()}
    assert dice == pytest.approx({"TestEasyDataset/Seen": DICE, "TestHardDataset/Seen": 1})
    assert "1 clips have under three frames" in done.err and "case9" in done.err
    assert result["protocol"]["intervals"]["unit"] == "clip"
    assert result["groups"]["TestHardDataset/Seen"]["dice_ci"] is None  # It has one clip.
    assert polyp_metrics_command("verify", "segment", *arguments).status == 0


def test_only_the_frames_that_are_scored_need_a_prediction(tmp_path):
    write_set(tmp_path, "Easy", CLIPS, str)
    arguments = tmp_path / "SUN-SEG/Easy", tmp_path / "maps/Easy", "vps"
    for name in ("case1_1/0", "case2/0", "case2/4"):
        (tmp_path / f"maps/Easy/{name}.png").unlink()
    assert score_segmentation(*arguments).summary["dice"] == pytest.approx(DICE)
    (tmp_path / "maps/Easy/case2/1.png").unlink()
    with pytest.raises(InputError, match="1 of 4 predictions are missing"):
        score_segmentation(*arguments)
    assert score_segmentation(*arguments, missing="skip").summary["n"] == 3


def test_an_accumulator_takes_the_clips_in_order():
    scores = SegmentationAccumulator("vps")
    for clip, maps in CLIPS.items():
        for levels in maps:
            scores.update(TRUTH, np.array([levels], np.uint8), clip=clip)
    assert scores.result().summary["dice"] == pytest.approx(DICE)


def test_clips_with_no_inner_frame_are_refused(tmp_path):
    write_set(tmp_path, "Easy", {"case1": [LOW, LOW]})
    with pytest.raises(InputError, match="no clip has a third frame"):
        score_segmentation(tmp_path / "SUN-SEG/Easy", tmp_path / "maps/Easy", "vps")
