"""The full suite: what each polyp ladder does to a frame, and the controls that come with it."""

import cv2
import numpy as np
import pytest

import polyp_jax
from polyp_jax import CannotEdit, Draw
from polyp_jax.benchmark.variants import BUILT_IN, DEFAULT_VARIANTS, choose_recipes
from polyp_jax.data.pixels import dilate, to_image, to_pixels
from polyp_jax.data.synthetic import write_synthetic
from polyp_jax.editing.compositing import paste
from polyp_jax.editing.geometry import exposes_cut, moved_masks, translated
from polyp_jax.editing.light import to_light
from polyp_jax.editing.scene import Scene
from polyp_metrics import InputError, read_result
from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.storage.manifest import image_path, mask_path

ROWS, COLUMNS = np.indices((200, 200))
PICTURE_KINDS = "defocus motion overexpose underexpose cast glare noise resolution compression".split()  # noqa: SIM905


def disc(x, y, radius):
    return np.hypot(COLUMNS - x, ROWS - y) <= radius


def scene_with(polyp, shaded=True):
    """A round view of pink tissue, whose left side is in the shade, and a red polyp."""
    light = np.interp(COLUMNS, (60, 80), (0.5, 1)) if shaded else np.ones(COLUMNS.shape)
    image = np.where(polyp[..., None], (220, 70, 60), (200, 130, 110)) * light[..., None]
    image += np.random.default_rng(0).normal(0, 2, (200, 200, 1))
    view = disc(99.5, 99.5, 98)
    return Scene((image * view[..., None]).astype(np.uint8), polyp & view, view)


def plan(name, scene, seed=0):
    return BUILT_IN[name].plan(Draw(scene, (seed,)))


def new_place(name, scene):
    [mask] = moved_masks(scene, plan(name, scene).moves)
    assert mask.sum() == scene.mask.sum()
    y, x = np.argwhere(mask).mean(0)
    return mask, x, np.hypot(x - 99.5, y - 99.5)


def test_the_full_suite_has_the_papers_variants_and_every_ladder():
    names = set(choose_recipes(None, "Full"))
    assert tuple(choose_recipes(None)) == tuple(choose_recipes(None, "paper")) == DEFAULT_VARIANTS
    assert names >= {f"{kind}-{level}" for kind in ("fade", "hide", *PICTURE_KINDS) for level in range(1, 6)}
    assert names >= {*DEFAULT_VARIANTS, "scale-30", "scale-50", "scale-200"}
    assert names >= {"relocate-centre", "relocate-periphery", "relocate-dark"}
    with pytest.raises(InputError, match="unknown suite 'all'; choose from paper and full"):
        choose_recipes(None, "all")


@pytest.mark.parametrize(
    ("asked", "built"),
    [
        ("scale-45", "control-fill scale-45"),
        ("Scale-120, noise-2", "control scale-120 noise-2"),
        ("relocate-dark", "control-move relocate-dark"),
        ("hide", "control-hide hide-1 hide-2 hide-3 hide-4 hide-5"),
        ("size-20", "size-20"),
    ],
)
def test_a_level_brings_its_control(asked, built):
    assert list(choose_recipes(asked)) == ["real", *built.split()]


def test_variants_are_added_to_a_suite():
    assert list(choose_recipes("glare-1", "paper")) == [*DEFAULT_VARIANTS, "glare-1"]


def test_a_relocated_polyp_is_where_its_name_says():
    scene = scene_with(disc(140, 100, 14))
    assert new_place("relocate-centre", scene)[2] < 2
    _, x, distance = new_place("relocate-periphery", scene)
    assert distance > 78 and x > 70
    _, x, distance = new_place("relocate-dark", scene)
    assert x < 62 and distance < 60


