"""Batches on the devices before the step asks for them, and latents that are encoded only once."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax.sharding import Mesh

from polyp_jax.data.examples import Example
from polyp_jax.models.networks import Arrays
from polyp_jax.training.batches import Batches, shuffled
from polyp_jax.training.mesh import batch_sharding, local_rows
from polyp_jax.training.objectives import Batch
from polyp_jax.training.step import Programs

_ON_DEVICES = 2  # batches that wait there
_LATENT_BYTES = 8 * 2**30  # for each process


def feed(batches: Batches, steps: Iterable[int], mesh: Mesh, workers: int = 0) -> Generator[Batch]:
    """A thread of its own stacks the rows and sends them, so the caller only takes what is ready."""
    stream = batches.stream(steps, local_rows(mesh, batches.size), workers)

    def send_next() -> Batch | None:
        rows = next(stream, None)
        return jax.make_array_from_process_local_data(batch_sharding(mesh), rows) if rows else None

    with closing(stream), ThreadPoolExecutor(1) as sender:
        ready = deque(sender.submit(send_next) for _ in range(_ON_DEVICES))
        while batch := ready.popleft().result():
            ready.append(sender.submit(send_next))
            yield batch


@dataclass(frozen=True)
class _Latents:
    encoded: np.ndarray  # as much of the first epoch as the run reaches
    count: int

    def __call__(self, seed: int, position: int) -> Example:
        return {"latent": self.encoded[position if position < self.count else shuffled(seed, position, self.count)]}


def with_cached_latents(
    batches: Batches, frames: int, programs: Programs, frozen: Arrays, workers: int, should_stop: Callable[[], bool]
) -> Batches | None:
    """Encode the first crops of the run, and train on those over and over. None if it was asked to stop meanwhile.

    A stage with holes cannot do this, since a new hole changes the latent that it is given. The batches stay as they
    are if the latents would not fit in memory: so many frames need no reuse.
    """
    settings, autoencoder = programs.settings, programs.autoencoder
    assert autoencoder is not None
    shape = (settings.crop // autoencoder.factor,) * 2 + (autoencoder.latent_channels,)
    steps = math.ceil(settings.cached_crops * frames / batches.size)
    if 2 * steps * batches.size * math.prod(shape) > _LATENT_BYTES:
        return batches
    encoded = np.empty((min(steps, settings.steps), batches.size, *shape), np.float16)
    with closing(feed(batches, range(len(encoded)), programs.mesh, workers)) as crops:
        for step, batch in enumerate(crops):
            if should_stop():
                return None
            encoded[step] = programs.encode(frozen, batch)
    return replace(batches, content=_Latents(encoded.reshape(-1, *shape), steps * batches.size))
