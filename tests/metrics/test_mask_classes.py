"""Dice and IoU for each class of a mask."""

import json

import numpy as np
import pytest

from polyp_metrics.formats.images import write_png
from polyp_metrics.segmentation import Protocol, score_masks, score_segmentation

COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)
RED, GREEN = 1, 2


def two_polyps(first, second):
    """One of 100 pixels, and one of 200."""
    ids = np.zeros((40, 40), np.uint8)
    ids[4:14, 4:14], ids[20:30, 10:30] = first, second
    return ids


@pytest.fixture
def folders(tmp_path):
    """The first frame's colours are swapped. The second frame has two red polyps, and the small one is missed."""
    for name, truth, predicted in (("a", (RED, GREEN), (GREEN, RED)), ("b", (RED, RED), (0, RED))):
        write_png(tmp_path / f"gt/{name}.png", COLOURS[two_polyps(*truth)])
        write_png(tmp_path / f"pred/{name}.png", COLOURS[two_polyps(*predicted)])
    return tmp_path / "gt", tmp_path / "pred"


def test_swapped_classes_show_in_each_class_and_in_the_confusion(folders, tmp_path, polyp_metrics_command):
    done = polyp_metrics_command("segment", *folders, "--classes", "--json", tmp_path / "out.json")
    result = json.loads((tmp_path / "out.json").read_text())
    summary, red = result["summary"], result["summary"]["classes"]["red"]
    assert (red["dice"], red["iou"], red["pooled_dice"]) == pytest.approx((0.8 / 2, 1 / 3, 400 / 800))
    assert (summary["classes"]["green"]["dice"], summary["class_dice"], summary["dice"]) == pytest.approx((0, 0.2, 0.9))
    matrix = [[0, 200, 0], [100, 200, 100], [0, 0, 2600]]
    assert result["details"]["confusion"] == {"classes": ["green", "red"], "matrix": matrix}
    assert "Confusion in pixels" in done.out and "merged" not in done.err


def test_without_the_option_a_note_says_that_classes_were_merged(folders, polyp_metrics_command):
    assert "classes (green, red) were merged" in polyp_metrics_command("segment", *folders).err
    assert any("(1, 2) were merged" in note for note in score_masks(two_polyps(1, 2), two_polyps(2, 1)).notes)
    assert not any("merged" in note for note in score_masks(two_polyps(1, 1), two_polyps(1, 1)).notes)


def test_a_class_that_is_only_predicted_counts_against_it():
    truth, predicted = np.stack([two_polyps(RED, RED), two_polyps(GREEN, GREEN)]), np.stack([two_polyps(RED, RED)] * 2)
    classes = score_masks(truth, predicted, Protocol(classes=True)).summary["classes"]
    assert {name: entries["dice"] for name, entries in classes.items()} == {"1": 0.5, "2": 0}


def test_class_ids_against_colours_are_refused_until_they_are_named(folders, polyp_metrics_command):
    for name, classes in (("a", (RED, GREEN)), ("b", (RED, RED))):
        write_png(folders[1] / f"{name}.png", two_polyps(*classes)[::2, ::2])
    done = polyp_metrics_command("segment", *folders, "--classes")
    assert done.status == 2 and "--pred-values" in done.err
    result = score_segmentation(*folders, Protocol(classes=True), pred_values="1=red,2=green")
    assert result.summary["class_dice"] == 1


@pytest.mark.parametrize("flags", [[], ["--protocol", "pooled"], ["--empty", "1"], ["--protocol", "max"]])
def test_verify_checks_the_classes(folders, polyp_metrics_command, flags):
    write_png(folders[0] / "healthy.png", COLOURS[two_polyps(0, 0)])
    write_png(folders[1] / "healthy.png", COLOURS[two_polyps(0, RED)])
    done = polyp_metrics_command("verify", "segment", *folders, "--classes", "--by-size", *flags)
    assert done.status == 0 and "pooled_dice of red" in done.out, done.err


def test_real_masks_agree_with_scikit_learn(real_data, tmp_path):
    metrics, image = pytest.importorskip("sklearn.metrics"), pytest.importorskip("PIL.Image")
    sides = [], []
    for index, path in enumerate(sorted((real_data / "other-scope/BKAI").rglob("*mask*/*"))[::12]):
        red, green, _ = np.moveaxis(np.asarray(image.open(path).convert("RGB"))[::4, ::4] > 128, 2, 0)
        truth = np.where(red, RED, green * GREEN)
        predicted = np.roll(truth if index % 3 else (3 - truth) % 3, 5, axis=1)
        for side, name, ids in zip(sides, ("gt", "pred"), (truth, predicted), strict=True):
            write_png(tmp_path / f"{name}/{index}.png", COLOURS[ids])
            side.extend(ids.ravel())
    result = score_segmentation(tmp_path / "gt", tmp_path / "pred", Protocol(classes=True, structure=False))
    assert result.details["confusion"]["matrix"] == metrics.confusion_matrix(*sides, labels=[GREEN, RED, 0]).tolist()
    ours = [entries["pooled_dice"] for entries in result.summary["classes"].values()]
    assert ours == pytest.approx(metrics.f1_score(*sides, labels=[GREEN, RED], average=None))
