"""Time commands from start to exit, for the tracking and detection benchmarks. Needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    megabytes: float
    scores: dict[str, Any]


def run_ours(arguments: Sequence[str | Path], repeats: int) -> Run:
    return _median_run([Path(sys.executable).with_name("polyp-metrics"), *arguments, "--json"], repeats)


def run_table(arguments: Sequence[str | Path], repeats: int) -> Run:
    return _median_run([Path(sys.executable).with_name("polyp-metrics"), "table", *arguments, "--out"], repeats)


def run_peer(script: str, arguments: Sequence[str | Path], repeats: int) -> Run:
    """`script` scores its arguments and writes them with `write_scores` to the file given last."""
    return _median_run([sys.executable, script, *arguments], repeats)


def write_scores(path: str, scores: dict[str, float]) -> None:
    Path(path).write_text(json.dumps({"summary": scores}))


def report(name: str, run: Run, ours: Run | None = None) -> None:
    line = f"  {name:<16}{run.wall:7.2f} s wall {run.cpu:7.2f} s CPU {run.megabytes:6.0f} MB"
    if ours is not None:
        gap = max(abs(score - ours.scores[key]) for key, score in run.scores.items())
        line += f"   {run.wall / ours.wall:5.1f}x wall {run.cpu / ours.cpu:5.1f}x CPU   scores differ by {gap:.0e}"
    print(line, flush=True)


def _median_run(command: Sequence[str | Path], repeats: int) -> Run:
    return sorted((_run(command) for _ in range(repeats)), key=lambda run: run.wall)[repeats // 2]


def _run(command: Sequence[str | Path]) -> Run:
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        result, start = Path(folder, "result.json"), time.perf_counter()
        process = subprocess.Popen([*command, result], stdout=log, stderr=log, env=os.environ | _ONE_THREAD)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            sys.exit(Path(log.name).read_text())
        scores = json.loads((result / "table.json" if result.is_dir() else result).read_text())["summary"]
    return Run(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, scores)
