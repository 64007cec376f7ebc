"""Variants from a user's function, or from a folder of frames made elsewhere."""

import shutil

import numpy as np
import pytest
from PIL import Image

import polyp_jax
from polyp_jax import CannotEdit
from polyp_metrics import InputError
from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.storage.manifest import image_path, mask_path, read_manifest

CODE = """
def Smoke(image, level):
    return image // (level + 1)

def mirror(frame, mask):
    return frame[:, ::-1], mask[:, ::-1] * 255

def shrink(draw):
    return draw.scale(0.8)
"""


def build(data, variants, **options):
    return polyp_jax.build(data, data.parent / "bench", variants=variants, editor="warp", **options)


def source(data, index=0):
    return read_frame(data / f"images/synthetic-{index}.png"), read_mask(data / f"masks/synthetic-{index}.png")


def made(data, variant, frame="synthetic-0"):
    bench = data.parent / "bench"
    return read_frame(image_path(bench, variant, frame)), read_mask(mask_path(bench, variant, frame))


def negatives(data, folder, name="synthetic-{}.png", indices=range(3)):
    for index in indices:
        (path := folder / name.format(index)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - source(data, index)[0]).save(path)
    return folder


def test_functions_are_named_on_the_command_line(small_frames, tmp_path, command):
    (file := tmp_path / "mine.py").write_text(CODE)
    variants = f"{file}:Smoke, flip={file}:mirror,{file}:shrink"
    status, _, errors = command(
        "build", small_frames, "--out", tmp_path / "bench", "--editor", "warp", "--variants", variants
    )
    assert status == 0, errors
    definitions, (image, mask) = read_manifest(tmp_path / "bench").definitions, source(small_frames)
    assert list(definitions) == ["real", "control", *(f"smoke-{level}" for level in range(1, 6)), "flip", "shrink"]
    assert (definitions["smoke-3"].strength, definitions["shrink"].compared_with) == (3, "control")
    np.testing.assert_equal(made(small_frames, "smoke-3"), (image // 4, mask))
    np.testing.assert_equal(made(small_frames, "flip"), (image[:, ::-1], mask[:, ::-1]))


def test_a_function_may_paint_on_its_frame_return_a_pillow_image_or_reject(small_frames):
    def blank(image, view, seed):
        np.random.RandomState(seed)
        if (image == source(small_frames, 1)[0]).all():
            raise CannotEdit("not this one")
        image[view] = 9
        return Image.fromarray(image)

    manifest = build(small_frames, blank)
    assert [each.reason for each in manifest.samples if each.variant == "blank"] == [None, "not this one", None]
    assert made(small_frames, "blank")[0][48, 60].tolist() == [9, 9, 9]
    np.testing.assert_equal(made(small_frames, "real"), source(small_frames))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda image: image / 255, "must return a uint8 frame.*gave float64"),
        (lambda image: image[1:], r"gave uint8 \(95, 120, 3\)"),
        (lambda image: None, "what lambda returned for synthetic-"),
        (lambda image: (image, image[..., 0]), "with 0 and one other value"),
        (lambda image, sigma: image, "can take mask, view, level, seed; not sigma"),
        (lambda image: 1 / 0, "lambda failed on synthetic-.: ZeroDivisionError"),
    ],
)
def test_a_wrong_function_is_named_and_can_be_corrected(small_frames, function, cause):
    with pytest.raises(InputError, match=cause):
        build(small_frames, function)
    assert len(build(small_frames, lambda image: image).kept) == 6


