"""Folders of masks as data sets and tools publish them. Every frame's polyp lies elsewhere, so a wrong pair shows."""

import zlib

import numpy as np
import pytest
from PIL import Image

from polyp_metrics import InputError, score_detection, score_segmentation
from polyp_metrics.errors import InputWarning
from polyp_metrics.formats import ReadOptions
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.formats.pairing import pair_files


def mask_of(key):
    mask, place = np.zeros((64, 64), np.uint8), zlib.crc32(key.encode()) % 64
    mask[place // 8 * 8 :, place % 8 * 8 :][:8, :8] = 0 if "neg" in key else 255
    return mask


def write(path, key, frame=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8) if frame else mask_of(key)
    np.save(path, pixels // 255) if path.suffix == ".npy" else Image.fromarray(pixels).save(path, quality=95)


HASH = "_jpg.rf.93b885adfe0da089cdf634904fd5a41c"
# For each frame: its file, its mask and its prediction. Then pictures that are neither.
LAYOUTS = {
    "polypgen": (
        [
            ("data_C1/images_C1/a.jpg", "data_C1/masks_C1/a_mask.jpg", "data_C1/a.png"),
            ("data_C3/images_C3/b_.jpg", "data_C3/masks_C3/b_mask.jpg", "data_C3/images_C3/b_.png"),
            (
                *(f"sequenceData/positive/seq1/{end}" for end in ("images_seq1/c.jpg", "masks_seq1/c_mask.jpg")),
                "seq1/c.png",
            ),
            ("sequenceData/negativeOnly/seq1_neg/d.jpg", None, "seq1_neg/d.png"),
        ],
        ["data_C1/bbox_image_C1/a_mask_bbox.jpg", "imagesAll_positive/a.jpg"],
    ),
    "polypgen-flat": (
        [
            ("data_C1/images_C1/a.jpg", "data_C1/masks_C1/a_mask.jpg", "a.png"),
            ("sequenceData/negativeOnly/seq2_neg/d.jpg", None, "d.png"),
        ],
        [],
    ),
    "sun-seg": (
        [
            (f"{part}/Frame/{case}/1.jpg", f"{part}/GT/{case}/1.png", f"{part}/{case}/1.png")
            for part in ("TestEasyDataset/Seen", "TestHardDataset/Seen")
            for case in ("case2_1", "case3")
        ],
        ["TestEasyDataset/Seen/Edge/case3/1.png"],
    ),
    "nnunet": ([(f"imagesTs/colon_00{k}_0000.png", f"labelsTs/colon_00{k}.png", f"colon_00{k}.png") for k in "12"], []),
    "roboflow": (
        [(f"{part}/{k}{HASH}.jpg", f"{part}/{k}{HASH}_mask.png", f"{part}/{k}.png") for part in "ab" for k in "12"],
        [],
    ),
    "cvat": ([(f"JPEGImages/{k}.jpg", f"SegmentationClass/{k}.png", f"{k}.npy") for k in "ab"], []),
    "labelme-voc": (
        [(f"JPEGImages/{k}.jpg", f"SegmentationClass/{k}.npy", f"{k}.jpg.png") for k in "ab"],
        ["SegmentationClassVisualization/a.jpg"],
    ),
    "labelme": ([(f"{k}_json/img.png", f"{k}_json/label.png", f"{k}.png") for k in "ab"], ["a_json/label_viz.png"]),
    "davis": ([(f"JPEGImages/480p/{k}/0.jpg", f"Annotations/480p/{k}/0.png", f"{k}/0.png") for k in "ab"], []),
}


def lay_out(root, layout):
    rows, others = LAYOUTS[layout]
    for frame, mask, prediction in rows:
        write(root / "data" / frame, frame, frame=True)
        write(root / "pred" / prediction, frame)
        if mask:
            write(root / "data" / mask, frame)
    for name in others:
        write(root / "data" / name, name, frame=True)
    return rows


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_published_layout_is_truth_for_every_command_and_data_for_the_editor(tmp_path, layout):
    rows, folders = lay_out(tmp_path, layout), (tmp_path / "data", tmp_path / "pred")
    polyps = sum(bool(mask) for _, mask, _ in rows)
    result = score_segmentation(*folders)
    assert [result.summary[key] for key in ("dice", "n", "n_polyp", "fpr")] == [1, len(rows), polyps, 0]
    assert not [note for note in result.notes if "not read" in note or "not scored" in note]
    found = score_detection(*folders, ReadOptions(gt_format="masks")).summary
    assert [found[key] for key in ("tp", "fp", "fn", "frames")] == [polyps, 0, 0, len(rows)]
    frames = {frame.image: frame for frame in find_frames(folders[0])}
    assert len({frame.id for frame in frames.values()}) == len(rows)
    for name, _, _ in rows:
        np.testing.assert_array_equal(read_pair(frames[folders[0] / name])[1], mask_of(name) > 0)


@pytest.mark.parametrize("root", ["TestHardDataset", "TestHardDataset/Seen", "TestHardDataset/Seen/GT"])
def test_a_part_of_a_set_finds_its_own_predictions_among_those_of_all(tmp_path, root):
    lay_out(tmp_path, "sun-seg")
    pairs = pair_files(tmp_path / "data" / root, tmp_path / "pred").pairs
    assert [(pair.group.split("/")[-1], pair.dataset) for pair in pairs] == [("case2_1", "Seen"), ("case3", "Seen")]
    assert all("TestHardDataset" in pair.prediction.parts for pair in pairs)


def test_clips_with_the_same_stems_never_share_a_prediction(tmp_path):
    for name in ("gt/a/GT/1/x.png", "gt/b/GT/1/x.png", "pred/1/x.png", "flat/x.png"):
        write(tmp_path / name, name)
    for folder in ("pred", "flat"):
        with pytest.raises(InputError, match="no file in"):
            pair_files(tmp_path / "gt", tmp_path / folder)


@pytest.mark.parametrize(
    "other",
    ["gt/A/masks/b.gif", "gt/A/masks/more/b.png", "gt/A/extra/b.png", "gt/A/b.png", "gt/A/masks/b.npy", "pred/A/a.npy"],
)
def test_no_picture_is_left_out_without_a_word(tmp_path, other):
    for name in ("gt/A/masks/a.png", "pred/A/a.png", other):
        write(tmp_path / name, "a")
    (note,) = pair_files(tmp_path / "gt", tmp_path / "pred").notes
    assert note.partition("not read: ")[2].rstrip("./") in other


@pytest.mark.parametrize("other", ["old/B/images/a.png old/B/masks/a.png", "loose/a.png", "A/images/more/b.png"])
def test_frames_that_the_editor_leaves_out_give_a_warning(tmp_path, other):
    for name in ("A/images/a.png", "A/masks/a.png", *other.split()):
        write(tmp_path / name, name)
    with pytest.warns(InputWarning, match=f"not read: {other.split('/')[0]}"):
        assert [frame.id for frame in find_frames(tmp_path)] == ["a"]


def test_a_clip_of_frames_with_no_masks_gives_a_warning(tmp_path):
    for name in ("Frame/case1/a.jpg", "GT/case1/a.png", "Frame/case2/a.jpg"):
        write(tmp_path / name, name)
    with pytest.warns(InputWarning, match="not read: Frame/case2/"):
        assert len(find_frames(tmp_path)) == 1


def test_nnunets_test_frames_need_no_labels(tmp_path):
    for name in ("imagesTr/a_0000.png", "labelsTr/a.png", "imagesTs/b_0000.png"):
        write(tmp_path / name, name)
    with pytest.warns(InputWarning, match="not read: imagesTs/"):
        assert [frame.mask.name for frame in find_frames(tmp_path)] == ["a.png"]


def test_a_link_that_loops_is_an_error(tmp_path):
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/again").symlink_to(tmp_path / "gt")
    with pytest.raises(InputError, match="a link loops"):
        pair_files(tmp_path / "gt", tmp_path / "gt")


def test_the_command_prints_a_warning_as_a_note(tmp_path, command):
    for name in ("data/images/a.png", "data/masks/a.png", "data/more/b.png"):
        write(tmp_path / name, name, frame="images" in name)
    status, _, error = command("view", tmp_path / "data", "--out", tmp_path / "out")
    assert (status, error.startswith("note: "), "not read: more/" in error) == (0, True, True)
