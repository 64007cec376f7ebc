"""Time and peak memory of `polyp-jax build --suite full`, from an empty compilation cache. Unix only.

python tools/speed/bench_suite.py DATA/polyps/test/Kvasir --frames 8
"""

import argparse
from pathlib import Path

from bench_edit import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="must hold at least --frames frames")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--run", action="store_true", help="also predict with the bundled U-Net, and write the report")
    options = parser.parse_args()
    command = "run" if options.run else "build"
    seconds, peak = measure(
        command, options.data.resolve(), "--out", "out", "--suite", "full", "--limit", options.frames
    )
    print(f"{command} {options.data.name}: {seconds / options.frames:.1f} s a frame, start-up included; {peak:.2f} GB")


if __name__ == "__main__":
    main()
