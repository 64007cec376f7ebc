"""Timing two sides of one piece of work in turns, and checking that they give the same result."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

Side = Callable[[], np.ndarray]  # returns only when the device has finished

HEADER = f"{'':<26}{'ours, s':>9}{'peer, s':>9}{'ratio':>8}{'differ':>9}{'cores':>12}{'first call, s':>16}"


def race(name: str, sides: Sequence[Side], rounds: int, tolerance: float) -> list[float]:
    """Prints a row, and returns each side's median seconds. Ours is the first side, and it may have no peer."""
    with ThreadPoolExecutor(1) as pool:  # compiling takes minutes, so the two sides do it at once
        ours = pool.submit(_timed, sides[0])
        first = [*map(_timed, sides[1:])]
        first.insert(0, ours.result())
    for side in sides:
        side()  # a second call can compile too
    runs = list(zip(*([_timed(side)[:2] for side in sides] for _ in range(rounds)), strict=True))
    seconds = [statistics.median(wall for wall, _ in each) for each in runs]
    cores = "/".join(f"{statistics.median(cpu / wall for wall, cpu in each):.1f}" for each in runs)
    differ = np.abs(first[0][2] - first[-1][2]).max() / np.abs(first[-1][2]).max()
    compared = f"{seconds[1]:>9.4f}{seconds[1] / seconds[0]:>7.2f}x{differ:>9.0e}" if sides[1:] else f"{'none':>9}"
    waits = "/".join(f"{wall:.0f}" for wall, _, _ in first)
    print(f"{name:<26}{seconds[0]:>9.4f}{compared:<26}{cores:>12}{waits:>16}", flush=True)
    if not differ <= tolerance:
        raise SystemExit(f"{name}: the results are not finite, or differ by more than {tolerance}")
    return seconds


def _timed(side: Side) -> tuple[float, float, np.ndarray]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = side()
    return time.perf_counter() - wall, time.process_time() - cpu, result
