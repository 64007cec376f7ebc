"""A segmentation U-Net: the model under test when the user brings none."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from polyp_jax.models.blocks import BlockStyle, Middle, ResidualBlock
from polyp_jax.models.config import SegmenterConfig
from polyp_jax.models.layers import Conv, Images, average_pool, enlarge, space_to_depth


class Segmenter(nnx.Module):
    """Works from a quarter of the input's side down: polyps are large and smooth, and finer levels cost the most."""

    def __init__(self, config: SegmenterConfig, rngs: nnx.Rngs) -> None:
        style, widths = BlockStyle(config.groups, 1e-5), config.widths
        steps = list(pairwise(widths))
        self.config = config
        self.conv_in = Conv(3 * 4**2, widths[0], rngs, size=1, gain=3.0)
        self.first = ResidualBlock(widths[0], widths[0], style, rngs)
        self.down = nnx.List([ResidualBlock(fine, coarse, style, rngs) for fine, coarse in steps])
        self.middle = Middle(widths[-1], style, rngs)
        self.narrow = nnx.List([Conv(coarse, fine, rngs, size=1) for fine, coarse in steps])
        self.up = nnx.List([ResidualBlock(fine, fine, style, rngs) for fine, _ in steps])
        self.norm_out = style.norm(widths[0])
        self.conv_out = Conv(widths[0], 1, rngs, size=1)

    def __call__(self, pixels: Images) -> Float[Array, "batch height width"]:
        """Logits. Each frame is first freed of its overall colour and contrast, which differ from scope to scope."""
        centred = pixels - pixels.mean((1, 2), keepdims=True)
        standard = centred * jax.lax.rsqrt(jnp.mean(centred**2, (1, 2, 3), keepdims=True) + 1e-3)
        skips = [self.first(self.conv_in(space_to_depth(standard, 4)))]
        for block in self.down:
            skips.append(block(average_pool(skips[-1])))
        x = self.middle(skips.pop())
        for level in reversed(range(len(skips))):
            x = self.up[level](skips[level] + enlarge(self.narrow[level](x)))
        logits = self.conv_out(nnx.silu(self.norm_out(x)))[..., 0].astype(jnp.float32)
        return jax.image.resize(logits, pixels.shape[:3], "linear")
