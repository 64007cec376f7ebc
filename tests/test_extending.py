"""An edit, an editor, a score and a reader can be added from outside the packages, through public names only."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import polyp_jax
from polyp_jax import CannotEdit, Edit, Recipe, Variant
from polyp_metrics import InputError, Score

ROOT = Path(__file__).parents[1]
EXAMPLES = dict(re.findall(r"^## (.*?)\n.*?^```py\n(.*?)^```", (ROOT / "docs/extending.md").read_text(), re.M | re.S))

MISSED = Score("missed", lambda image: image.fn, label="Missed pixels", range=(0, np.inf), higher_is_better=False)


def darken(rows):
    """Darkens the top rows of the polyp, which is 20 pixels wide."""

    def plan(draw):
        image = draw.scene.image.copy()
        image[20 : 20 + rows] = 100
        return Edit(image, draw.scene.mask)

    return plan


def bright_pixels(image):
    return image[..., 0] > 150


@pytest.fixture
def data(tmp_path):
    """Three frames, each with a bright polyp of 20 x 20 pixels."""
    mask = np.pad(np.ones((20, 20), bool), 20)
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for index in range(3):
        image = np.where(mask[..., None], 200, (120 + index, 60, 60)).astype(np.uint8)
        Image.fromarray(image).save(tmp_path / f"data/images/f{index}.png")
        Image.fromarray(mask).save(tmp_path / f"data/masks/f{index}.png")
    return tmp_path / "data"


def run(data, *variants, **options):
    out = data.parent / "out"
    polyp_jax.run(data, out, variants=variants, editor="warp", segmenters=[bright_pixels], **options)
    return json.loads((out / "report.json").read_text()), (out / "report.html").read_text()


def test_a_new_edit_and_a_new_score_appear_in_the_report(data):
    control = Recipe(Variant("trim", role="control"), darken(1))
    shade = Recipe(Variant("shade", 5, "five rows made dark", compared_with="trim"), darken(5))
    report, page = run(data, control, shade, extra_scores=[MISSED])

    [groups], [summary] = report["groups"].values(), report["summary"].values()
    assert list(groups) == ["real", "trim", "shade-5"]
    scores = groups["shade-5"]
    assert (scores["drop"], scores["net_drop"]) == pytest.approx((1 - 600 / 700, 760 / 780 - 600 / 700))
    assert [scores[key] for key in ("missed", "drop_missed", "net_drop_missed", "n_drop_missed")] == [100, 100, 80, 3]
    assert (summary["worst_edit"], summary["worst_edit_missed"]) == ("shade-5", "shade-5")
    assert (summary["mean_net_drop_missed"], summary["paper_average_missed"]) == (80, 60)
    assert report["protocol"]["extra_scores"]["missed"]["higher_is_better"] is False

    assert "shade-5 (five rows made dark): a rise of 100.000" in page
    table = re.search(r'<table id="net-drops-missed".*?</table>', page, re.S)[0]
    assert "Rise in Missed pixels, net of control" in page and "shade-5" in table and "80.000" in table
    *_, row = csv.DictReader((data.parent / "out/report.csv").read_text().splitlines())
    assert (row["variant"], float(row["drop_missed"])) == ("shade-5", 100)
    assert "Missed pixels on real" in (data.parent / "out/report.tex").read_text()


def test_a_new_alarm_variant_is_not_taken_for_an_edit(data):
    def patch(draw):
        hole = np.pad(np.ones((5, 5), bool), ((5, 50), (5, 50)))
        return Edit(np.where(hole[..., None], np.uint8(255), draw.scene.image), draw.scene.mask, hole=hole)

    erase = Recipe(
        Variant("erase", None, "the polyp erased", role="alarm"), lambda d: Edit(d.scene.image, d.scene.mask & False)
    )
    report, page = run(data, erase, Recipe(Variant("patch", role="alarm", region="hole"), patch), extra_scores=[MISSED])
    [groups], [summary] = report["groups"].values(), report["summary"].values()
    assert [groups["patch"][key] for key in ("fpr", "untouched_fpr", "net_alarm_rate", "missed")] == [1, 0, 1, None]
    assert (groups["erase"]["fpr"], summary["mean_drop"]) == (pytest.approx(400 / 3600), None)
    assert "patch, in the hole" in page and "With the polyp erased, it marks something in 3 of 3" in page


def test_there_is_no_mean_net_drop_when_one_edit_lacks_its_control(data):
    report, _ = run(data, "size-10", Recipe(Variant("shade"), darken(5)), checks=False)
    [groups], [summary] = report["groups"].values(), report["summary"].values()
    assert (groups["size-10"]["n"], groups["size-10"]["net_drop"], summary["mean_net_drop"]) == (3, None, None)
    assert groups["shade"]["net_drop"] == groups["shade"]["drop"] > 0


def test_a_recipe_can_reject_a_frame_and_ask_for_another_try(data, tmp_path):
    def plan(draw):
        if draw.scene.image[0, 0, 0] == 120:
            raise CannotEdit("too dark")
        return Edit(draw.scene.image, draw.scene.mask, fault=None if draw.faults else "unlucky")

    manifest = polyp_jax.build(data, tmp_path / "b", variants=Recipe(Variant("fussy"), plan), editor="warp")
    outcomes = [(each.reason, each.redraws) for each in manifest.samples if each.variant == "fussy"]
    assert outcomes == [("too dark", ()), (None, ("unlucky",)), (None, ("unlucky",))]


def test_a_build_is_not_continued_with_another_definition_of_a_variant(data, tmp_path):
    polyp_jax.build(data, tmp_path / "b", variants=Recipe(Variant("shade"), darken(5)), editor="warp")
    with pytest.raises(InputError, match="another definition of shade"):
        polyp_jax.build(data, tmp_path / "b", variants=Recipe(Variant("shade", role="alarm"), darken(5)), editor="warp")


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        (Variant("a/b"), "cannot name a variant's folder"),
        (Variant("review"), "cannot name a variant's folder"),
        (Variant("real"), "two variants have the name real"),
        (Variant("shade", role="real"), "cannot have the role real"),
        (Variant("shade", role="edited"), "variant shade: .*edited"),
        (Variant("shade", compared_with="control"), "add that control"),
        (Variant("shade", region="hole"), "must be an alarm"),
    ],
)
def test_a_wrong_variant_is_refused_before_anything_is_written(data, variant, cause):
    with pytest.raises(InputError, match=cause):
        run(data, Recipe(variant, darken(5)))
    assert not (data.parent / "out").exists()


def in_floats(draw):
    edit = Edit(draw.scene.image, draw.scene.mask)
    vars(edit)["image"] = edit.image / 255  # The tests check types on construction, and a user's program does not.
    return edit


@pytest.mark.parametrize("plan", [lambda _: None, in_floats, lambda d: Edit(d.scene.image[1:], d.scene.mask[1:])])
def test_a_recipe_that_returns_no_proper_edit_is_named(data, plan):
    with pytest.raises(InputError, match="shade: need an Edit with a uint8 frame"):
        run(data, Recipe(Variant("shade"), plan))


@pytest.mark.parametrize("score", ["f9", *(Score(name, len) for name in ("dice", "fpr", "n", "drop_iou", "iou_ci"))])
def test_a_score_whose_keys_would_replace_others_is_refused_before_the_build(data, score):
    with pytest.raises(InputError, match=r"unknown score 'f9'|already uses the name"):
        run(data, "control", extra_scores=[score])
    assert not (data.parent / "out").exists()


@pytest.fixture
def example(small_frames, tmp_path, monkeypatch):
    """Runs the example under a heading of the manual's page, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    small_frames.rename("DATA")
    shutil.copytree(ROOT / "tests/stored/1/run/benchmark", "BENCH")
    shutil.copytree(ROOT / "tests/stored/1/run/predictions/model", "predictions/mine")

    def run_example(heading):
        exec(EXAMPLES[heading], variables := {})
        return variables

    return run_example


def test_the_manuals_edit(example):
    groups = example("An edit")["result"].scores.groups["unet"]
    assert [groups[variant]["n_net_drop"] for variant in ("blur-3", "shrink-80")] == [3, 3]
    assert "the picture blurred" in Path("out/report.html").read_text()


def test_the_manuals_editor(example):
    manifest = example("An editor")["manifest"]
    assert (manifest.settings.editor, manifest.notes) == ("inpaint", ("These edits were filled by OpenCV.",))
    assert [each.reason for each in manifest.samples[:3]] == [None, None, "this editor cannot move a polyp"]


def test_the_manuals_score(example):
    groups = example("A score")["result"].scores.groups["mine"]
    rise = groups["control"]["area_error"] - groups["real"]["area_error"]
    assert groups["control"]["drop_area_error"] == pytest.approx(rise)
    assert "Rise in Area error" in Path("report/report.html").read_text()


def test_the_manuals_reader(example):
    assert example("A reader")["result"].summary["recall"] == 0.5
