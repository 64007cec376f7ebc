"""The training state, and the compiled programs that create, advance and inspect it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array
from msgspec.structs import replace

from polyp_jax.diffusion.latents import encode
from polyp_jax.models.config import AutoencoderConfig, NetworkConfig
from polyp_jax.models.denoiser import Statistic
from polyp_jax.models.layers import use_winograd
from polyp_jax.models.networks import Arrays, arrays_of, assemble, create_network, shapes_of
from polyp_jax.training.adversarial import CRITIC, random_critic
from polyp_jax.training.mesh import batch_sharding, replicated, state_sharding
from polyp_jax.training.objectives import Batch, Objective, with_pixels
from polyp_jax.training.optimizer import make_optimizer
from polyp_jax.training.settings import Settings

MOST_SAMPLES = 32
_QUICK = {"xla_backend_optimization_level": 0}
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # as in editing; only a CPU with AVX-512 has a use for it


class TrainState(NamedTuple):
    """There is no key or data position here: both follow from the seed and the step."""

    step: Array
    params: Arrays  # the network's, and its critic's
    ema: Arrays  # the network's
    statistics: Arrays
    optimizer: Any


def count_parameters(network: NetworkConfig) -> int:
    return sum(math.prod(each.shape) for each in shapes_of(network, nnx.Param).values())


class Samples(NamedTuple):
    sheet: list[Array]  # its rows; the last holds the samples
    batch: Batch
    errors: Array


@dataclass(frozen=True)
class Programs:
    """`frozen` is the autoencoder's arrays for a denoiser, and otherwise the perceptual network's, if any."""

    settings: Settings
    objective: Objective
    autoencoder: AutoencoderConfig | None
    mesh: Mesh

    @cached_property
    def abstract_state(self) -> TrainState:
        """Shapes, with their shardings."""
        network = self.settings.network
        state = jax.eval_shape(self._start, shapes_of(network, nnx.Param), shapes_of(network, Statistic))
        layout = state_sharding(state, self.mesh)
        return jax.tree.map(lambda leaf, on: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on), state, layout)

    @cached_property
    def shardings(self) -> TrainState:
        return jax.tree.map(lambda leaf: leaf.sharding, self.abstract_state)

    def random_params(self) -> Arrays:
        """Drawn already sharded, so no device ever holds the whole state."""

        def draw(key: Array) -> Arrays:
            return arrays_of(create_network(self.settings.network, nnx.Rngs(key)), nnx.Param)

        return self._jit(draw, out_shardings=self.shardings.ema)(jax.random.key(self.settings.seed))

    def start(self, params: Arrays, statistics: Arrays) -> TrainState:
        return self._jit(self._start, out_shardings=self.shardings)(params, statistics)

    @cached_property
    def step(self) -> Any:
        """(state, frozen, batch) -> (state, loss). The old state's memory is reused."""
        whole = replicated(self.mesh)
        return self._jit(
            self._step,
            in_shardings=(self.shardings, whole, batch_sharding(self.mesh)),
            out_shardings=(self.shardings, whole),
            donate_argnums=0,
        )

    @cached_property
    def validate(self) -> Callable[[TrainState, Arrays, Batch], Array]:
        """The mean loss of the EMA weights."""
        plain = replace(self.settings, dropout=0.0, adversarial=0.0)

        def run(state: TrainState, frozen: Arrays, batch: Batch) -> Array:
            def loss(rows: Batch) -> Array:
                return self._apply(self.objective.loss, state.ema | state.statistics, frozen, rows, plain).mean()

            return _accumulated(loss, batch, self.settings.accumulate)

        return self._jit(run, out_shardings=replicated(self.mesh))

    @cached_property
    def preview(self) -> Callable[[TrainState, Arrays, Batch], Samples]:
        """Samples of the EMA weights. Every process gets the first `MOST_SAMPLES`."""

        def run(state: TrainState, frozen: Arrays, batch: Batch) -> Samples:
            rows = self._apply(self.objective.preview, state.ema | state.statistics, frozen, batch, self.settings)
            errors = self.objective.error(rows[-1].astype(jnp.float32), with_pixels(batch))
            return jax.tree.map(lambda array: array[:MOST_SAMPLES], Samples(rows, batch, errors))

        return self._jit(run, out_shardings=replicated(self.mesh))

    @cached_property
    def encode(self) -> Callable[[Arrays, Batch], Array]:
        """The latents of a batch, for every process."""

        def run(frozen: Arrays, batch: Batch) -> Array:
            assert self.autoencoder is not None
            return encode(assemble(self.autoencoder, frozen), with_pixels(batch)["pixels"], self.settings.precision)

        return self._jit(run, out_shardings=replicated(self.mesh))

    def _jit(self, function: Callable[..., Any], **layout: Any) -> Any:
        options = _WIDE_VECTORS if self._on_cpu else None
        return jax.jit(function, compiler_options=_QUICK if self.settings.quick_compile else options, **layout)

    @property
    def _on_cpu(self) -> bool:
        return self.mesh.devices.flat[0].platform == "cpu"

    def _start(self, network: Arrays, statistics: Arrays) -> TrainState:
        params = network | (random_critic(jax.random.key(self.settings.seed)) if self.settings.adversarial else {})
        optimizer = make_optimizer(self.settings).init(self._learning(params))
        return TrainState(jnp.zeros((), jnp.int32), params, jax.tree.map(jnp.copy, network), statistics, optimizer)

    def _learning(self, params: Arrays) -> Arrays:
        """Frozen arrays get no gradient, no decay and no state in the optimiser."""
        return {name: a for name, a in params.items() if name.startswith(CRITIC) or not self.settings.freezes(name)}

    def _apply(
        self, function: Callable[..., Any], arrays: Arrays, frozen: Arrays, batch: Batch, settings: Settings
    ) -> Any:
        # Gathering the weights, and leaving the batch split, keeps every convolution whole on its device.
        arrays = jax.lax.with_sharding_constraint(arrays, replicated(self.mesh))
        network = assemble(settings.network, arrays)
        network.set_attributes(remat=settings.remat, raise_if_not_found=False)
        # It nearly halves a step, at the cost of compiling and memory, which these two settings ask to save.
        if self._on_cpu and not (settings.quick_compile or settings.remat):
            use_winograd(network)
        trained_with = assemble(self.autoencoder, frozen) if self.autoencoder else frozen | arrays
        return function(network, trained_with, with_pixels(batch), settings)

    def _step(self, state: TrainState, frozen: Arrays, batch: Batch) -> tuple[TrainState, Array]:
        learning = self._learning(state.params)

        def loss_of(params: Arrays, rows: Batch) -> Array:
            arrays = state.params | params | state.statistics
            return self._apply(self.objective.loss, arrays, frozen, rows, self.settings).mean()

        def gradient(rows: Batch) -> tuple[Array, Arrays]:
            loss, grads = jax.value_and_grad(loss_of)(learning, rows)
            return loss, jax.lax.with_sharding_constraint(grads, {name: self.shardings.params[name] for name in grads})

        loss, grads = _accumulated(gradient, batch, self.settings.accumulate)
        updates, optimizer = make_optimizer(self.settings).update(grads, state.optimizer, learning)
        params = state.params | optax.apply_updates(learning, updates)
        decay = jnp.minimum(self.settings.ema, (state.step + 1) / (state.step + 10))
        ema = {
            name: decay * mean + (1 - decay) * params[name] if name in learning else mean
            for name, mean in state.ema.items()
        }
        # A loss can be finite while its gradient is not; either way the weights are now useless.
        loss = jnp.where(jnp.isfinite(optax.tree.norm(updates)), loss, jnp.nan)
        return TrainState(state.step + 1, params, ema, state.statistics, optimizer), loss


def _accumulated(function: Callable[[Batch], Any], batch: Batch, parts: int) -> Any:
    """The mean of `function` over parts of the batch. A part takes every n-th row, so no row leaves its device."""
    if parts == 1:
        return function(batch)
    split = jax.tree.map(lambda array: array.reshape(-1, parts, *array.shape[1:]).swapaxes(0, 1), batch)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, jax.tree.map(lambda array: array[0], split)))

    def add(total: Any, rows: Batch) -> tuple[Any, None]:
        return jax.tree.map(lambda so_far, new: so_far + new / parts, total, function(rows)), None

    return jax.lax.scan(add, zeros, split)[0]
