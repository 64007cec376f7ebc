"""Batches as a pure function of (seed, step), so a run resumes exactly and each host can read only its own rows."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyp_jax.data.examples import Draw, Example
from polyp_jax.data.fill import fill_named
from polyp_jax.data.store import FrameStore, TrainingFrame
from polyp_jax.training.settings import Settings

_BATCHES_AHEAD = 2
THREADS = max(1, min(32, (os.cpu_count() or 1) - 1))


@dataclass(frozen=True)
class Batches:
    store: FrameStore
    frames: tuple[int, ...]  # the store's frames to draw from
    draw: Draw
    settings: Settings

    def example(self, step: int, row: int) -> Example:
        """Every frame comes once in each epoch."""
        epoch, position = divmod(step * self.settings.batch_size + row, len(self.frames))
        frame = self.store.load(self.frames[_order(self.settings.seed, epoch, len(self.frames))[position]])
        return draw_example(frame, self.draw, self.settings, step, row)

    def stream(self, steps: Iterable[int], rows: Iterable[int], threads: int = THREADS) -> Generator[Example]:
        """These rows of each step's batch, made by threads a few steps ahead of the caller."""
        rows = tuple(rows)
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Iterator[Example]] = deque()
            for step in steps:
                pending.append(pool.map(self.example, [step] * len(rows), rows))
                if len(pending) > _BATCHES_AHEAD:
                    yield stack(pending.popleft())
            yield from map(stack, pending)


def draw_example(frame: TrainingFrame, draw: Draw, settings: Settings, step: int, row: int) -> Example:
    rng = np.random.default_rng([settings.seed, 1, step, row])
    fill = fill_named(getattr(settings.network, "first_guess", None))
    return draw(frame, settings.crop, settings.resolution, rng, fill) | {
        "key": rng.integers(2**32, size=2, dtype=np.uint32),
        "level": np.asarray((row + rng.random()) / settings.batch_size, np.float32),
    }


def stack(examples: Iterable[Example]) -> Example:
    rows = list(examples)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


@lru_cache(maxsize=8)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
