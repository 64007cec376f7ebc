"""Time `polyp-metrics robustness` on many segmenters, from prediction folders to the report.

    python tools/speed/bench_report.py DATA/polyps/test DATA/pranet-maps

No frame is edited: every variant links to the real frame, and every segmenter to the same soft maps. The masks of the
edits are a few pixels from the real one. The scores mean little, but each file is read and scored as in a real study.
With `--beside`, another checkout of the project is timed on the same files.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.formats.images import read_map, write_png
from polyp_metrics.storage.manifest import (
    Manifest,
    PolypMove,
    Sample,
    Settings,
    Source,
    image_path,
    mask_path,
    write_manifest,
)
from polyp_metrics.storage.variants import variants_from_names

VARIANTS = variants_from_names(("healthy", "control", "size-10", "size-20", "size-30", "position-10", "position-20"))
MASKS = {"real": "mask", "control": "mask", "edit": "moved", "alarm": "empty"}


def build_study(data: Path, maps: Path, root: Path) -> int:
    """Write `root/bench` and `root/maps`, and return the number of frames. A mask stands in for a missing map."""
    generator, bench, sources, samples = np.random.default_rng(0), root / "bench", [], []
    for frame in find_frames(data):
        (image, mask), stored = read_pair(frame), maps / frame.dataset / f"{frame.stem}.png"
        soft = read_map(stored) if stored.exists() else mask
        arrays = {"image": image, "mask": mask, "empty": mask & False, "real": soft, "edit": np.roll(soft, 8, axis=1)}
        arrays["moved"] = np.roll(mask, 3, axis=0)
        files = {kind: root / "store" / kind / f"{frame.id}.png" for kind in arrays}
        for kind, array in arrays.items():
            write_png(files[kind], array)
        sources.append(
            Source(frame.id, frame.dataset, frame.image.name, "", *mask.shape[::-1], 1, float(mask.mean()), False)
        )
        for variant in VARIANTS:
            amount = generator.uniform(-0.3, 0.3)
            scale, shift = (1 + amount, 0.0) if VARIANTS[variant].kind == "size" else (1.0, amount)
            move = PolypMove((0, 0, 1, 1), scale, (shift, 0), ((1, 0, 0), (0, 1, 0)), False)
            samples.append(Sample(frame.id, variant, 0, transform=(move,)))
            links = {
                image_path(bench, variant, frame.id): "image",
                mask_path(bench, variant, frame.id): MASKS[VARIANTS[variant].role],
                root / "maps" / variant / f"{frame.id}.png": "real" if variant == "real" else "edit",
            }
            for link, kind in links.items():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(files[kind])
    write_manifest(bench, Manifest(Settings(0, "none", 0), tuple(VARIANTS), tuple(sources), tuple(samples), True))
    return len(sources)


def measure(checkout: Path, arguments: list[Path | str], out: Path) -> str:
    command = [
        sys.executable,
        "-c",
        "from polyp_metrics.cli import main; main()",
        "robustness",
        *arguments,
        "--out",
        out,
    ]
    environment, start = os.environ | {"PYTHONPATH": str(checkout / "metrics")}, time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    usage, wall = os.wait4(process.pid, 0)[2], time.perf_counter() - start
    used = f"{wall:.1f} s wall, {usage.ru_utime + usage.ru_stime:.1f} s CPU, {usage.ru_maxrss / 1024:.0f} MB peak"
    return f"{used}; report.html is {(out / 'report.html').stat().st_size / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("maps", type=Path, help="a folder of soft maps for each data set")
    parser.add_argument("--segmenters", type=int, default=15)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        frames = build_study(options.data, options.maps, root)
        named = [f"model-{number}={root / 'maps'}" for number in range(options.segmenters)]
        print(f"{options.segmenters} segmenters, {frames} frames, {len(VARIANTS)} variants")
        for number, checkout in enumerate(filter(None, (Path(__file__).parents[2], options.beside))):
            print(f"{checkout}: {measure(checkout, [root / 'bench', *named], root / f'report-{number}')}", flush=True)


if __name__ == "__main__":
    main()
