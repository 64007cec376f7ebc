"""The shapes in polyp_jax's annotations are checked while the tests run, and never for users."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError
from shape_checks import HOOK_WORKS

from polyp_jax.data.holes import polyp_hole
from polyp_jax.data.store import TrainingFrame
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.diffusion.schedule import Schedule
from polyp_jax.models.networks import assemble, shapes_of
from polyp_jax.training.batches import row_fields, stack
from polyp_jax.training.objectives import OBJECTIVES, with_pixels
from polyp_jax.training.presets import PRESETS
from polyp_jax.weights.folder import DENOISERS

# NumPy would broadcast this view of one row, and give a wrong hole with no error.
WRONG_CALL = "polyp_hole(np.ones((20, 30), bool), np.ones((1, 30), bool))"
needs_hook = pytest.mark.skipif(not HOOK_WORKS, reason="jaxtyping cannot check shapes on this Python")


@needs_hook
def test_a_wrong_shape_fails_on_the_host():
    with pytest.raises(TypeCheckError, match="parameter 'view'"):
        polyp_hole(np.ones((20, 30), bool), np.ones((1, 30), bool))


@needs_hook
def test_a_wrong_shape_fails_inside_jit():
    add_noise = jax.jit(Schedule((1e-5, 0.015), "v").add_noise)
    with pytest.raises(TypeCheckError, match="parameter 'noise'"):
        add_noise(jnp.zeros((2, 4, 4, 3)), jnp.zeros((2, 4, 4, 1)), 5)


def test_outside_the_tests_nothing_is_checked():
    code = f"import sys, numpy as np; from polyp_jax.data.holes import polyp_hole; {WRONG_CALL}; print(*sys.modules)"
    assert "beartype" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("stage", OBJECTIVES)
def test_each_stage_has_a_loss_for_each_row_and_a_sheet_of_crops(stage):
    """Most training tests run in other processes, where nothing is checked. So this traces every stage here."""
    settings, objective = PRESETS["tiny"][stage], OBJECTIVES[stage]
    image, polyp = synthetic_frame(0, 64, 80)
    frame = TrainingFrame(image, polyp, image.max(-1) > 0)
    batch = stack([objective.draw(frame, settings.framing, np.random.default_rng(0)) | row_fields(0, 0, 0, 2)] * 2)
    configs = settings.network, PRESETS["tiny"]["autoencoder"].network

    def loss_and_sheet(arrays, batch):
        network, autoencoder = map(assemble, configs, arrays)
        networks, batch = (network, autoencoder if stage in DENOISERS else {}), with_pixels(batch)
        return objective.loss(*networks, batch, settings), objective.preview(*networks, batch, settings)

    loss, sheet = jax.eval_shape(loss_and_sheet, list(map(shapes_of, configs)), batch)
    assert loss.shape == (2,)
    assert {row.shape for row in sheet} == {(2, 32, 32, 3)}