@pytest.mark.parametrize("polyp", [disc(100, 100, 45), disc(160, 100, 45)], ids=["large", "cut"])
def test_a_large_or_cut_polyp_reaches_the_periphery_with_two_thirds_of_it_in_view(polyp):
    scene = scene_with(polyp, shaded=False)
    for name, least_area, distances in (("relocate-periphery", 0.65, (68, 98)), ("control-move", 0.98, (0, 64))):
        moves = plan(name, scene).moves
        [mask] = moved_masks(scene, moves)
        assert distances[0] <= np.hypot(*(np.argwhere(mask).mean(0) - 99.5)) < distances[1]
        assert mask.sum() > least_area * scene.mask.sum() and not exposes_cut(scene, moves)


def test_the_control_of_a_relocation_shows_the_same_fill_and_changes_neither_distance_nor_light():
    scene = scene_with(disc(140, 100, 14))
    mask, x, distance = new_place("control-move", scene)
    assert not (mask & scene.mask).any() and x > 80 and distance == pytest.approx(40.5, abs=5)
    control, edit = (
        BUILT_IN[n].plan(Draw(scene, (s,), background=7)) for s, n in enumerate(("control-move", "relocate-dark"))
    )
    assert control.background == edit.background == 7


@pytest.mark.parametrize(
    ("name", "scene", "cause"),
    [
        ("relocate-centre", scene_with(disc(190, 100, 16)), "cannot leave that edge"),
        ("relocate-dark", scene_with(disc(140, 100, 14), shaded=False), "half its light"),
        ("relocate-periphery", scene_with(disc(100, 100, 80)), "no room"),
        ("scale-200", scene_with(disc(100, 100, 80)), "out of the field of view"),
    ],
)
def test_a_level_that_a_frame_cannot_show_is_rejected(name, scene, cause):
    with pytest.raises(CannotEdit, match=cause):
        plan(name, scene)


@pytest.mark.parametrize(("level", "share"), [(1, 0.2), (3, 0.5), (5, 0.8)])
def test_a_fade_takes_the_stated_share_of_the_contrast_and_keeps_the_grain(level, share):
    scene, core = scene_with(disc(120, 100, 25), shaded=False), disc(120, 100, 18)
    edit = plan(f"fade-{level}", scene)
    before, after = (np.log(to_light(each)[..., 1] + 1e-6) for each in (scene.image, edit.image))
    tissue = before[disc(50, 100, 18)].mean()
    assert (after[core].mean() - tissue) / (before[core].mean() - tissue) == pytest.approx(1 - share, abs=0.03)
    assert np.corrcoef(before[core], after[core])[0, 1] > 0.8
    np.testing.assert_array_equal(edit.image[~disc(120, 100, 35)], scene.image[~disc(120, 100, 35)])


@pytest.mark.parametrize("seed", range(3))
def test_a_fold_hides_the_stated_share_of_each_polyp_and_the_mask_is_what_is_seen(seed):
    polyps = disc(130, 70, 24), disc(100, 150, 16)
    scene = scene_with(polyps[0] | polyps[1], shaded=False)
    seen = scene.mask
    for level, share in ((1, 0.15), (3, 0.45), (5, 0.75)):
        edit = plan(f"hide-{level}", scene, seed)
        assert [edit.mask[each].mean() for each in polyps] == pytest.approx([1 - share] * 2, abs=0.02)
        assert not (edit.mask & ~seen).any()
        red = edit.image[..., 0] > 2.2 * edit.image[..., 1]
        assert (red ^ edit.mask).sum() < 0.05 * scene.mask.sum()
        assert not edit.image[~scene.view].any()
        seen = edit.mask


def test_an_outline_drawn_over_the_edge_of_the_view_is_hidden_with_the_polyp():
    drawn, inside = disc(185, 100, 30) & disc(99.5, 99.5, 100), scene_with(disc(185, 100, 30), shaded=False)
    for seed in range(3):
        mask = plan("hide-5", Scene(inside.image, drawn, inside.view), seed).mask
        assert not (mask & ~dilate(mask & inside.view, 5)).any()


