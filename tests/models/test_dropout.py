import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from polyp_jax.models.blocks import BlockStyle, Middle, ResidualBlock, use_dropout

KEYS = jax.random.split(jax.random.key(0), 4)
X = np.random.default_rng(0).standard_normal((4, 16, 16, 8), np.float32)


def dropped(rate, x=X, keys=KEYS, remat=False):
    """The features that enter the block's last convolution, which is made the identity."""
    block = ResidualBlock(8, 8, BlockStyle(2, 1e-5), nnx.Rngs(0))
    block.conv2.kernel[...] = jnp.zeros((3, 3, 8, 8)).at[1, 1].set(jnp.eye(8))
    block.remat = remat
    use_dropout(block, rate, keys)
    return np.asarray(block(jnp.asarray(x))) - x


def test_dropout_zeroes_its_share_and_scales_the_rest_to_keep_the_mean():
    whole, thinned = dropped(0.0), dropped(0.25)
    kept = thinned != 0
    assert (whole != 0).all() and abs(kept.mean() - 0.75) < 0.02
    np.testing.assert_allclose(thinned[kept], whole[kept] / 0.75, atol=1e-5)


def test_a_row_is_dropped_by_its_own_key_whatever_its_batch_and_with_remat():
    together = dropped(0.25)
    assert ((together[0] == 0) != (together[1] == 0)).mean() > 0.3
    np.testing.assert_allclose(dropped(0.25, X[::-1], KEYS[::-1], remat=True), together[::-1], atol=1e-5)


def test_each_block_has_its_own_keys():
    middle = Middle(8, BlockStyle(2, 1e-5), nnx.Rngs(0), attends=False)
    use_dropout(middle, 0.1, KEYS)
    keys = [jax.random.key_data(each) for each in (KEYS, *(block.dropout_keys for block in middle.resnets))]
    assert len(np.unique(np.concatenate(keys), axis=0)) == 12
