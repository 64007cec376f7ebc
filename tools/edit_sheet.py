"""Draw a sheet of a benchmark's edits, to be looked at: one row a source, one column a variant.

python tools/edit_sheet.py out/benchmark sheet.png --rows 6
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from polyp_jax.data.pixels import Image, resize
from polyp_jax.data.sheets import sheet
from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.storage.manifest import image_path, mask_path, read_manifest


def cell(bench: Path, variant: str, source: str, width: int, prefix: str = "") -> Image:
    height = width * 7 // 8
    picture = np.zeros((height, width, 3), np.uint8)
    if image_path(bench, variant, source).exists():
        picture = resize(read_frame(image_path(bench, variant, source)), width, height)
        if variant == "real":
            mask = resize(read_mask(mask_path(bench, variant, source)).astype(np.float32), width, height) > 0.5
            outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(picture, outlines, -1, (0, 255, 0))
    else:
        variant += ": rejected"
    cv2.putText(picture, prefix + variant, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=6)
    parser.add_argument("--variants", default="real,healthy,control,size-30,position-20")
    parser.add_argument("--width", type=int, default=320, help="of one picture")
    parser.add_argument("--seed", type=int, default=0, help="picks the sources")
    options = parser.parse_args()
    sources = [source.id for source in read_manifest(options.bench).sources if source.polyps]
    picked = np.random.default_rng(options.seed).permutation(sources)[: options.rows]
    variants = options.variants.split(",")
    rows = [[cell(options.bench, name, each, options.width) for name in variants] for each in picked]
    write_png(options.out, sheet(rows))


if __name__ == "__main__":
    main()
