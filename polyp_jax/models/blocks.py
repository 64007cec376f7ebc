"""Residual, attention and resampling blocks. Attributes are named as in diffusers, so weights map one to one."""

from dataclasses import dataclass
from typing import Literal

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from polyp_jax.models.attention import attend
from polyp_jax.models.layers import Conv, Features, GroupNorm, Linear, Resampled, average_pool, enlarge


@dataclass(frozen=True)
class BlockStyle:
    """What all the blocks of one network share."""

    groups: int
    epsilon: float
    time_width: int = 0
    head_width: int = 0  # 0 is one head

    def norm(self, width: int) -> GroupNorm:
        return GroupNorm(width, self.groups, self.epsilon)


class Block(nnx.Module):
    """A block whose activations can be recomputed in the backward pass: `model.set_attributes(remat=True)`."""

    remat = False

    def __call__(self, x: Features, time: Array | None = None) -> Resampled:
        if not self.remat:
            return self.forward(x, time)
        graph, state = nnx.split(self)
        return jax.checkpoint(lambda state, x, time: nnx.merge(graph, state).forward(x, time))(state, x, time)

    def forward(self, x: Features, time: Array | None) -> Resampled:
        raise NotImplementedError


class ResidualBlock(Block):
    dropout = 0.0  # see `use_dropout`
    dropout_keys: Array | None = None

    def __init__(
        self,
        inputs: int,
        outputs: int,
        style: BlockStyle,
        rngs: nnx.Rngs,
        resample: Literal["down", "up"] | None = None,
    ) -> None:
        self.norm1 = style.norm(inputs)
        self.conv1 = Conv(inputs, outputs, rngs)
        self.time_emb_proj = Linear(style.time_width, outputs, rngs) if style.time_width else None
        self.norm2 = style.norm(outputs)
        self.conv2 = Conv(outputs, outputs, rngs, gain=0.1)
        self.conv_shortcut = Conv(inputs, outputs, rngs, size=1, gain=3**0.5) if inputs != outputs else None
        self.resample = resample

    def forward(self, x: Features, time: Array | None) -> Resampled:
        h = nnx.silu(self.norm1(x))
        if self.resample:
            resize = average_pool if self.resample == "down" else enlarge
            x, h = resize(x), resize(h)
        h = self.conv1(h)
        if self.time_emb_proj is not None and time is not None:
            h += self.time_emb_proj(nnx.silu(time))[:, None, None]
        h = nnx.silu(self.norm2(h))
        if self.dropout_keys is not None:
            kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.dropout, h.shape[1:]))(self.dropout_keys)
            h = h * kept / (1 - self.dropout)
        return self.conv2(h) + (x if self.conv_shortcut is None else self.conv_shortcut(x))


class Attention(Block):
    def __init__(self, width: int, style: BlockStyle, rngs: nnx.Rngs) -> None:
        self.group_norm = style.norm(width)
        self.to_q, self.to_k, self.to_v = (Linear(width, width, rngs) for _ in range(3))
        self.to_out = nnx.List([Linear(width, width, rngs, gain=0.1)])
        self.head_width = style.head_width or width

    def forward(self, x: Features, time: Array | None) -> Features:
        batch, height, width, channels = x.shape
        tokens = self.group_norm(x).reshape(batch, height * width, channels)
        heads = (batch, height * width, channels // self.head_width, self.head_width)
        query, key, value = (project(tokens).reshape(heads) for project in (self.to_q, self.to_k, self.to_v))
        return x + self.to_out[0](attend(query, key, value).reshape(x.shape))


class Downsample(Block):
    def __init__(self, width: int, rngs: nnx.Rngs, padding: tuple[int, int]) -> None:
        self.conv = Conv(width, width, rngs, stride=2, padding=padding, gain=3**0.5)

    def forward(self, x: Features, time: Array | None) -> Resampled:
        return self.conv(x)


class Upsample(Block):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.conv = Conv(width, width, rngs, gain=3**0.5)

    def forward(self, x: Features, time: Array | None) -> Resampled:
        return self.conv(enlarge(x))


class Middle(nnx.Module):
    def __init__(self, width: int, style: BlockStyle, rngs: nnx.Rngs, attends: bool = True) -> None:
        self.resnets = nnx.List([ResidualBlock(width, width, style, rngs) for _ in range(2)])
        self.attentions = nnx.List([Attention(width, style, rngs)] if attends else [])

    def __call__(self, x: Features, time: Array | None = None) -> Features:
        for block in (self.resnets[0], *self.attentions, self.resnets[1]):
            x = block(x, time)
        return x


def use_dropout(network: nnx.Module, rate: float, keys: Array) -> None:
    """Drop this share of the features in each residual block, where diffusers does. Call it inside a training step.

    `keys` has one key for each row, so a row's result depends neither on its batch nor on the mesh.
    """
    blocks = [each for _, each in nnx.iter_modules(network) if isinstance(each, ResidualBlock) and rate]
    # Counted down from the top: small numbers would repeat the bits of the noise that is drawn from the same keys.
    for number, block in enumerate(blocks, start=1):
        block.dropout = rate
        block.dropout_keys = nnx.data(jax.vmap(jax.random.fold_in, (0, None))(keys, np.uint32(2**32 - number)))
