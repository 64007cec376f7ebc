"""Batches as a pure function of (seed, step), so a run resumes exactly and each host can read only its own rows.

Worker processes import this module, so it imports no JAX.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyp_jax.data.examples import Draw, Example, Framing
from polyp_jax.data.store import FrameStore
from polyp_jax.runtime.workers import in_processes

_BATCHES_AHEAD = 2
_THREADS = 2  # with more, they mostly wait for the interpreter's lock


@dataclass(frozen=True)
class Crops:
    """A new example of a frame each time."""

    store: FrameStore
    frames: tuple[int, ...]  # the store's frames to draw from
    draw: Draw
    framing: Framing

    def __call__(self, seed: int, position: int) -> Example:
        """Every frame comes once in each epoch."""
        frame = self.store.load(self.frames[shuffled(seed, position, len(self.frames))])
        return self.draw(frame, self.framing, np.random.default_rng([seed, 1, position]))


@dataclass(frozen=True)
class Batches:
    content: Callable[[int, int], Example]  # from the seed, and the number of examples that came before
    seed: int
    size: int

    def example(self, step: int, row: int) -> Example:
        return self.content(self.seed, step * self.size + row) | row_fields(self.seed, step, row, self.size)

    def stream(self, steps: Iterable[int], rows: Iterable[int], workers: int = 0) -> Generator[Example]:
        """These rows of each step's batch, made a few steps ahead by this many processes, or else by threads."""
        rows = tuple(rows)
        ahead = max(_BATCHES_AHEAD, 2 * workers // len(rows))
        with (
            in_processes(self.example, workers) if workers else nullcontext(self.example) as example,
            ThreadPoolExecutor(workers or _THREADS) as pool,
        ):
            pending: deque[Iterator[Example]] = deque()
            try:
                for step in steps:
                    pending.append(pool.map(example, [step] * len(rows), rows))
                    if len(pending) > ahead:
                        yield stack(pending.popleft())
                while pending:
                    yield stack(pending.popleft())
            finally:
                pool.shutdown(cancel_futures=True)


def row_fields(seed: int, step: int, row: int, size: int) -> Example:
    """The key of the row's noise, a level from 0 to 1 that is spread evenly over the batch, and the step."""
    rng = np.random.default_rng([seed, 2, step, row])
    return {
        "key": rng.integers(2**32, size=2, dtype=np.uint32),
        "level": np.asarray((row + rng.random()) / size, np.float32),
        "step": np.asarray(step, np.int32),
    }


def stack(examples: Iterable[Example]) -> Example:
    rows = list(examples)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def shuffled(seed: int, position: int, count: int) -> int:
    """Which of `count` things comes at this position, when they are shuffled again for each epoch."""
    epoch, place = divmod(position, count)
    return int(_order(seed, epoch, count)[place])


@lru_cache(maxsize=8)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
