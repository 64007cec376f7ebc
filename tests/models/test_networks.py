import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
from flax import nnx

from polyp_jax.models import winograd
from polyp_jax.models.attention import attend
from polyp_jax.models.config import DenoiserConfig, LdmAutoencoderConfig, UNetConfig
from polyp_jax.models.layers import Conv, GroupNorm, use_winograd
from polyp_jax.models.ldm_autoencoder import Codebook
from polyp_jax.models.networks import assemble, shapes_of
from polyp_jax.training.presets import PRESETS

SMALL = DenoiserConfig(UNetConfig((8,), 1, head_width=4, groups=2), 3, "none", 32, 32, "v", (1e-3, 1e-2))


def random_arrays(config):
    rng = np.random.default_rng(0)
    return {
        name: (name.endswith("scale") + rng.normal(0, 0.1, each.shape)).astype(np.float32)
        for name, each in shapes_of(config).items()
    }


def small_loss(dtype=jnp.float32, remat=False):
    latent = np.random.default_rng(1).standard_normal((2, 8, 8, 3), np.float32)

    def loss(arrays):
        denoiser = assemble(SMALL, arrays)
        denoiser.set_attributes(remat=remat, raise_if_not_found=False)
        output = denoiser.unet(jnp.asarray(latent, dtype), jnp.array([3, 998]))
        assert output.dtype == dtype
        return ((output - latent) ** 2).mean()

    return loss


@pytest.fixture(scope="module")
def plain_gradients():
    return flat_gradients(small_loss())


def flat_gradients(loss):
    return np.concatenate([np.ravel(each) for each in jax.jit(jax.grad(loss))(random_arrays(SMALL)).values()])


@pytest.mark.parametrize(
    ("config", "published"),
    [
        (LdmAutoencoderConfig(codebook=8192), 55_322_782),
        (PRESETS["paper"]["autoencoder"].network, 55_312_063),
        (PRESETS["paper"]["background"].network, 387_245_827),
        (PRESETS["paper"]["boundary"].network, 387_245_827),
        (PRESETS["paper"]["blend"].network, 274_056_163),
    ],
)
def test_parameter_counts_are_those_of_latent_diffusion(config, published):
    assert sum(math.prod(each.shape) for each in shapes_of(config, nnx.Param).values()) == published


def test_remat_keeps_the_gradients_and_stores_less(plain_gradients):
    def stored(remat):
        pull_back = jax.eval_shape(lambda arrays: jax.vjp(small_loss(remat=remat), arrays)[1], shapes_of(SMALL))
        return sum(each.size for each in jax.tree.leaves(pull_back))

    assert stored(True) < stored(False) / 3
    np.testing.assert_allclose(flat_gradients(small_loss(remat=True)), plain_gradients, atol=1e-6)


def test_bfloat16_gives_float32_gradients_near_the_true_ones(plain_gradients):
    gradients = flat_gradients(small_loss(jnp.bfloat16))
    assert gradients.dtype == np.float32
    assert 1e-4 < np.linalg.norm(gradients - plain_gradients) / np.linalg.norm(plain_gradients) < 0.05


def test_attention_over_a_whole_frame_never_holds_all_its_scores():
    tokens = jax.ShapeDtypeStruct((1, 128 * 128, 1, 512), jnp.float32)
    backward = jax.jit(jax.grad(lambda *parts: attend(*parts).sum(), (0, 1, 2))).lower(tokens, tokens, tokens)
    assert backward.compile().memory_analysis().temp_size_in_bytes < 0.5 * 4 * (128 * 128) ** 2


def test_the_codebook_picks_the_nearest_code():
    codebook = Codebook(64, 3, nnx.Rngs(0))
    codes, latent = np.asarray(codebook.embedding[...]), np.random.default_rng(0).standard_normal((2, 3, 5, 3))
    nearest = np.linalg.norm(latent[..., None, :] - codes, axis=-1).argmin(-1)
    np.testing.assert_array_equal(codebook(jnp.asarray(latent, jnp.float32)), codes[nearest])


def test_group_norm_is_accurate_far_from_zero():
    x = np.random.default_rng(0).normal(100, 1, (2, 6, 5, 12)).astype(np.float32) + np.arange(12, dtype=np.float32)
    groups = x.astype(np.float64).reshape(2, 30, 3, 4)
    wanted = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    np.testing.assert_allclose(jax.jit(lambda x: GroupNorm(12, 3, 1e-5)(x))(x), wanted.reshape(x.shape), atol=5e-5)


@pytest.mark.parametrize("seed", range(3))
def test_winograd_is_a_correlation_with_zero_padding(seed):
    rng = np.random.default_rng(seed)
    batch, rows, columns, inputs, outputs = rng.integers(1, 4, 5)
    x = rng.standard_normal((batch, 4 * rows, 4 * columns, inputs), np.float32)
    kernel = rng.standard_normal((3, 3, inputs, outputs), np.float32)
    wanted = np.zeros((*x.shape[:3], outputs))
    for one, other in np.ndindex(inputs, outputs):
        wanted[..., other] += scipy.ndimage.correlate(x[..., one], kernel[None, :, :, one, other], mode="constant")
    ours = jax.jit(lambda x, kernel: winograd.convolve(x, winograd.transform(kernel)))(x, kernel)
    np.testing.assert_allclose(ours, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU transforms its kernels")
@pytest.mark.parametrize(("stride", "side", "transformed"), [(1, 8, True), (1, 6, False), (2, 8, False)])
def test_preparing_for_a_loop_changes_only_rounding(stride, side, transformed):
    conv = Conv(32, 32, nnx.Rngs(0), stride=stride)
    x = np.random.default_rng(0).standard_normal((1, side, 8, 32), np.float32)
    wanted = jax.jit(lambda x: conv(x))(x)
    use_winograd(conv)
    traced = jax.jit(lambda x: conv(x)).trace(x)
    assert ("conv_general_dilated" not in str(traced.jaxpr)) == transformed
    np.testing.assert_allclose(traced.lower().compile()(x), wanted, atol=2e-5)


def test_winograd_has_the_gradients_of_a_plain_convolution():
    rng = np.random.default_rng(0)
    x, kernel, weight = (rng.standard_normal(s, np.float32) for s in ((2, 8, 12, 3), (3, 3, 3, 5), (2, 8, 12, 5)))

    def gradients(convolve):
        return jax.jit(lambda x, kernel: jax.vjp(convolve, x, kernel)[1](jnp.asarray(weight)))(x, kernel)

    layout = ("NHWC", "HWIO", "NHWC")
    plain = gradients(lambda x, kernel: jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout))
    ours = gradients(lambda x, kernel: winograd.convolve(x, winograd.transform(kernel)))
    for found, wanted in zip(ours, plain, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5 * np.abs(wanted).max())