def test_the_control_of_hiding_paints_as_much_and_leaves_the_polyp():
    scene = scene_with(disc(130, 70, 20), shaded=False)
    control, strongest = plan("control-hide", scene), plan("hide-5", scene)
    np.testing.assert_array_equal(control.mask, scene.mask)
    np.testing.assert_array_equal(control.image[scene.mask], scene.image[scene.mask])
    assert control.hole.sum() == pytest.approx(strongest.hole.sum(), rel=0.35)


def test_printed_text_is_not_smeared_with_the_picture():
    image = np.full((400, 480, 3), (170, 90, 70), np.uint8)
    for row in (60, 85):
        cv2.putText(image, "16/09/2014 11:47", (12, row), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1)
    mask = np.pad(np.ones((40, 40), bool), ((280, 80), (300, 140)))
    edit = plan("motion-5", Scene(image, mask, np.ones_like(mask)))
    assert cv2.absdiff(edit.image, image).max() <= 26


@pytest.mark.slow
def test_the_full_suite_ends_with_a_report(tmp_path, command):
    write_synthetic(data := tmp_path / "data", 2)
    status, _, errors = command("run", data, "--out", tmp_path / "out", "--suite", "full")
    assert status == 0, errors
    scores = read_result(tmp_path / "out/report.json").groups["unet"]
    assert all(scores[name]["net_drop"] is not None for name in ("scale-30", "relocate-centre", "hide-3", "glare-5"))


def test_the_full_suite_is_built(tmp_path, command):
    write_synthetic(data := tmp_path / "data", 1, 96, 120)
    bench, frame = tmp_path / "bench", "synthetic-0"
    status, _, errors = command("build", data, "--out", bench, "--suite", "full", "--editor", "paste")
    assert status == 0, errors
    real = read_mask(mask_path(bench, "real", frame)).sum()
    for name, area in (("scale-50", 0.25), ("scale-150", 2.25), ("control-fill", 1), ("hide-4", 0.4), ("noise-5", 1)):
        assert read_mask(mask_path(bench, name, frame)).sum() / real == pytest.approx(area, rel=0.1)

    # A level does not depend on what else is built, and all levels of a ladder share one direction.
    alone = polyp_jax.build(data, tmp_path / "alone", variants="motion-2,motion-3", editor="paste")
    np.testing.assert_array_equal(
        *(read_frame(image_path(each, "motion-3", frame)) for each in (bench, tmp_path / "alone"))
    )
    assert len({sample.seed for sample in alone.samples if sample.variant != "real"}) == 1


def test_a_relocated_polyp_leaves_the_lumen_behind():
    polyp = disc(140, 100, 14)
    image = np.where(polyp[..., None], (220, 70, 60), np.where((COLUMNS > 140)[..., None], 20, (200, 130, 110)))
    scene = Scene(image.astype(np.uint8), polyp, np.ones_like(polyp))
    wall = to_pixels(np.full_like(scene.image, (200, 130, 110)))
    canvas, mask = paste(scene, translated(scene, -80, 0), wall, 20, 14, relit=True, elsewhere=True)
    assert cv2.absdiff(to_image(canvas), to_image(wall))[~mask].max() <= 2
    assert to_image(canvas)[100, 60].tolist() == [220, 70, 60]


def test_a_pale_polyp_that_is_moved_into_the_shade_turns_redder_and_not_grey():
    polyp, wall = disc(140, 100, 14), np.where((COLUMNS > 100)[..., None], (240, 200, 170), (150, 70, 50))
    scene = Scene(np.where(polyp[..., None], (250, 215, 190), wall).astype(np.uint8), polyp, np.ones_like(polyp))
    canvas, _ = paste(scene, translated(scene, -90, 0), to_pixels(wall.astype(np.uint8)), 10, 7, True, True)
    red, green, blue = to_image(canvas)[100, 50].tolist()
    assert green < 180 and red / blue > 1.2 * 250 / 190
