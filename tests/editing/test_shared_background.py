"""Many changes of one frame stand on one painted background."""

import numpy as np
import pytest
from scipy import ndimage

from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.change import Change
from polyp_jax.editing.device import DeviceStages
from polyp_jax.editing.geometry import nudged, scaled, shifted
from polyp_jax.editing.scene import Scene


def changes_on(background):
    """Of a new scene: the bare fill, the control, a strong scale and a far shift."""
    mask = np.zeros((200, 240), bool)
    mask[70:120, 60:110] = True
    scene = Scene(synthetic_frame(0, 200, 240)[0], mask)
    moves = nudged(scene), scaled(scene, [0.3]), shifted(scene, [(1.8, 0.2)])
    moved = [Change(scene, seed, moves=each, background=background) for seed, each in enumerate(moves, start=1)]
    return [Change(scene, 0, remove=mask, background=background), *moved]


@pytest.mark.parametrize("method", ["diffusion", "paper", "paste"])
def test_away_from_its_polyp_each_edit_shows_the_same_fill(editors, method):
    fill, *edits = editors[method].make(changes_on(7))
    for edit in edits:
        away = ndimage.distance_transform_edt(~edit.mask) > 24 * 240 / 512
        np.testing.assert_array_equal(edit.image[away], fill.image[away])
    assert (away & fill.hole).sum() > 2500


def test_an_edit_does_not_depend_on_the_others_or_on_their_order(random_editor):
    together = random_editor.make(changes_on(7))
    backwards = random_editor.make(changes_on(7)[::-1])[::-1]
    [alone], [other] = (random_editor.make(changes_on(seed)[3:]) for seed in (7, 70))
    np.testing.assert_array_equal([edit.image for edit in together], [edit.image for edit in backwards])
    np.testing.assert_array_equal(together[3].image, alone.image)
    assert (other.image != alone.image).any()


def test_the_background_is_painted_for_the_first_change_only(random_editor, monkeypatch):
    first, *rest = changes_on(7)
    random_editor.make([first])
    stages, run = [], DeviceStages.run

    def spy(self, stage, *more):
        stages.append(stage)
        return run(self, stage, *more)

    monkeypatch.setattr(DeviceStages, "run", spy)
    random_editor.make(rest)
    assert set(stages) == {"blend", "boundary"}


@pytest.mark.parametrize("method", ["diffusion", "paste"])
def test_a_polyp_can_be_put_back_inside_a_painted_ring(editors, method):
    control = changes_on(None)[1]
    scene, distance = control.scene, ndimage.distance_transform_edt(~control.scene.mask)
    edit = editors[method].make([Change(scene, 0, remove=distance <= 20, moves=control.moves)])[0]
    ring = (distance > 10) & (distance <= 20)
    assert edit.hole[ring].all() and (edit.image != scene.image).any(-1)[ring].mean() > 0.9
    np.testing.assert_array_equal(edit.mask, scene.mask)
    assert np.corrcoef([each[75:115, 65:105].ravel() for each in (edit.image, scene.image)])[0, 1] > 0.95
