"""What editing costs. Unix only.

python tools/speed/bench_edit.py DATA/polyps/test/Kvasir --frames 10
    The time and peak memory of whole `polyp-jax` commands, each from an empty compilation cache.

python tools/speed/bench_edit.py DATA/polyps/test/* --frames 8 --host --beside OTHER_CHECKOUT
    For one frame's default variants: the CPU time outside the compiled stages (host) and inside them (device), and
    the trips to a device that takes 8 rows at once. `clock` is how long the host alone takes on this machine's cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

HERE = Path(__file__).resolve().parent


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak resident gigabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "polyp_jax", *map(str, arguments)]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(scratch) / "cache")}
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def split_costs(sets: list[Path], frames: int, rows: int, beside: Path | None) -> None:
    checkouts = {"this": HERE.parents[1]} | ({"other": beside.resolve()} if beside else {})
    print(f"{'':34}{'host s':>8}{'clock s':>9}{'device s':>10}{'trips':>7}{'padded':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, checkout in checkouts.items():
            command = [sys.executable, HERE / "edit_replay.py", Path(scratch) / name, str(frames), str(rows), *sets]
            environment = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'metrics'}"}
            for data, cost in zip(sets, json.loads(subprocess.check_output(command, env=environment)), strict=True):
                line = "{host:8.2f}{clock:9.2f}{device:10.2f}{trips:7.2f}{padding:8.0%}".format(**cost)
                print(f"{data.name:28}{name:6}{line}", flush=True)
        if beside:
            ours, theirs = (sorted((Path(scratch) / name).glob("*/real/*/*/*.png")) for name in checkouts)
            pairs = ([cv2.imread(str(path)) for path in pair] for pair in zip(ours, theirs, strict=True))
            print(f"{len(ours)} pictures differ by at most {max(cv2.absdiff(*pair).max() for pair in pairs)} levels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="each must hold at least --frames frames")
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--host", action="store_true", help="split the cost between the host and the device")
    parser.add_argument("--rows", type=int, default=8, help="in a batch of the simulated device")
    parser.add_argument("--beside", type=Path, help="another checkout of this project, to measure too")
    options = parser.parse_args()
    if options.host:
        return split_costs(options.data, options.frames, options.rows, options.beside)
    print(f"--help, median of 9: {statistics.median(measure('--help')[0] for _ in range(9)):.2f} s")
    print("demo: {:.1f} s, {:.2f} GB".format(*measure("demo")))
    for data in options.data:
        seconds, peak = measure("build", data.resolve(), "--out", "bench", "--limit", options.frames)
        print(f"build {data.name}: {seconds / options.frames:.1f} s a frame, start-up included; {peak:.2f} GB")


if __name__ == "__main__":
    main()
