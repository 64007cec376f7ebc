"""Processor time and peak memory of each command on frames, at one size of input and at ten times that. Needs Linux.

    python tools/speed/bench_scale.py --frames 20

The frames are synthetic and the networks are tiny, so that the figures show the commands' own overheads.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from polyp_jax.data.synthetic import write_synthetic
from polyp_metrics.stats.tables import Table

MODEL = Path(__file__).resolve().parents[2] / "tests/stored/1/model"
COMMANDS = {
    "build": "polyp-jax build data --out bench --variants healthy,size-20 --no-checks --model MODEL",
    "augment": "polyp-jax augment data --out set --variants size-20 --no-checks --model MODEL",
    "predict": "polyp-jax predict bench --out maps --segmenter MODEL",
    "train, 20 steps": "polyp-jax train segmenter data --out model --preset tiny --steps 20",
    "robustness": "polyp-metrics robustness bench tiny=maps --out report",
    "segment": "polyp-metrics segment data maps/real --intervals",
    "quality": "polyp-metrics quality bench/real bench/size-20 --features none",
}


def measure(command: str, folder: Path) -> tuple[float, int]:
    program, *words = (str(MODEL) if word == "MODEL" else word for word in command.split())
    with open(log := folder / "log", "w") as file:
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *words], cwd=folder, stdout=file, stderr=file
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(log.read_text())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=20)
    frames, rows = parser.parse_args().frames, {name: [name] for name in COMMANDS}
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # or the first size alone would pay for compiling
    for count in (frames, 10 * frames):
        with tempfile.TemporaryDirectory() as scratch:
            write_synthetic(Path(scratch) / "data", count, 288, 384)
            for name, command in COMMANDS.items():
                rows[name].append("{:.1f} s, {} MB".format(*measure(command, Path(scratch))))
    print(Table(["Command", f"{frames} frames", f"{10 * frames} frames"], list(rows.values())).to_markdown())


if __name__ == "__main__":
    main()
