"""The warp editor's time, and its one large step in OpenCV beside the same step compiled by JAX.

    python tools/speed/bench_warp.py DATA/other-scope/BKAI --frames 20

The step is the Lanczos resampling of a frame, 8 by 8 taps. The edits are timed inside `build`.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from polyp_jax import build
from polyp_jax.data.pixels import to_pixels
from polyp_metrics.formats.datasets import find_frames, read_pair

MOVED = ("control", "size-10", "size-20", "size-30", "position-10", "position-20")


@jax.jit
def lanczos(pixels: jax.Array, across: jax.Array, down: jax.Array) -> jax.Array:
    def taps(at: jax.Array, length: int) -> list[tuple[jax.Array, jax.Array]]:
        places = jnp.floor(at) + jnp.arange(-3, 5)[:, None, None]
        weights = jnp.sinc(places - at) * jnp.sinc((places - at) / 4)
        return list(zip(places.astype(int).clip(0, length - 1), (weights / weights.sum(0))[..., None], strict=True))

    rows, columns = taps(down, pixels.shape[0]), taps(across, pixels.shape[1])
    return sum(a * sum(b * pixels[row, column] for column, b in columns) for row, a in rows)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=20)
    options = parser.parse_args()

    def build_seconds(variants: tuple[str, ...]) -> float:
        with tempfile.TemporaryDirectory() as out:
            return seconds(lambda: build(options.data, out, variants=variants, limit=options.frames, editor="warp"))

    build_seconds(("real",))  # the first call also imports
    edits = (build_seconds(MOVED) - build_seconds(("real",))) / options.frames / len(MOVED)
    print(f"a warp, checked and saved: {edits:.3f} s")

    image, mask = read_pair(find_frames(options.data)[0])
    pixels = to_pixels(image)
    down, across = np.indices(mask.shape, np.float32) * np.float32(0.875)
    sides = {
        "OpenCV": lambda: cv2.remap(pixels, across, down, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE),
        f"JAX on the {jax.default_backend()}": lambda: np.asarray(lanczos(pixels, across, down)),
    }
    print(f"resampling {mask.shape}; the two differ by {np.abs(np.subtract(*(f() for f in sides.values()))).max():.0e}")
    for name, side in sides.items():
        print(f"{name}: {statistics.median(seconds(side) for _ in range(9)):.3f} s")


if __name__ == "__main__":
    main()
