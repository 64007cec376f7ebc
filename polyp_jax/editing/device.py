"""The compiled stages. Each has one input shape, whatever the frame, mask, amount or seed, and so compiles once."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from polyp_jax.data.pixels import Pixels
from polyp_jax.diffusion.stages import STEPS, blend, inpaint, retouch
from polyp_jax.models.config import AutoencoderConfig, DenoiserConfig
from polyp_jax.models.layers import use_winograd
from polyp_jax.models.networks import Arrays, assemble
from polyp_jax.weights.folder import DENOISERS, Weights


# XLA keeps to 256-bit vectors unless told; a CPU without AVX-512, a GPU or a TPU has no use for the option.
@partial(jax.jit, static_argnums=(0, 1, 2), compiler_options={"xla_cpu_prefer_vector_width": 512})
def run_stage(
    configs: tuple[AutoencoderConfig, DenoiserConfig],
    steps: int,
    dtype: str,
    arrays: tuple[Arrays, Arrays],
    inputs: tuple[Array, ...],
    keys: Array,
) -> Array:
    autoencoder, denoiser = map(assemble, configs, arrays)
    use_winograd(denoiser)
    stage: Any = blend if configs[1].condition == "none" else inpaint if len(inputs) == 2 else retouch
    return stage(autoencoder, denoiser, *inputs, jax.random.wrap_key_data(keys, impl="threefry2x32"), steps, dtype)


@partial(jax.jit, static_argnums=0)
def _reconstruct(config: AutoencoderConfig, arrays: Arrays, pixels: Array) -> Array:
    autoencoder = assemble(config, arrays)
    return autoencoder.decode(autoencoder.encode(pixels[None]))[0]


class DeviceStages:
    """The networks on this process's devices. Work is cut, or padded, into batches of one size."""

    def __init__(self, weights: dict[str, Weights], rows_per_device: int | None, dtype: str) -> None:
        mesh = Mesh(np.array(jax.local_devices()), ("rows",))
        # A CPU is as busy with one window as with eight, and padding would waste it.
        self.batch_size = mesh.size * (rows_per_device or (1 if jax.default_backend() == "cpu" else 8))
        self.configs = {stage: each.config for stage, each in weights.items()}
        self._dtype = dtype
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        whole = NamedSharding(mesh, PartitionSpec())
        self._arrays = {stage: jax.device_put(dict(each.arrays), whole) for stage, each in weights.items()}

    def run(self, stage: str, inputs: Sequence[tuple[np.ndarray, ...]], seeds: Sequence[int]) -> list[Pixels]:
        """Each row's decoded window. A row's noise comes from its own seed, never from its place in the batch."""
        keys = [np.random.SeedSequence([seed, DENOISERS.index(stage)]).generate_state(2) for seed in seeds]
        rows = [(*row, key) for row, key in zip(inputs, keys, strict=True)]
        configs, arrays = ((each["autoencoder"], each[stage]) for each in (self.configs, self._arrays))
        steps, decoded = self.configs[stage].sampling_steps or STEPS[stage], []
        for first in range(0, len(rows), self.batch_size):
            batch = [rows[min(first + offset, len(rows) - 1)] for offset in range(self.batch_size)]
            *columns, batch_keys = jax.device_put([np.stack(each) for each in zip(*batch, strict=True)], self._by_row)
            decoded.append(run_stage(configs, steps, self._dtype, arrays, tuple(columns), batch_keys))
        return [row for batch in decoded for row in np.asarray(batch)][: len(rows)]

    def reconstruct(self, pixels: Pixels) -> Pixels:
        return np.asarray(_reconstruct(self.configs["autoencoder"], self._arrays["autoencoder"], pixels))
