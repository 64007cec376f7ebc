import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from polyp_metrics.formats.images import read_frame, read_mask, write_png


def test_help_imports_neither_jax_nor_numpy():
    lines = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "polyp_jax", "--help"], capture_output=True, text=True, check=True
    ).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"jax", "numpy"}


def test_edit_takes_a_negative_shift(command, small_frames, random_model, random_editor, tmp_path):
    image, mask = (small_frames / kind / "synthetic-0.png" for kind in ("images", "masks"))
    status, _, _ = command("edit", image, mask, "--out", tmp_path, "--shift", 0.2, -0.1, "--model", random_model)
    wanted = random_editor.edit(read_frame(image), read_mask(mask), shift=(0.2, -0.1))
    assert status == 0
    np.testing.assert_array_equal(read_frame(tmp_path / "image.png"), wanted.image)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), wanted.mask)


def test_build_then_predict_equals_run(command, small_frames, random_model, tmp_path):
    options = "--model", random_model, "--limit", 1, "--no-checks"
    assert command("build", small_frames, "--out", tmp_path / "b", *options)[0] == 0
    assert command("predict", tmp_path / "b", "--segmenter", random_model, "--out", tmp_path / "p")[0] == 0
    status, out, _ = command("run", small_frames, "--out", tmp_path / "r", "--segmenter", random_model, *options)
    assert status == 0
    assert "position-20" in out
    assert str(tmp_path / "r/report.html") in out
    maps = list((tmp_path / "p").glob("*/*.png"))
    assert len(maps) == 9
    for path in maps:
        assert path.read_bytes() == (tmp_path / "r/predictions/random" / path.relative_to(tmp_path / "p")).read_bytes()


def test_a_run_with_the_warp_names_it_and_says_what_it_could_not_make(command, small_frames, random_model, tmp_path):
    options = "--editor", "warp", "--segmenter", random_model
    status, out, error = command("run", small_frames, "--out", tmp_path, *options)
    assert status == 0, error
    page, tex, text = ((tmp_path / f"report.{kind}").read_text() for kind in ("html", "tex", "json"))
    result = json.loads(text)
    assert result["details"]["provenance"]["benchmark"]["editor"] == "warp"
    assert "Edits by the warp editor" in out and "edits by the warp editor" in tex
    assert 'id="editor">the warp editor<' in page
    for variant in ("healthy", "sham"):
        assert [result["groups"]["random"][variant][key] for key in ("n", "fpr", "alarm_rate")] == [0, None, None]
        assert all(re.search(f"No {variant} sample was kept.*cannot fill a hole", each) for each in (page, error))
    assert result["groups"]["random"]["control"]["n"] == 3
    assert result["summary"]["random"]["mean_net_drop"] is not None
    assert not re.search(r"\bnan\b", out + tex + text + (tmp_path / "report.csv").read_text(), re.I)
    assert command("predict", tmp_path / "benchmark", "--segmenter", random_model, "--out", tmp_path / "p")[0] == 0
    assert {path.name for path in (tmp_path / "p").iterdir()} & {"healthy", "sham", "control"} == {"control"}


def test_augment_says_why_edits_are_missing(command, small_frames, tmp_path):
    options = "--editor", "warp", "--variants", "healthy,control"
    status, out, _ = command("augment", small_frames, "--out", tmp_path / "out", *options)
    assert (status, len(list((tmp_path / "out/images").iterdir()))) == (0, 6)
    assert "3 rejected: the warp editor makes up no pixel" in out


# Each command's own options, and where it writes its edit of the first frame.
EDITING = {
    "edit": (["--scale", 1.2], "image.png"),
    "build": (["--variants", "control"], "control/images/synthetic-0.png"),
    "run": (["--variants", "control"], "benchmark/control/images/synthetic-0.png"),
    "augment": (["--variants", "control"], "images/synthetic-0.edit-control.png"),
}


def inputs_of(word, frames):
    one = [frames / kind / "synthetic-0.png" for kind in ("images", "masks")]
    return one if word in ("edit", "sweep") else [frames, "--limit", 1, "--no-checks"]


