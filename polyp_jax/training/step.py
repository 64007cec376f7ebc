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

from polyp_jax.models.config import AutoencoderConfig, NetworkConfig
from polyp_jax.models.denoiser import Statistic
from polyp_jax.models.layers import use_winograd
from polyp_jax.models.networks import Arrays, arrays_of, assemble, create_network, shapes_of
from polyp_jax.training.mesh import batch_sharding, replicated, state_sharding
from polyp_jax.training.objectives import Batch, Objective
from polyp_jax.training.settings import Settings

SHEET_COLUMNS = 8
_DECAY_SHARE = 0.4  # the rate stays flat until this share of the steps is left, so a run can be lengthened


class TrainState(NamedTuple):
    """There is no key or data position here: both follow from the seed and the step."""

    step: Array
    params: Arrays
    ema: Arrays
    statistics: Arrays
    optimizer: Any


def count_parameters(network: NetworkConfig) -> int:
    return sum(math.prod(each.shape) for each in shapes_of(network, nnx.Param).values())


def make_optimizer(settings: Settings) -> optax.GradientTransformation:
    def schedule(step: Any) -> Array:
        rise, fall = (step + 1) / settings.warmup, (settings.steps - step) / (_DECAY_SHARE * settings.steps)
        return settings.learning_rate * jnp.minimum(1.0, jnp.minimum(rise, fall))

    def matrices(params: Arrays) -> dict[str, Any]:
        # Muon leaves a convolution to Adam unless it is told how to see the kernel as a matrix.
        numbers = optax.contrib.MuonDimensionNumbers
        return {name: numbers((0, 1, 2), 3) if _is_hidden_kernel(array) else None for name, array in params.items()}

    if settings.optimizer == "sgd":
        update = optax.sgd(schedule)
    elif settings.optimizer == "adamw":
        update = optax.adamw(schedule, b2=0.99, weight_decay=settings.weight_decay)
    else:
        update = optax.contrib.muon(
            schedule, weight_decay=settings.weight_decay, consistent_rms=0.2, muon_weight_dimension_numbers=matrices
        )
    return optax.chain(optax.clip_by_global_norm(1.0), update)


def _is_hidden_kernel(array: Array) -> bool:
    return len(getattr(array, "shape", ())) == 4 and min(array.shape[2:]) >= 16


@dataclass(frozen=True)
class Programs:
    """`frozen` is the autoencoder's arrays when a denoiser is trained, and otherwise empty."""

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

        return self._jit(draw, out_shardings=self.shardings.params)(jax.random.key(self.settings.seed))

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

        def run(state: TrainState, frozen: Arrays, batch: Batch) -> Array:
            def loss(rows: Batch) -> Array:
                return self._apply(self.objective.loss, state.ema | state.statistics, frozen, rows).mean()

            return _accumulated(loss, batch, self.settings.accumulate)

        return self._jit(run, out_shardings=replicated(self.mesh))

    @cached_property
    def preview(self) -> Callable[[TrainState, Arrays, Batch], list[Array]]:
        """A sample sheet of the EMA weights. It takes no more rows at once than a training step does."""
        each = self.settings.batch_size // self.mesh.size
        most = min(each // self.settings.accumulate, math.ceil(SHEET_COLUMNS / self.mesh.size))
        stride = each // max(count for count in range(1, most + 1) if each % count == 0)

        def run(state: TrainState, frozen: Arrays, batch: Batch) -> list[Array]:
            few = {name: array.reshape(-1, stride, *array.shape[1:])[:, 0] for name, array in batch.items()}
            rows = self._apply(self.objective.preview, state.ema | state.statistics, frozen, few)
            return [row[:SHEET_COLUMNS] for row in rows]

        return self._jit(run, out_shardings=replicated(self.mesh))

    def _jit(self, function: Callable[..., Any], **layout: Any) -> Any:
        options = {"xla_backend_optimization_level": 0} if self.settings.quick_compile else None
        return jax.jit(function, compiler_options=options, **layout)

    def _start(self, params: Arrays, statistics: Arrays) -> TrainState:
        optimizer = make_optimizer(self.settings).init(params)
        return TrainState(jnp.zeros((), jnp.int32), params, jax.tree.map(jnp.copy, params), statistics, optimizer)

    def _apply(self, function: Callable[..., Any], arrays: Arrays, frozen: Arrays, batch: Batch) -> Any:
        # Gathering the weights, and leaving the batch split, keeps every convolution whole on its device.
        network = assemble(self.settings.network, jax.lax.with_sharding_constraint(arrays, replicated(self.mesh)))
        network.set_attributes(remat=self.settings.remat, raise_if_not_found=False)
        # It nearly halves a step, at the cost of compiling and memory, which these two settings ask to save.
        if self.mesh.devices.flat[0].platform == "cpu" and not (self.settings.quick_compile or self.settings.remat):
            use_winograd(network)
        autoencoder = assemble(self.autoencoder, frozen) if self.autoencoder else None
        return function(network, autoencoder, batch, self.settings)

    def _step(self, state: TrainState, frozen: Arrays, batch: Batch) -> tuple[TrainState, Array]:
        def loss_of(params: Arrays, rows: Batch) -> Array:
            return self._apply(self.objective.loss, params | state.statistics, frozen, rows).mean()

        def gradient(rows: Batch) -> tuple[Array, Arrays]:
            loss, grads = jax.value_and_grad(loss_of)(state.params, rows)
            return loss, jax.lax.with_sharding_constraint(grads, self.shardings.params)

        loss, grads = _accumulated(gradient, batch, self.settings.accumulate)
        updates, optimizer = make_optimizer(self.settings).update(grads, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        decay = jnp.minimum(self.settings.ema, (state.step + 1) / (state.step + 10))
        ema = jax.tree.map(lambda mean, new: decay * mean + (1 - decay) * new, state.ema, params)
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
