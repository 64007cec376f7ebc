"""The optimiser and its learning rate."""

from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array

from polyp_jax.models.networks import Arrays
from polyp_jax.training.settings import Settings

_DECAY_SHARE = 0.4  # the rate stays flat until this share of the steps is left, so a run can be lengthened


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
