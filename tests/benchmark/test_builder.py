import json
import shutil
from functools import partial

import cv2
import numpy as np
import pytest

import polyp_jax
from polyp_jax import Draw, predict
from polyp_jax.benchmark import builder
from polyp_jax.benchmark.variants import BUILT_IN, DEFAULT_VARIANTS
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing import turns
from polyp_jax.editing.scene import Scene
from polyp_jax.runtime.locks import locked
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import write_png

FEW = "healthy,sham,size-30"
build, run = partial(polyp_jax.build, checks=False), partial(polyp_jax.run, checks=False)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def grey(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def test_the_folder_has_nine_variants_whose_masks_follow_the_manifest(small_frames, random_editor, tmp_path):
    build(small_frames, tmp_path / "b", model=random_editor)
    samples = json.loads((tmp_path / "b/manifest.json").read_text())["samples"]
    assert [sample["variant"] for sample in samples] == 3 * list(DEFAULT_VARIANTS)
    for sample in samples:
        name, variant = f"{sample['id']}.png", sample["variant"]
        wanted = grey(small_frames / "masks" / name) * (variant != "healthy")
        if variant.startswith(("size", "position")):
            wanted = cv2.warpAffine(
                wanted, np.array(sample["transform"][0]["matrix"]), (120, 96), flags=cv2.INTER_NEAREST
            )
        np.testing.assert_array_equal(grey(tmp_path / "b" / variant / "masks" / name), wanted)
        same = (grey(tmp_path / "b" / variant / "images" / name) == grey(small_frames / "images" / name)).all()
        assert same == (variant == "real")


def test_amounts_are_uniform_within_the_variants_bound_and_each_axis_is_drawn_alone():
    scene = Scene(*synthetic_frame(0, 96, 120))
    scales = np.array([BUILT_IN["size-20"].plan(Draw(scene, (seed,))).moves[0].scale for seed in range(2000)])
    shifts = np.array([BUILT_IN["position-10"].plan(Draw(scene, (seed,))).moves[0].shift for seed in range(400)])
    np.testing.assert_allclose(np.quantile(scales, [0, 0.25, 0.5, 0.75, 1]), [0.8, 0.9, 1, 1.1, 1.2], atol=0.015)
    assert 0.099 < np.abs(shifts).max() <= 0.1
    assert abs(np.corrcoef(shifts.T)[0, 1]) < 0.15


def test_a_sample_depends_on_neither_the_other_frames_nor_the_other_variants(small_frames, random_editor, tmp_path):
    build(small_frames, tmp_path / "all", model=random_editor)
    for kind in ("images", "masks"):
        (small_frames / kind / "synthetic-0.png").unlink()
    build(small_frames, tmp_path / "one", model=random_editor, variants="size-30", limit=1)
    build(small_frames, tmp_path / "seed", model=random_editor, variants="size-30", limit=1, seed=1)
    whole, part, other = (
        contents(tmp_path / name)["size-30/images/synthetic-1.png"] for name in ("all", "one", "seed")
    )
    assert whole == part != other


def test_an_interrupted_build_continues_to_the_same_bytes(small_frames, random_editor, tmp_path, monkeypatch):
    build(small_frames, tmp_path / "whole", model=random_editor, variants=FEW)

    write_png = builder.write_png

    def dies_on_the_last_frame(path, array):
        if path.match("size-30/masks/synthetic-2.png"):
            raise KeyboardInterrupt
        write_png(path, array)

    monkeypatch.setattr(builder, "write_png", dies_on_the_last_frame)
    with pytest.raises(KeyboardInterrupt):
        build(small_frames, tmp_path / "cut", model=random_editor, variants=FEW)
    with pytest.raises(InputError, match="has not finished"):
        predict(tmp_path / "cut", tmp_path / "maps")
    written = []
    monkeypatch.setattr(builder, "write_png", lambda path, array: (written.append(path.stem), write_png(path, array)))
    build(small_frames, tmp_path / "cut", model=random_editor, variants=FEW)
    assert set(written) == {"synthetic-2"}
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_folder_grows_and_mends_to_the_same_bytes(small_frames, random_editor, tmp_path):
    build(small_frames, tmp_path / "whole", model=random_editor, variants=FEW)
    build(small_frames, tmp_path / "grown", model=random_editor, variants="size-30", limit=2)
    (tmp_path / "grown/size-30/images/synthetic-0.png").unlink()
    build(small_frames, tmp_path / "grown", model=random_editor, variants=FEW)
    assert contents(tmp_path / "grown") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    "cause",
    ["another seed", "another model", "more frames", "more variants", "another synthetic-1", "choice of checks"],
)
def test_other_settings_are_refused_and_change_nothing(small_frames, random_model, random_editor, tmp_path, cause):
    options = {"model": random_editor, "variants": "healthy"}
    build(small_frames, tmp_path / "b", **options)
    before = contents(tmp_path / "b")
    if cause == "another synthetic-1":
        write_png(small_frames / "images/synthetic-1.png", synthetic_frame(9, 96, 120)[0])
    changes = {
        "another seed": {"seed": 1},
        "another model": {"model": None},
        "choice of checks": {"checks": True},
        "more frames": {"limit": 1},
        "more variants": {"variants": "control"},
    }
    with pytest.raises(InputError, match=cause):
        build(small_frames, tmp_path / "b", **options | changes.get(cause, {}))
    assert contents(tmp_path / "b") == before


