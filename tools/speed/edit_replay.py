"""What `build` costs the host, with the networks' answers played back. `bench_edit.py` runs it in each checkout.

The first build is real, and records each row's answer. Later ones get those answers at once, in batches of an
accelerator's size. So they make the same edits, and all of their CPU time is the host's.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from polyp_jax import Editor, build
from polyp_jax.editing import device

_REPEATS = 2  # the least time is given


class Tape:
    """Stands in for `run_stage`. It knows each row by its random key, which is the last argument."""

    def __init__(self, compiled: Callable[..., Any]) -> None:
        self.compiled = compiled
        self.answers: dict[bytes, np.ndarray] = {}
        self.computed: list[tuple[Any, ...]] = []  # the arguments of each call that was not played back
        self.calls: list[list[bytes]] = []

    def __call__(self, *arguments: Any) -> np.ndarray:
        names = [key.tobytes() for key in np.asarray(arguments[-1])]
        self.calls.append(names)
        if any(name not in self.answers for name in names):
            self.computed.append(arguments)
            self.answers.update(zip(names, np.asarray(self.compiled(*arguments)), strict=True))
        return np.stack([self.answers[name] for name in names])


def timed_build(data: Path, out: Path, frames: int, editor: Editor) -> tuple[float, float]:
    """CPU seconds, and seconds on the clock."""
    started = np.array([time.process_time(), time.perf_counter()])
    build(data, out, limit=frames, model=editor)
    return tuple(np.array([time.process_time(), time.perf_counter()]) - started)


def replay(data: Path, out: Path, frames: int, rows: int, tape: Tape) -> dict[str, float]:
    """Each figure but the padding is for one frame."""
    tape.computed.clear()
    build(data, out / "real", limit=frames, model=Editor(rows_per_device=1))
    started = time.process_time()
    for arguments in tape.computed:
        tape.compiled(*arguments).block_until_ready()
    on_device, times = time.process_time() - started, []
    for repeat in range(_REPEATS):
        tape.calls.clear()
        times.append(timed_build(data, out / f"replay-{repeat}", frames, Editor(rows_per_device=rows)))
    host, clock = np.min(times, axis=0)
    sent, used = (sum(len(kind(call)) for call in tape.calls) for kind in (list, set))
    totals = {"host": host, "clock": clock, "device": on_device, "trips": len(tape.calls)}
    return {name: total / frames for name, total in totals.items()} | {"padding": 1 - used / max(1, sent)}


def main() -> None:
    with suppress(ImportError):  # an earlier checkout has none
        from polyp_jax.runtime.memory import reuse_freed_memory

        reuse_freed_memory()  # as the command does
    out, frames, rows, *sets = sys.argv[1:]
    device.run_stage = tape = Tape(device.run_stage)
    print(
        json.dumps(
            [replay(Path(data), Path(out) / str(i), int(frames), int(rows), tape) for i, data in enumerate(sets)]
        )
    )


if __name__ == "__main__":
    main()
