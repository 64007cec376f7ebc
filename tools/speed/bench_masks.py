"""Time the reading of true masks, beside OpenCV's plain `imread(path, IMREAD_GRAYSCALE) > 128`.

    python tools/speed/bench_masks.py DATA/polyps/test/*/masks DATA/other-scope/BKAI/masks

The last column counts the masks on which the two differ. Plain reading loses red polyps, which are dark in grey.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.pairing import images_by_stem


def milliseconds(read: Callable[[Path], np.ndarray], paths: list[Path], repeats: int = 3) -> float:
    """CPU time for each mask, in the quickest run."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        for path in paths:
            read(path)
        times.append(time.process_time() - start)
    return 1000 * min(times) / len(paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    reader = MaskReader()
    readers = (lambda path: reader.read(path).polyp, lambda path: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 128)
    print(f"{'folder':20}{'masks':>6}{'ours, ms':>10}{'OpenCV, ms':>12}{'differ':>8}")
    for folder in parser.parse_args().folders:
        paths = list(images_by_stem(folder).values())
        ours, plain = (milliseconds(read, paths) for read in readers)
        differ = sum(not np.array_equal(*(read(path) for read in readers)) for path in paths)
        print(f"{folder.parent.name:20}{len(paths):6}{ours:10.2f}{plain:12.2f}{differ:8}")


if __name__ == "__main__":
    main()
