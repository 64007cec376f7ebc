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
from polyp_jax.editing.turns import Batched
from polyp_jax.models.config import AutoencoderConfig, DenoiserConfig
from polyp_jax.models.denoiser import Denoiser
from polyp_jax.models.layers import use_winograd
from polyp_jax.models.networks import Arrays, Autoencoder, assemble
from polyp_jax.weights.folder import DENOISERS, Weights

Row = tuple[np.ndarray, ...]  # one window's inputs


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
    """The stage that this denoiser and this many inputs stand for."""
    autoencoder, denoiser = map(assemble, configs, arrays)
    use_winograd(denoiser)
    stages: Any = {2: _blend_change, 3: blend} if configs[1].condition == "none" else {2: inpaint, 3: retouch}
    keys = jax.random.wrap_key_data(keys, impl="threefry2x32")
    return stages[len(inputs)](autoencoder, denoiser, *inputs, keys, steps, dtype)


def _blend_change(
    autoencoder: Autoencoder, denoiser: Denoiser, pasted: Array, polyp: Array, keys: Array, steps: int, dtype: str
) -> Array:
    """Only what the denoiser changed, so that the autoencoder's blur and its rounding cancel."""
    blended = blend(autoencoder, denoiser, pasted, pasted, polyp, keys, steps, dtype)
    return blended - autoencoder.decode(autoencoder.encode(pasted.astype(dtype)))


@partial(jax.jit, static_argnums=0)
def _reconstruct(config: AutoencoderConfig, arrays: Arrays, pixels: Array) -> Array:
    autoencoder = assemble(config, arrays)
    return autoencoder.decode(autoencoder.encode(pixels))


class DeviceStages:
    """The networks on this process's devices. Rows are gathered, or padded, into batches of one size."""

    def __init__(self, weights: dict[str, Weights], rows_per_device: int | None, dtype: str) -> None:
        mesh = Mesh(np.array(jax.local_devices()), ("rows",))
        # A CPU is as busy with one window as with eight, and padding would waste it.
        self.batch_size = mesh.size * (rows_per_device or (1 if jax.default_backend() == "cpu" else 8))
        self.configs = {stage: each.config for stage, each in weights.items()}
        by_row, whole = NamedSharding(mesh, PartitionSpec("rows")), NamedSharding(mesh, PartitionSpec())
        self._dtype, self._by_row = dtype, by_row
        self._arrays = {stage: jax.device_put(dict(each.arrays), whole) for stage, each in weights.items()}
        self._stages = {stage: Batched(partial(self._trip, stage), self.batch_size) for stage in weights}

    def run(self, stage: str, inputs: Row, seed: int) -> Pixels:
        """One window's answer. Its noise comes from its own seed, never from its place in a batch."""
        return self._stages[stage]((*inputs, np.random.SeedSequence([seed, DENOISERS.index(stage)]).generate_state(2)))

    def reconstruct(self, pixels: Pixels) -> Pixels:
        return self._stages["autoencoder"]((pixels,))

    def _trip(self, stage: str, rows: Sequence[Row]) -> list[Pixels]:
        """To the device and back."""
        padded = [*rows, *[rows[-1]] * (self.batch_size - len(rows))]
        *inputs, last = jax.device_put([np.stack(column) for column in zip(*padded, strict=True)], self._by_row)
        configs, arrays = ((each["autoencoder"], each[stage]) for each in (self.configs, self._arrays))
        if stage == "autoencoder":
            answers = _reconstruct(configs[0], arrays[0], last)
        else:
            steps = configs[1].sampling_steps or STEPS[stage]
            answers = run_stage(configs, steps, self._dtype, arrays, tuple(inputs), last)
        return list(np.asarray(answers)[: len(rows)])
