"""What `build` costs the host, with the networks' answers played back. `bench_edit.py` runs it in each checkout.

The first build is real, and records each row's answer. The second gets those answers at once, in batches of an
accelerator's size. So it makes the same edits, and all of its CPU time is the host's.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from polyp_jax import Editor, build
from polyp_jax.editing import device


class Tape:
    """Stands in for `run_stage`. It knows each row by its random key, which is the last argument."""

    def __init__(self, compiled: Callable[..., Any]) -> None:
        self.compiled = compiled
        self.answers: dict[bytes, np.ndarray] = {}
        self.calls: list[list[bytes]] = []

    def __call__(self, *arguments: Any) -> np.ndarray:
        names = [key.tobytes() for key in np.asarray(arguments[-1])]
        self.calls.append(names)
        if any(name not in self.answers for name in names):
            self.answers.update(zip(names, np.asarray(self.compiled(*arguments)), strict=True))
        return np.stack([self.answers[name] for name in names])


def timed_build(data: Path, out: Path, frames: int, editor: Editor) -> tuple[float, float]:
    """CPU seconds, and seconds on the clock."""
    started = np.array([time.process_time(), time.perf_counter()])
    build(data, out, limit=frames, model=editor)
    return tuple(np.array([time.process_time(), time.perf_counter()]) - started)


def replay(data: Path, out: Path, frames: int, rows: int, tape: Tape) -> dict[str, float]:
    """Each figure but the padding is for one frame."""
    whole, _ = timed_build(data, out / "real", frames, Editor(rows_per_device=1))
    tape.calls.clear()
    host, clock = timed_build(data, out / "replayed", frames, Editor(rows_per_device=rows))
    sent, used = (sum(len(kind(call)) for call in tape.calls) for kind in (list, set))
    totals = {"host": host, "clock": clock, "device": whole - host, "trips": len(tape.calls)}
    return {name: total / frames for name, total in totals.items()} | {"padding": 1 - used / max(1, sent)}


def main() -> None:
    out, frames, rows, *sets = sys.argv[1:]
    device.run_stage = tape = Tape(device.run_stage)
    build(sets[0], Path(out) / "compiling", limit=1, variants="healthy", model=Editor(rows_per_device=1))
    print(
        json.dumps(
            [replay(Path(data), Path(out) / str(i), int(frames), int(rows), tape) for i, data in enumerate(sets)]
        )
    )


if __name__ == "__main__":
    main()
