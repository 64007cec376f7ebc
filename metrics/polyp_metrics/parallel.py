"""Work through files on several threads. Image decoders and NumPy release the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 4  # Past this, the threads mostly wait for the lock.


def allowed_cores() -> list[int]:
    """The cores that this process may use. A cluster's job often has only some of the machine's."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def map_in_threads(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """`work` of each item, in order. The first error in that order is raised, and cancels what has not started."""
    with ThreadPoolExecutor(min(_MOST_THREADS, len(allowed_cores()))) as pool:
        return list(pool.map(work, items))
