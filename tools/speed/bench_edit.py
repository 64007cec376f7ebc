"""Time and peak memory of whole `polyp-jax` commands, each from an empty compilation cache. Unix only.

python tools/speed/bench_edit.py DATA/polyps/test/Kvasir --frames 10
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="each must hold at least --frames frames")
    parser.add_argument("--frames", type=int, default=10)
    options = parser.parse_args()
    print(f"--help, median of 9: {statistics.median(measure('--help')[0] for _ in range(9)):.2f} s")
    print("demo: {:.1f} s, {:.2f} GB".format(*measure("demo")))
    for data in options.data:
        seconds, peak = measure("build", data.resolve(), "--out", "bench", "--limit", options.frames)
        print(f"build {data.name}: {seconds / options.frames:.1f} s a frame, start-up included; {peak:.2f} GB")


if __name__ == "__main__":
    main()
