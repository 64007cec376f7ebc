"""The parts of prove_accelerator.py that need no PyTorch: the devices, fused attention against plain, and resuming."""

import argparse
import math
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from race import HEADER, Side, race

import polyp_jax
from polyp_jax.data.synthetic import write_synthetic
from polyp_jax.models.attention import attend, has_fused_attention
from polyp_jax.runtime.devices import describe_devices, unused_accelerator
from polyp_jax.training.loop import Progress
from polyp_jax.training.stopping import TrainingStopped
from polyp_jax.weights.folder import read_weights

_STEPS = 30  # `tiny` reports every 10


def devices(small: bool) -> None:
    if jax.default_backend() == "cpu" and not small:
        raise SystemExit(unused_accelerator() or "JAX sees no accelerator. --small tries this tool on a CPU")
    print(f"jax {jax.__version__} on {describe_devices()}; times are of one device\n{HEADER}")


def attention(small: bool) -> None:
    """Forward and backward in bfloat16, at the size of the largest attention in the `paper` inpainter."""
    tokens, heads = (128, 2) if small else (4096, 16)
    *inputs, weight = jnp.asarray(np.random.default_rng(0).standard_normal((4, 2, tokens, heads, 32)), jnp.bfloat16)

    def side(function: Callable[..., jax.Array]) -> Side:
        @jax.jit
        def both_ways(inputs: list[jax.Array], weight: jax.Array) -> jax.Array:
            mixed, pull_back = jax.vjp(function, *inputs)
            # A sample, so that fetching it takes no time. The barrier keeps XLA from computing only the sample.
            return jax.lax.optimization_barrier(jnp.stack([mixed, *pull_back(weight)]))[:, :, :: tokens // 16]

        return lambda: np.asarray(both_ways(inputs, weight)).astype(np.float32)

    ours = partial(attend, max_scores=2**12) if small else attend
    plain = partial(jax.nn.dot_product_attention, implementation="xla")
    race(f"attention, {'fused' if has_fused_attention() else 'in parts'}", [side(ours), side(plain)], 20, 0.05)


def resume(_: bool) -> None:
    """A run on all devices that is stopped by SIGTERM and started again must end with the same weights."""
    # A GPU otherwise adds in no fixed order, and no two runs would agree.
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"
    seen: list[int] = []

    def preempt(now: Progress) -> None:
        if now.loss is not None and not seen:
            seen.append(now.step)
            signal.raise_signal(signal.SIGTERM)

    with tempfile.TemporaryDirectory() as scratch:
        data, whole, resumed = (Path(scratch, name) for name in ("data", "whole", "resumed"))
        write_synthetic(data, 4)
        options = {"preset": "tiny", "steps": _STEPS, "batch_size": math.lcm(8, jax.device_count())}
        train = partial(polyp_jax.train, "autoencoder", data, notice=lambda _: None, **options)
        train(whole)
        with suppress(TrainingStopped):
            train(resumed, progress=preempt)
        stopped_at = read_weights(resumed, "autoencoder").steps
        train(resumed)
        if stopped_at >= _STEPS or len({read_weights(each, "autoencoder").digest for each in (whole, resumed)}) > 1:
            raise SystemExit(f"resume: a run stopped at step {stopped_at} of {_STEPS} is not like an unbroken one")
    print(f"{'resume':<26}   the same weights after a stop at step {stopped_at} of {_STEPS}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (devices, attention, resume)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=checks)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    checks[options.part](options.small)
