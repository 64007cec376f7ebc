"""Speed and memory of the input pipeline on a data set ten times the size of DATA, beside PyTorch's DataLoader.

    python tools/speed/bench_input.py DATA/polyps/train [--preset compact] [--stage background] [--batches 200]

Both make the same examples with the same code, so the comparison is of threads against worker processes.
"""

import argparse
import os
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import psutil

from polyp_jax.data.store import CACHE_BYTES, FrameStore
from polyp_jax.training.batches import Batches, stack
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.settings import PRESETS
from polyp_metrics.formats.datasets import find_frames


def megabytes() -> float:
    """Of this process and its workers, with shared pages counted once."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(process.memory_full_info().pss for process in family) / 2**20


def measure(name: str, stream: Iterable[object], count: int, batch_size: int) -> None:
    before, grown, start = megabytes(), [], time.perf_counter()
    for done, _ in enumerate(stream, 1):
        if done % max(1, count // 4) == 0:
            grown.append(f"{megabytes() - before:.0f}")
    rate = count * batch_size / (time.perf_counter() - start)
    print(f"{name:<12}{rate:6.0f} examples/s; MiB gained by each quarter: {', '.join(grown)}", flush=True)


class Rows:
    def __init__(self, batches: Batches, count: int) -> None:
        self.batches, self.count = batches, count

    def __len__(self) -> int:
        return self.count * self.batches.settings.batch_size

    def __getitem__(self, index: int) -> object:
        return self.batches.example(*divmod(index, self.batches.settings.batch_size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="compact")
    parser.add_argument("--stage", choices=OBJECTIVES, default="background")
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    settings, frames = PRESETS[options.preset][options.stage], find_frames(options.data) * 10
    count, size = options.batches, settings.batch_size
    print(f"{len(frames)} frames, {count} batches of {size} at {settings.crop} px, a cache of {CACHE_BYTES >> 20} MiB")

    def batches() -> Batches:
        """The cache goes by position, so each copy of a frame is decoded and held as a frame of its own."""
        store = FrameStore(frames, settings.resolution)
        return Batches(store, tuple(range(len(frames))), OBJECTIVES[options.stage].draw, settings)

    if find_spec("torch"):
        from torch.utils.data import DataLoader

        loader = DataLoader(
            Rows(batches(), count), size, num_workers=options.workers, collate_fn=stack, multiprocessing_context="fork"
        )
        measure("DataLoader", loader, count, size)
    measure("polyp-jax", batches().stream(range(count), range(size), options.workers), count, size)


if __name__ == "__main__":
    main()
