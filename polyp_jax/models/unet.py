"""The denoising U-Net of latent diffusion. Every preset is a case of diffusers' `UNet2DModel`."""

import math

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from polyp_jax.models.blocks import Attention, Block, BlockStyle, Downsample, Middle, ResidualBlock, Upsample
from polyp_jax.models.config import UNetConfig
from polyp_jax.models.layers import Conv, Features, Linear, Projected


class TimeEmbedding(nnx.Module):
    def __init__(self, waves: int, width: int, rngs: nnx.Rngs) -> None:
        self.linear_1 = Linear(waves, width, rngs)
        self.linear_2 = Linear(width, width, rngs)
        self.waves = waves

    def __call__(self, timestep: Int[Array, " batch"], dtype: jnp.dtype) -> Float[Array, "batch width"]:
        half = self.waves // 2
        angles = timestep[:, None] * jnp.exp(-math.log(10_000) * jnp.arange(half) / half)
        waves = jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=-1).astype(dtype)
        return self.linear_2(nnx.silu(self.linear_1(waves)))


class Level(nnx.Module):
    """The blocks at one resolution, on the way down or on the way up."""

    def __init__(self, inputs: list[int], width: int, attends: bool, style: BlockStyle, rngs: nnx.Rngs) -> None:
        self.resnets = nnx.List([ResidualBlock(each, width, style, rngs) for each in inputs])
        self.attentions = nnx.List([Attention(width, style, rngs) for _ in inputs if attends])
        self.downsamplers: nnx.List[Block] = nnx.List()
        self.upsamplers: nnx.List[Block] = nnx.List()

    def block(self, index: int, x: Features, time: Array | None = None) -> Projected:
        x = self.resnets[index](x, time)
        return self.attentions[index](x) if len(self.attentions) else x


class UNet(nnx.Module):
    def __init__(self, config: UNetConfig, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        first, last_level = config.widths[0], len(config.widths) - 1
        style = BlockStyle(config.groups, 1e-5, 4 * first, config.head_width)
        by_conv = config.resampling == "conv"
        self.conv_in = Conv(inputs, first, rngs)
        self.time_embedding = TimeEmbedding(first, style.time_width, rngs)

        self.down_blocks: nnx.List[Level] = nnx.List()
        skips = [first]
        for index, width in enumerate(config.widths):
            widths = [skips[-1]] + [width] * (config.blocks - 1)
            level = Level(widths, width, index in config.attention_levels, style, rngs)
            skips += [width] * config.blocks
            if index < last_level:
                down = Downsample(width, rngs, (1, 1)) if by_conv else ResidualBlock(width, width, style, rngs, "down")
                level.downsamplers.append(down)
                skips.append(width)
            self.down_blocks.append(level)

        below = config.widths[-1]
        self.mid_block = Middle(below, style, rngs)

        self.up_blocks: nnx.List[Level] = nnx.List()
        for index, width in reversed(list(enumerate(config.widths))):
            widths = [each + skips.pop() for each in [below] + [width] * config.blocks]
            level = Level(widths, width, index in config.attention_levels, style, rngs)
            if index > 0:
                up = Upsample(width, rngs) if by_conv else ResidualBlock(width, width, style, rngs, "up")
                level.upsamplers.append(up)
            self.up_blocks.append(level)
            below = width

        self.conv_norm_out = style.norm(first)
        self.conv_out = Conv(first, outputs, rngs, gain=0.1)

    def __call__(self, x: Features, timestep: Int[Array, " batch"]) -> Projected:
        time = self.time_embedding(timestep, x.dtype)
        skips = [self.conv_in(x)]
        for level in self.down_blocks:
            for index in range(len(level.resnets)):
                skips.append(level.block(index, skips[-1], time))
            for down in level.downsamplers:
                skips.append(down(skips[-1], time))
        x = self.mid_block(skips[-1], time)
        for level in self.up_blocks:
            for index in range(len(level.resnets)):
                x = level.block(index, jnp.concatenate([x, skips.pop()], axis=-1), time)
            for up in level.upsamplers:
                x = up(x, time)
        return self.conv_out(nnx.silu(self.conv_norm_out(x)))
