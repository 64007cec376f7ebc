import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from polyp_jax import Editor
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.change import Change
from polyp_jax.editing.device import run_stage
from polyp_jax.editing.geometry import scaled
from polyp_jax.editing.scene import Scene
from polyp_jax.weights.folder import read_weights, write_weights
from polyp_metrics.errors import InputError

REQUESTS = [{"remove": True}, {"scale": 1.3}, {"scale": 0.7}, {"shift": (0.2, -0.1)}]


def distance_to(mask):
    return ndimage.distance_transform_edt(~mask)


@pytest.mark.parametrize("request_", REQUESTS)
@pytest.mark.parametrize("shape", [(96, 120), (301, 333), (540, 700)])
@pytest.mark.parametrize("method", ["diffusion", "paper"])
def test_nothing_changes_outside_the_edit_zone_or_on_the_border(editors, method, request_, shape):
    image, mask = synthetic_frame(shape[0], *shape)
    edit = editors[method].edit(image, mask, **request_)
    zone = 0.05 * max(shape)
    if method == "diffusion" and edit.moves:  # the tissue around the polyp follows it
        zone = 0.08 * max(shape) + 3 * max(distance_to(mask)[edit.mask].max(), distance_to(edit.mask)[mask].max())
    changed = (edit.image != image).any(-1)
    assert changed[mask].mean() > 0.5
    assert distance_to(mask | edit.mask)[changed].max() <= zone
    assert not changed[~image.any(-1)].any()
    assert edit.mask.any() != ("remove" in request_)


def test_a_polyp_at_the_border_is_removed_without_painting_the_border(random_editor):
    image, _ = synthetic_frame(0, 200, 240)
    mask = image.any(-1) & (np.hypot(*(np.indices((200, 240)) - [[[100]], [[10]]])) < 40)
    for request in ({"remove": True}, {"scale": 1.3}, {"shift": (-0.2, 0.2)}):
        edit = random_editor.edit(image, mask, **request)
        assert not edit.image[~image.any(-1)].any()
        assert not edit.mask[~image.any(-1)].any()


@pytest.mark.parametrize("paint", ["noise", "black", "green"])
@pytest.mark.parametrize(("method", "margin"), [("diffusion", 8), ("paper", 20)])
def test_frames_that_differ_only_inside_the_hole_give_the_same_fill(editors, method, margin, paint):
    image, mask = synthetic_frame(1, 420, 512)
    first, other = editors[method].edit(image, mask, remove=True), image.copy()
    hole = first.hole
    assert hole[distance_to(mask) <= margin].all()
    noise = np.random.default_rng(0).integers(256, size=(hole.sum(), 3))
    other[hole] = {"noise": noise, "black": 0, "green": (0, 200, 0)}[paint]
    np.testing.assert_array_equal(first.image, editors[method].edit(other, mask, remove=True).image)


@pytest.mark.parametrize("method", ["diffusion", "warp", "paste", "paper"])
def test_the_polyps_interior_is_the_sources_pixels(editors, method):
    image, _ = synthetic_frame(2, 420, 512)
    mask = np.zeros(image.shape[:2], bool)
    mask[150:250, 200:300] = True
    moved = editors[method].edit(image, mask, shift=(0.2, -0.1))
    np.testing.assert_array_equal(moved.image[144:236, 224:316], image[154:246, 204:296])
    grown = editors[method].edit(image, mask, scale=1.2)
    once = cv2.warpAffine(image, np.array(grown.moves[0].matrix), (512, 420), flags=cv2.INTER_LANCZOS4)
    assert np.abs(grown.image.astype(int) - once)[145:255, 195:305].max() <= 1


def test_a_constant_error_of_the_decoder_leaves_no_colour_step(random_model, random_editor, tmp_path):
    shutil.copytree(random_model, tmp_path / "tinted")
    weights = read_weights(random_model, "autoencoder")
    bias = {"decoder.conv_out.bias": weights.arrays["decoder.conv_out.bias"] + 0.3}
    write_weights(tmp_path / "tinted", "autoencoder", replace(weights, arrays=weights.arrays | bias))
    frame = synthetic_frame(3, 96, 120)
    plain, tinted = (editor.edit(*frame, remove=True).image for editor in (random_editor, Editor(tmp_path / "tinted")))
    assert np.abs(plain.astype(int) - tinted).max() <= 1


