"""The rate of the input pipeline by number of workers, beside PyTorch's DataLoader, and what a step waits for it.

    python tools/speed/bench_input.py DATA/polyps/train [--preset paper] [--stage background] [--batches 30]

Both make the same examples with the same code. `train` decodes every frame before its first step, and so does this.
"""

import argparse
import os
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
import psutil

from polyp_jax.data.store import FrameStore, temporary_cache
from polyp_jax.training.batches import Batches, Crops, stack
from polyp_jax.training.feed import feed
from polyp_jax.training.mesh import make_mesh
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.presets import PRESETS
from polyp_metrics.formats.datasets import find_frames

WARM_UP = 3  # batches, while the workers start


def megabytes() -> float:
    """Of this process and its workers, with shared pages counted once."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(process.memory_full_info().pss for process in family) / 2**20


def measure(name: str, stream: Iterable[object], count: int, size: int) -> float:
    before, times, grown = megabytes(), [], 0.0
    for done, batch in enumerate(stream):
        jax.block_until_ready(batch)
        times.append(time.perf_counter())
        grown = megabytes() - before if done == count // 2 else grown
    rate = (count - WARM_UP) * size / (times[-1] - times[WARM_UP - 1])
    print(f"{name:<28}{rate:6.0f} examples/s, {grown:5.0f} MiB more", flush=True)
    return rate


def waits(stream: Iterable[object], step_seconds: float) -> list[float]:
    """The time that the caller spends on each batch, when a device then works on it for this long."""
    spent, asked = [], time.perf_counter()
    for _ in stream:
        spent.append(time.perf_counter() - asked)
        time.sleep(step_seconds)
        asked = time.perf_counter()
    return spent[WARM_UP:]


class Rows:
    def __init__(self, batches: Batches, count: int) -> None:
        self.batches, self.count = batches, count

    def __len__(self) -> int:
        return self.count * self.batches.size

    def __getitem__(self, index: int) -> object:
        return self.batches.example(*divmod(index, self.batches.size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="paper")
    parser.add_argument("--stage", choices=OBJECTIVES, default="background")
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use one frame in N")
    options = parser.parse_args()
    settings, frames = PRESETS[options.preset][options.stage], find_frames(options.data)[:: options.every]
    count, size, most = options.batches, settings.batch_size, options.workers
    print(f"{len(frames)} frames, {count} batches of {size} at {settings.crop} px")
    with temporary_cache() as cache:
        store, start = FrameStore(frames, settings.resolution, cache), time.perf_counter()
        store.check(range(len(frames)))
        print(f"{'decoding, once':<28}{len(frames) / (time.perf_counter() - start):6.0f} frames/s")
        crops = Crops(store, tuple(range(len(frames))), OBJECTIVES[options.stage].draw, settings.framing)
        batches = Batches(crops, 0, size)
        if find_spec("torch"):  # first, since it forks, which is not safe once JAX has started
            from torch.utils.data import DataLoader

            loading = {"num_workers": most, "collate_fn": stack, "multiprocessing_context": "fork"}
            measure(f"DataLoader, {most} workers", DataLoader(Rows(batches, count), size, **loading), count, size)
        mesh = make_mesh("data", 0)
        for workers in sorted({0, most, *(2**power for power in range(most.bit_length()))}):
            name = f"polyp-jax, {workers} workers" if workers else "polyp-jax, threads"
            rate = measure(name, feed(batches, range(count), mesh, workers), count, size)
        spent = 1000 * np.array(waits(feed(batches, range(count), mesh, most), 1.25 * size / rate))
        print(
            f"At 80% of that rate, the training thread spends {spent.mean():.2f} ms a batch, at most {spent.max():.2f}"
        )


if __name__ == "__main__":
    main()