@pytest.mark.parametrize("word", EDITING)
def test_each_command_edits_with_the_chosen_editor_and_only_in_the_given_view(
    command, small_frames, random_model, tmp_path, word
):
    image, mask = (
        read(small_frames / kind / "synthetic-0.png") for read, kind in ((read_frame, "images"), (read_mask, "masks"))
    )
    view = image.any(-1)
    view[np.nonzero(mask)[0].max() + 3 :] = False
    write_png(tmp_path / "view.png", view)
    (options, written), changed = EDITING[word], []
    options = [*inputs_of(word, small_frames), *options, *["--segmenter", random_model] * (word == "run")]
    for number, choice in enumerate([["paste"], ["warp"], ["warp", "--view", tmp_path / "view.png"]]):
        status, _, error = command(word, *options, "--out", tmp_path / str(number), "--editor", *choice)
        assert status == 0, error
        changed.append((read_frame(tmp_path / str(number) / written) != image).any(-1))
    pasted, warped, confined = changed
    assert (pasted != warped).any()
    assert warped[~view].any() and confined.any() and not confined[~view].any()


def test_a_sweep_takes_an_editor_and_a_view(command, small_frames, random_model, tmp_path):
    options = *inputs_of("sweep", small_frames), "--segmenter", random_model, "--editor", "warp", "--scales", "0.5,1.1"
    assert command("sweep", *options, "--out", tmp_path / "a")[0] == 0
    result = json.loads((tmp_path / "a/sweep.json").read_text())
    assert (result["protocol"]["editor"], list(result["groups"]["random"])) == ("warp", ["real", "scale 1.1"])
    assert "scale 0.5: the warp editor keeps to scales" in result["notes"][0]
    write_png(tmp_path / "view.png", ~read_mask(small_frames / "masks/synthetic-0.png"))
    status, _, error = command("sweep", *options, "--out", tmp_path / "b", "--view", tmp_path / "view.png")
    assert (status, "outside the field of view" in error) == (2, True)


@pytest.mark.parametrize("word", [*EDITING, "sweep"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--editor", "gan"], "unknown editor 'gan'"),
        (["--editor", "warp", "--model", "model"], "has no networks"),
        (["--editor", "warp", "--view", "absent.png"], "absent.png: no such file"),
        (["--editor", "warp", "--view", "small.png"], "the view's size is 60 x 50"),
    ],
)
def test_a_bad_editor_or_view_exits_2_and_writes_nothing(
    command, small_frames, random_model, tmp_path, monkeypatch, word, options, message
):
    monkeypatch.chdir(tmp_path)
    write_png(tmp_path / "small.png", np.ones((50, 60), bool))
    own = ["--segmenter", random_model] if word in ("run", "sweep") else EDITING[word][0]
    status, out, error = command(word, *inputs_of(word, small_frames), *own, *options, "--out", "out")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (tmp_path / "out").exists()


def test_edit_gives_the_warps_reason_for_refusing(command, small_frames, tmp_path):
    options = "--remove", "--editor", "warp", "--out", tmp_path / "out"
    status, _, error = command("edit", *inputs_of("edit", small_frames), *options)
    assert (status, "cannot fill a hole" in error, (tmp_path / "out").exists()) == (2, True, False)


FAULTS = {
    "missing folder": (lambda data, model: shutil.rmtree(data), "frames: no such folder"),
    "no mask": (lambda data, model: (data / "masks/synthetic-2.png").unlink(), "for synthetic-2.png"),
    "unreadable": (
        lambda data, model: (data / "images/synthetic-2.png").write_text("x"),
        "synthetic-2.png: not a readable",
    ),
    "other size": (
        lambda data, model: write_png(data / "masks/synthetic-2.png", np.ones((50, 60), bool)),
        "synthetic-2.png: the mask's size is 60 x 50",
    ),
    "variant": (lambda data, model: None, "unknown variant 'bigger'"),
    "editor": (lambda data, model: (model / "boundary.safetensors").write_text("x"), "boundary.safetensors: damaged"),
    "segmenter": (
        lambda data, model: (model / "segmenter.safetensors").write_text("x"),
        "segmenter.safetensors: damaged",
    ),
    "config": (lambda data, model: (model / "config.json").write_text("{"), "config.json: damaged"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_exits_2_with_one_message_before_any_work(command, small_frames, random_model, tmp_path, fault):
    model, (plant, message) = shutil.copytree(random_model, tmp_path / "model"), FAULTS[fault]
    plant(small_frames, model)
    variants = "healthy,bigger" if fault == "variant" else "healthy"
    options = "--model", model, "--segmenter", model, "--variants", variants
    status, out, error = command("run", small_frames, "--out", tmp_path / "out", *options)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (tmp_path / "out").exists()
