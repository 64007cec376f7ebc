import jax.numpy as jnp
import numpy as np
import pytest

from polyp_jax.diffusion.loss import denoising_loss
from polyp_jax.diffusion.schedule import Schedule


@pytest.mark.parametrize("prediction", ["epsilon", "v"])
def test_min_snr_counts_the_error_of_the_clean_latent_at_most_five_times(prediction):
    schedule, timestep = Schedule((0.00085, 0.012), prediction), np.array([0, 60, 300, 999])
    clean, noise, output = jnp.asarray(np.random.default_rng(0).standard_normal((3, 4, 6, 6, 3), np.float32))
    loss, estimate = denoising_loss(lambda *_: output, schedule, clean, noise, jnp.asarray(timestep), 1.0, min_snr=5)
    kept = schedule.alphas_cumprod[timestep]
    snr = kept / (1 - kept)
    assert snr[1] > 5 > snr[2]
    np.testing.assert_allclose(loss, np.minimum(snr, 5) * ((estimate - clean) ** 2).mean((1, 2, 3)), rtol=1e-3)