@pytest.mark.parametrize("stage", ["background", "blend", "boundary"])
@pytest.mark.parametrize(("method", "scale"), [("diffusion", 0.5), ("paper", 0.8)])
def test_every_stage_shapes_an_edit_that_pastes_the_polyp(random_model, editors, tmp_path, method, scale, stage):
    shutil.copytree(random_model, tmp_path / "other")
    weights = read_weights(random_model, stage)
    flipped = {"unet.conv_out.kernel": -weights.arrays["unet.conv_out.kernel"]}
    write_weights(tmp_path / "other", stage, replace(weights, arrays=weights.arrays | flipped))
    frame = synthetic_frame(3, 240, 300)
    pair = editors[method], Editor(tmp_path / "other", method=method)
    first, second = (editor.edit(*frame, scale=scale).image for editor in pair)
    assert (first != second).any(-1).sum() > 30


def test_amount_mask_seed_and_frame_size_cause_no_recompile(random_editor):
    random_editor.edit(*synthetic_frame(0, 96, 120), scale=0.5)  # far enough to need all three stages
    compiled = run_stage._cache_size()
    for seed, request in enumerate([*REQUESTS, {"scale": 0.6}, {"shift": (0.0, 0.7)}]):
        random_editor.edit(*synthetic_frame(seed, 80 + 37 * seed, 200 - 11 * seed), seed=seed, **request)
    assert run_stage._cache_size() == compiled


def test_a_sample_does_not_depend_on_its_batch(random_model, random_editor):
    batched = Editor(random_model, rows_per_device=3)
    scenes = [Scene(*synthetic_frame(seed, 96, 120)) for seed in range(6)]
    # Four go through every stage, one through none, and one through the first alone.
    changes = [Change(each, 5 + i, moves=scaled(each, [1.2 if i == 2 else 0.5])) for i, each in enumerate(scenes[:5])]
    changes.append(Change(scenes[5], 10, remove=scenes[5].mask))

    def edits(editor, order):
        return np.stack([edit.image for edit in editor.make([changes[i] for i in order])])[np.argsort(order)].astype(
            int
        )

    np.testing.assert_array_equal(edits(batched, range(6)), edits(batched, [3, 5, 2, 0, 4, 1]))
    assert np.abs(edits(batched, range(6)) - edits(random_editor, range(6))).max() <= 1


def test_the_seed_decides_the_fill(random_editor):
    frame = synthetic_frame(0, 96, 120)
    first, again, other = (random_editor.edit(*frame, remove=True, seed=seed).image for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("region", [np.s_[50:52, 60:65], np.s_[50, 60], np.s_[20:80:6, 40:60]])
@pytest.mark.parametrize("method", ["diffusion", "paste", "paper"])
def test_specks_and_many_polyps_are_edited(editors, method, region):
    image, mask = synthetic_frame(0, 96, 120)[0], np.zeros((96, 120), bool)
    mask[region] = True
    edit = editors[method].edit(image, mask, scale=1.3)
    assert len(edit.moves) == ndimage.label(mask)[1] == ndimage.label(edit.mask)[1]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "exactly one"),
        ({"remove": True, "scale": 1.2}, "exactly one"),
        ({"scale": 0.0}, "factor"),
        ({"scale": float("nan")}, "factor"),
        ({"shift": (20, 0)}, "share"),
    ],
)
def test_a_bad_request_names_its_cause(random_editor, request_, cause):
    with pytest.raises(InputError, match=cause):
        random_editor.edit(*synthetic_frame(0, 96, 120), **request_)


def test_a_denoiser_of_another_autoencoder_is_refused(random_model, tmp_path):
    shutil.copytree(random_model, tmp_path / "mixed")
    write_weights(tmp_path / "mixed", "blend", replace(read_weights(random_model, "blend"), autoencoder="0" * 64))
    with pytest.raises(InputError, match="blend stage was trained with another autoencoder"):
        Editor(tmp_path / "mixed")
