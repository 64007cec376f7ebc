"""The warp editor's time, and its one large step in OpenCV beside the same step compiled by JAX.

    python tools/bench_warp.py DATA/other-scope/BKAI --frames 20

The step is the Lanczos resampling of a frame, 8 by 8 taps. The edits are those of a benchmark, with their checks.
"""

import statistics
import time
from collections.abc import Callable

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from frame_choice import chosen_frames, parser_with_frames

from polyp_jax import Editor
from polyp_jax.benchmark.samples import Order, make_samples
from polyp_jax.data.pixels import to_pixels
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.datasets import read_pair
from polyp_metrics.storage.manifest import Settings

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
    frames, editor, times = chosen_frames(parser_with_frames(__doc__).parse_args()), Editor(method="warp"), []
    for frame in frames:
        image, mask = read_pair(frame)
        started = time.perf_counter()
        list(make_samples(editor, [Order(frame.id, frame.stem, Scene(image, mask), MOVED, Settings(0, "", 0))]))
        times.append((time.perf_counter() - started) / len(MOVED))
    print(f"a warp: mean {statistics.mean(times):.3f} s, median {statistics.median(times):.3f} s")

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
