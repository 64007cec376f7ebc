"""The bundled weights, on frames that they were not trained on."""

import numpy as np
import pytest
from scipy import ndimage

from polyp_jax import Editor, load_segmenter
from polyp_jax.data.store import is_held_out
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.scene import Scene
from polyp_jax.weights.folder import BUNDLED, STAGES, read_config, read_weights
from polyp_metrics.formats.datasets import find_frames, read_pair


@pytest.fixture(scope="module")
def held_out(real_data):
    return [read_pair(frame) for frame in find_frames(real_data / "polyps/train/Kvasir") if is_held_out(frame)][:20]


def dice(truth, levels):
    return 2 * (truth & (levels > 127)).sum() / (truth.sum() + (levels > 127).sum())


def test_five_different_trained_networks_fit_in_40_mb_and_say_how_good_they_are():
    weights = [read_weights(BUNDLED, stage) for stage in STAGES]
    assert len({each.digest for each in weights}) == 5
    assert min(each.steps for each in weights) >= 1000
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 40_000_000
    assert "research" in " ".join(read_config(BUNDLED).notes)


def test_the_segmenter_finds_a_drawn_polyp_until_it_is_removed():
    (image, mask), unet = synthetic_frame(0), load_segmenter("unet")
    healthy = Editor().edit(image, mask, remove=True)
    assert dice(mask, unet.segment(image)) > 0.7
    assert (unet.segment(healthy.image)[mask] > 127).mean() < 0.1
    assert healthy.fault is None


def test_the_segmenter_finds_real_polyps(held_out):
    unet = load_segmenter("unet")
    assert np.mean([dice(mask, unet.segment(image)) for image, mask in held_out]) > 0.7


@pytest.mark.parametrize("method", ["diffusion", "paper"])
def test_a_real_frames_border_and_far_tissue_do_not_change(held_out, method):
    editor = Editor(method=method)
    for image, mask in held_out[:3]:
        edit = editor.edit(image, mask, scale=1.2)
        changed = (edit.image != image).any(-1)
        moved = ndimage.distance_transform_edt(~mask)[edit.mask].max()
        zone = 24 * max(mask.shape) / 512 if method == "paper" else 0.08 * max(mask.shape) + 3 * moved
        assert ndimage.distance_transform_edt(~(mask | edit.mask))[changed].max() <= zone
        assert not changed[~Scene(image, mask).view].any()