def test_a_users_folder_and_a_busy_folder_are_refused(small_frames, random_editor, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        build(small_frames, small_frames, model=random_editor)
    with locked(tmp_path / "b"), pytest.raises(InputError, match="another command"):
        build(small_frames, tmp_path / "b", model=random_editor)


def test_an_empty_mask_is_a_real_healthy_frame_and_an_impossible_edit_is_rejected(
    small_frames, random_model, random_editor, tmp_path
):
    write_png(small_frames / "masks/synthetic-0.png", np.zeros((96, 120), bool))
    write_png(small_frames / "images/synthetic-1.png", np.zeros((96, 120, 3), np.uint8))
    result = run(small_frames, tmp_path / "o", model=random_editor, segmenters=random_model, variants=FEW)
    verdicts = {(each.id[-1], each.variant): each.verdict for each in result.manifest.samples if each.id[-1] != "2"}
    assert verdicts == {("0", "real"): "kept", ("1", "real"): "kept"} | {
        ("1", name): "rejected" for name in FEW.split(",")
    }
    assert [path.name for path in (tmp_path / "o/benchmark/healthy/images").iterdir()] == ["synthetic-2.png"]
    assert result.scores.groups["random"]["real"]["n_healthy"] == 1


def test_the_reports_drop_is_the_one_worked_out_from_the_files(small_frames, random_model, random_editor, tmp_path):
    run(
        small_frames, tmp_path / "o", model=random_editor, segmenters=[random_model, "unet"], variants="control,size-30"
    )
    groups = json.loads((tmp_path / "o/report.json").read_text())["groups"]

    def dice(name, variant):
        paths = sorted((tmp_path / "o/benchmark" / variant / "masks").iterdir())
        pairs = [
            (grey(path) > 0, grey(tmp_path / "o/predictions" / name / variant / path.name) > 127) for path in paths
        ]
        return np.mean([2 * (truth & found).sum() / (truth.sum() + found.sum()) for truth, found in pairs])

    for name in ("random", "unet"):
        assert groups[name]["size-30"]["drop"] == pytest.approx(dice(name, "real") - dice(name, "size-30"))
        assert groups[name]["size-30"]["net_drop"] == pytest.approx(dice(name, "control") - dice(name, "size-30"))


def test_predictions_are_never_mixed(small_frames, random_model, random_editor, tmp_path):
    for seed in (0, 1):
        build(small_frames, tmp_path / f"b{seed}", model=random_editor, variants="healthy", limit=1, seed=seed)
    moved = shutil.move(tmp_path / "b0", tmp_path / "moved")
    predict(moved, tmp_path / "maps", segmenter=random_model)
    assert grey(tmp_path / "maps/healthy/synthetic-0.png").shape == (96, 120)
    with pytest.raises(InputError, match="another benchmark"):
        predict(tmp_path / "b1", tmp_path / "maps", segmenter=random_model)
    with pytest.raises(InputError, match="other weights"):
        predict(moved, tmp_path / "maps", segmenter="unet")


def test_a_build_is_never_continued_with_another_editor_or_view(small_frames, tmp_path):
    build(small_frames, tmp_path / "b", editor="warp", variants="control")
    before = contents(tmp_path / "b")
    write_png(tmp_path / "view.png", np.ones((96, 120), bool))
    with pytest.raises(InputError, match=r"another editor \(warp, not paste\)"):
        build(small_frames, tmp_path / "b", editor="paste", variants="control")
    with pytest.raises(InputError, match="or view of it"):
        build(small_frames, tmp_path / "b", editor="warp", variants="control", view=tmp_path / "view.png")
    assert contents(tmp_path / "b") == before


def test_an_editor_and_the_name_of_another_are_refused(small_frames, random_editor, tmp_path):
    with pytest.raises(InputError, match="give only one"):
        build(small_frames, tmp_path / "b", model=random_editor, editor="warp")


def test_batches_are_filled_across_frames_and_variants(small_frames, tmp_path):
    batches = []

    class Counting:
        name, digest, notes, waived, batch_size = "counting", "1", (), (), 4

        def make(self, changes):
            batches.append(len(changes))
            return [polyp_jax.Edit(change.scene.image, change.scene.mask) for change in changes]

    build(small_frames, tmp_path / "counted", editor=Counting(), variants="healthy,control,size-10")
    assert sorted(batches) == [1, 4, 4]


def test_the_files_do_not_depend_on_the_number_of_cores(small_frames, random_editor, tmp_path, monkeypatch):
    for count in (1, 7):
        monkeypatch.setattr(turns, "cores", lambda count=count: count)
        build(small_frames, tmp_path / str(count), model=random_editor, variants=FEW)
    assert contents(tmp_path / "1") == contents(tmp_path / "7")


def test_a_precision_is_recorded_and_never_mixed(small_frames, random_model, random_editor, tmp_path):
    options = {"model": random_model, "variants": "control", "limit": 1}
    build(small_frames, tmp_path / "b", precision="bfloat16", **options)
    with pytest.raises(InputError, match="another model"):
        build(small_frames, tmp_path / "b", **options)
    with pytest.raises(InputError, match="unknown precision 'half'"):
        build(small_frames, tmp_path / "c", precision="half", **options)
    with pytest.raises(InputError, match="an editor in float32"):
        build(small_frames, tmp_path / "c", model=random_editor, precision="bfloat16")
