"""The autoencoder of latent diffusion: diffusers' `AutoencoderKL`, or `VQModel` when it has a codebook."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array

from polyp_jax.models.blocks import BlockStyle, Downsample, Middle, Upsample
from polyp_jax.models.config import LdmAutoencoderConfig
from polyp_jax.models.layers import Conv, Features, Images, Latent, Resampled
from polyp_jax.models.unet import Level


def _levels(first: int, widths: tuple[int, ...], blocks: int, style: BlockStyle, rngs: nnx.Rngs) -> nnx.List[Level]:
    pairs = zip((first, *widths), widths, strict=False)
    return nnx.List([Level([before] + [width] * (blocks - 1), width, False, style, rngs) for before, width in pairs])


def _through(levels: nnx.List[Level], x: Features) -> Resampled:
    for level in levels:
        for block in (*level.resnets, *level.downsamplers, *level.upsamplers):
            x = block(x)
    return x


class Encoder(nnx.Module):
    def __init__(self, config: LdmAutoencoderConfig, outputs: int, style: BlockStyle, rngs: nnx.Rngs) -> None:
        widths = config.widths
        self.conv_in = Conv(3, widths[0], rngs)
        self.down_blocks = _levels(widths[0], widths, config.blocks, style, rngs)
        for level, width in zip(self.down_blocks, widths[:-1], strict=False):
            level.downsamplers.append(Downsample(width, rngs, (0, 1)))
        self.mid_block = Middle(widths[-1], style, rngs, config.has("attention"))
        self.conv_norm_out = style.norm(widths[-1])
        self.conv_out = Conv(widths[-1], outputs, rngs)

    def __call__(self, pixels: Images) -> Latent:
        x = self.mid_block(_through(self.down_blocks, self.conv_in(pixels)))
        return self.conv_out(nnx.silu(self.conv_norm_out(x)))


class Decoder(nnx.Module):
    def __init__(self, config: LdmAutoencoderConfig, style: BlockStyle, rngs: nnx.Rngs) -> None:
        widths = config.widths[::-1]
        self.conv_in = Conv(config.latent_channels, widths[0], rngs)
        self.mid_block = Middle(widths[0], style, rngs, config.has("attention"))
        self.up_blocks = _levels(widths[0], widths, config.blocks + 1, style, rngs)
        for level, width in zip(self.up_blocks, widths[:-1], strict=False):
            level.upsamplers.append(Upsample(width, rngs))
        self.conv_norm_out = style.norm(widths[-1])
        self.conv_out = Conv(widths[-1], 3, rngs)

    def __call__(self, latent: Latent) -> Images:
        x = _through(self.up_blocks, self.mid_block(self.conv_in(latent)))
        return self.conv_out(nnx.silu(self.conv_norm_out(x)))


class Codebook(nnx.Module):
    def __init__(self, size: int, channels: int, rngs: nnx.Rngs) -> None:
        self.embedding = nnx.Param(jax.random.uniform(rngs.params(), (size, channels), jnp.float32, -1, 1))

    def __call__(self, latent: Latent) -> Latent:
        """The nearest code to each latent."""
        codes = self.embedding[...]

        def nearest(row: Array) -> Array:
            return jnp.argmin(((row[..., None] - codes.T) ** 2).sum(-2), axis=-1)

        # A row at a time: the distances of a whole 128 px latent to 8,192 codes would take 0.5 GB.
        rows = jax.lax.stop_gradient(latent).astype(jnp.float32).swapaxes(0, 1)
        return codes[jax.lax.map(nearest, rows).swapaxes(0, 1)].astype(latent.dtype)


class LdmAutoencoder(nnx.Module):
    def __init__(self, config: LdmAutoencoderConfig, rngs: nnx.Rngs) -> None:
        style, channels = BlockStyle(config.groups, 1e-6), config.latent_channels
        moments = channels if config.codebook else 2 * channels
        self.config = config
        self.encoder = Encoder(config, moments, style, rngs)
        self.quant_conv = Conv(moments, moments, rngs, size=1) if config.has("quant_conv") else None
        self.quantize = Codebook(config.codebook, channels, rngs) if config.codebook else None
        self.post_quant_conv = Conv(channels, channels, rngs, size=1) if config.has("post_quant_conv") else None
        self.decoder = Decoder(config, style, rngs)

    def posterior(self, pixels: Images) -> tuple[Latent, Latent]:
        """The latent's mean and log variance. Only an autoencoder with no codebook has one."""
        mean, log_variance = jnp.split(self._moments(pixels), 2, axis=-1)
        shift, scale = self._shift_and_scale(mean.dtype)
        return (mean - shift) * scale, jnp.clip(log_variance, -30, 20) + 2 * jnp.log(scale)

    def encode(self, pixels: Images) -> Latent:
        """The latent that is diffused: the scaled mean, or the latent before quantising."""
        shift, scale = self._shift_and_scale(pixels.dtype)
        return (self._moments(pixels)[..., : self.config.latent_channels] - shift) * scale

    def decode(self, latent: Latent, *, quantize: bool = True) -> Images:
        if quantize and self.quantize is not None:
            latent = self.quantize(latent)
        shift, scale = self._shift_and_scale(latent.dtype)
        latent = latent / scale + shift
        return self.decoder(latent if self.post_quant_conv is None else self.post_quant_conv(latent))

    def _moments(self, pixels: Images) -> Latent:
        moments = self.encoder(pixels)
        return moments if self.quant_conv is None else self.quant_conv(moments)

    def _shift_and_scale(self, dtype: DTypeLike) -> tuple[Array, Array]:
        config = self.config
        shift = np.add(config.shift_factor or 0.0, config.latents_mean or 0.0)
        return jnp.asarray(shift, dtype), jnp.asarray(np.divide(config.scaling_factor, config.latents_std or 1), dtype)