def test_a_changed_function_or_folder_is_not_mixed_with_the_old_one(small_frames, tmp_path):
    folder = negatives(small_frames, tmp_path / "smoke")
    build(small_frames, [lambda image: image // 2, folder], limit=2)
    with pytest.raises(InputError, match="another definition of lambda"):
        build(small_frames, [lambda image: image // 3, folder])
    shutil.rmtree(tmp_path / "bench")
    build(small_frames, folder, limit=2)
    assert len(build(small_frames, folder).kept) == 6
    write_png(folder / "synthetic-0.png", source(small_frames)[0])
    with pytest.raises(InputError, match="another definition of smoke"):
        build(small_frames, folder)


@pytest.mark.parametrize("name", ["synthetic-{}.png", "Images/synthetic-{}.BMP", "frames/images/synthetic-{}_out.tif"])
def test_a_folder_is_read_in_any_usual_layout(small_frames, tmp_path, name):
    build(small_frames, str(negatives(small_frames, tmp_path / "My Smoke", name)))
    image, mask = source(small_frames, 2)
    np.testing.assert_equal(made(small_frames, "my_smoke", "synthetic-2"), (255 - image, mask))


def test_folders_make_a_ladder_with_its_own_control_and_masks(small_frames, tmp_path):
    folder = negatives(small_frames, tmp_path / "out", "images/synthetic-{}.png")
    for index in range(3):
        write_png(folder / f"masks/synthetic-{index}.png", source(small_frames, index)[1][::-1])
    manifest = build(small_frames, f"gan-2={folder},control-gan={small_frames / 'images'}")
    edit, control = manifest.definitions["gan-2"], manifest.definitions["control-gan"]
    assert (edit.kind, edit.level, edit.compared_with, control.role) == ("gan", 2, "control-gan", "control")
    np.testing.assert_equal(made(small_frames, "gan-2")[1], source(small_frames)[1][::-1])


def test_frames_that_do_not_pair_are_reported(small_frames, tmp_path, command):
    folder = negatives(small_frames, tmp_path / "smoke", indices=[0, 1])
    shutil.copy(folder / "synthetic-0.png", folder / "stray.png")
    _, out, errors = command(
        "build", small_frames, "--out", tmp_path / "bench", "--editor", "warp", "--variants", folder
    )
    assert "1 rejected: the folder has no file with this frame's name" in out
    assert "no source frame, and were left out: stray.png" in errors


def test_a_wrong_folder_is_refused_before_anything_is_written(small_frames, tmp_path):
    write_png(tmp_path / "small/synthetic-1.png", np.zeros((64, 64, 3), np.uint8))
    negatives(small_frames, tmp_path / "renamed", "{}.png")
    for name in ("a", "b"):
        shutil.copytree(small_frames, tmp_path / "sets" / name)
    for data, folder, cause in (
        (small_frames, tmp_path / "small", "is 64 x 64, but .* is 120 x 96"),
        (small_frames, tmp_path / "renamed", "such as synthetic-0.png; its files are named like 0.png"),
        (small_frames, tmp_path / "absent", "no such folder"),
        (tmp_path / "sets", small_frames / "images", "both a__synthetic-0 and b__synthetic-0"),
    ):
        with pytest.raises(InputError, match=cause):
            build(data, str(folder))
    assert not (tmp_path / "bench").exists()


def test_a_folder_added_by_hand_is_named_and_never_overwritten(small_frames, tmp_path, command):
    build(small_frames, "real")
    added = negatives(small_frames, tmp_path / "bench/noise-1", "images/synthetic-{}.png")
    (tmp_path / "model.py").write_text("def segment(image):\n    return image[..., 0] > 200\n")
    for arguments in (
        ("build", small_frames, "--out", tmp_path / "bench", "--editor", "warp", "--variants", "real"),
        ("predict", tmp_path / "bench", "--out", tmp_path / "maps", "--segmenter", f"{tmp_path}/model.py:segment"),
    ):
        assert "The folder noise-1 is not in the benchmark's manifest" in command(*arguments)[2]
    for variants in ("noise-1", added):
        with pytest.raises(InputError, match="noise-1: was added by hand"):
            build(small_frames, variants)
    np.testing.assert_equal(made(small_frames, "real")[0], 255 - read_frame(added / "images/synthetic-0.png"))
