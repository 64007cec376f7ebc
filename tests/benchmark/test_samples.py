import numpy as np
import pytest
from scipy import ndimage

from polyp_jax import Editor, build
from polyp_jax.data.holes import sham_polyp
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.change import Change
from polyp_jax.editing.checks import OUT_OF_VIEW, SEAM
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.storage.manifest import hole_path, image_path, mask_path, read_manifest


@pytest.fixture
def build_with(small_frames, editors, tmp_path, monkeypatch):
    """One frame's sample of a variant, when the checks on its draws give these answers. `paper` always draws noise."""

    def make(variant, *faults):
        answers = iter(faults)
        monkeypatch.setattr("polyp_jax.editing.editor.find_fault", lambda *_: next(answers, None))
        bench = tmp_path / f"{variant}{faults}"
        build(small_frames, bench, model=editors["paper"], variants=variant, limit=1)
        return read_manifest(bench).samples[-1], image_path(bench, variant, "synthetic-0")

    return make


def test_a_redraw_changes_the_noise_and_keeps_the_edit(build_with):
    (first, first_path), (third, third_path) = build_with("size-30"), build_with("size-30", SEAM, SEAM)
    assert (first.redraws, third.redraws, third.verdict) == ((), (SEAM, SEAM), "kept")
    assert first.transform == third.transform
    assert first.seed != third.seed
    assert first_path.read_bytes() != third_path.read_bytes()


def test_a_polyp_that_left_the_view_goes_as_far_another_way(build_with):
    [first], [second] = (build_with("position-20", *faults)[0].transform for faults in ((), (OUT_OF_VIEW,)))
    assert first.shift != second.shift
    assert np.hypot(*first.shift) == np.hypot(*second.shift)
    [first], [second] = (build_with("size-30", *faults)[0].transform for faults in ((), (OUT_OF_VIEW,)))
    assert first.scale - 1 == pytest.approx(1 - second.scale)


def test_three_failures_reject_the_sample_and_leave_no_file(build_with):
    sample, path = build_with("size-30", SEAM, SEAM, OUT_OF_VIEW)
    assert (sample.verdict, sample.reason, sample.redraws) == ("rejected", OUT_OF_VIEW, (SEAM, SEAM))
    assert not path.exists()


@pytest.mark.parametrize("method", ["diffusion", "paste", "paper"])
def test_a_sham_fills_healthy_tissue_and_leaves_the_polyp_alone(small_frames, editors, method, tmp_path):
    build(small_frames, bench := tmp_path / "b", model=editors[method], variants="sham", checks=False)
    for name in (f"synthetic-{index}" for index in range(3)):
        real, sham = (read_frame(image_path(bench, variant, name)) for variant in ("real", "sham"))
        polyp, hole = read_mask(mask_path(bench, "real", name)), read_mask(hole_path(bench, "sham", name))
        changed = (real != sham).any(-1)
        np.testing.assert_array_equal(read_mask(mask_path(bench, "sham", name)), polyp)
        assert changed[hole].mean() > 0.9
        assert not changed[polyp | ~ndimage.binary_dilation(hole, iterations=2)].any()


@pytest.mark.parametrize("seed", range(5))
def test_a_shams_hole_is_as_large_as_the_polyps_where_there_is_room(editors, seed):
    scene = Scene(*synthetic_frame(seed, 420, 512))
    place = sham_polyp(scene.mask, scene.tissue, np.random.default_rng(seed))
    [papers] = editors["paper"].make([Change(scene, 0, remove=place)])
    assert 0.8 < papers.hole.sum() / (ndimage.distance_transform_edt(~scene.mask) <= 20).sum() < 1.1
    sham, healthy = editors["diffusion"].make([Change(scene, 0, remove=each) for each in (place, scene.mask)])
    assert 0.8 < sham.hole.sum() / healthy.hole.sum() < 1.1


def test_the_whole_frame_option_changes_pixels_far_from_the_polyp(random_model, random_editor):
    image, mask = synthetic_frame(0, 96, 120)
    ours, papers = (
        editor.edit(image, mask, scale=1.2) for editor in (random_editor, Editor(random_model, whole_frame=True))
    )
    moved = ndimage.distance_transform_edt(~mask)[ours.mask].max()
    far = ndimage.distance_transform_edt(~ours.mask) > 0.08 * 120 + 3 * moved
    np.testing.assert_array_equal(ours.mask, papers.mask)
    assert not (ours.image != image).any(-1)[far].any()
    assert (papers.image != image).any(-1)[far].mean() > 0.5
