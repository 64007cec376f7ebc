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
