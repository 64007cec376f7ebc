"""What the perceptual and adversarial losses do to a small autoencoder, on frames that it was not trained on.

    python tools/quality/bench_autoencoder.py DATA/polyps/train --work runs/losses

One autoencoder learns with L1 alone, and then trains on for equally many steps with each set of losses. `detail` is the
strength of fine texture as a share of the real frame's, so blur is below 1. A sheet of crops goes to the work folder.
"""

import argparse
from pathlib import Path

import cv2
import jax
import numpy as np

from polyp_jax import train
from polyp_jax.data.pixels import to_image, to_pixels
from polyp_jax.data.sheets import sheet
from polyp_jax.data.store import FrameStore, is_held_out, temporary_cache
from polyp_jax.models.networks import assemble
from polyp_jax.training.perceptual import perceptual_distance, read_features
from polyp_jax.training.presets import PRESETS
from polyp_jax.weights.folder import read_weights
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.formats.images import write_png

PAPER = PRESETS["paper"]["autoencoder"]
COMMON = "save_every = 100_000\n[autoencoder.network]\nlatent_channels = 3\n"  # as few as the paper's has
LOSSES = {
    "L1": "",
    "perceptual": f"perceptual = {PAPER.perceptual}\n",
    "both": f"perceptual = {PAPER.perceptual}\nadversarial = {PAPER.adversarial}\nadversarial_from = 50\n",
}


def held_out_crops(data: Path) -> np.ndarray:
    frames = [frame for frame in find_frames(data) if is_held_out(frame)]
    with temporary_cache() as cache:
        images = [FrameStore(frames, 384, cache).load(index).image for index in range(len(frames))]
    return np.stack([to_pixels(each[len(each) // 2 - 64 :, each.shape[1] // 2 - 64 :][:128, :128]) for each in images])


def detail(crops: np.ndarray) -> np.ndarray:
    return np.array([np.abs(crop - cv2.GaussianBlur(crop, (0, 0), 1)).mean() for crop in crops])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    def trained(name: str, settings: str, init: Path | None) -> Path:
        (config := options.work / f"{name}.toml").write_text(settings + COMMON)
        train("autoencoder", options.data, options.work / name, steps=options.steps, config=config, init=init)
        return options.work / name

    start, real = trained("start", "", None), held_out_crops(options.data)
    rows = [real]
    print(f"{len(real)} held-out crops\n{'losses':<12}{'PSNR':>6}{'perceptual':>12}{'detail':>8}")
    for name, settings in LOSSES.items():
        weights = read_weights(trained(name, settings + "learning_rate = 1e-3\n", start), "autoencoder")
        network = assemble(weights.config, jax.device_put(dict(weights.arrays)))
        rows.append(decoded := np.asarray(network.decode(network.encode(real))))
        psnr = np.mean(10 * np.log10(4 / ((decoded - real) ** 2).mean((1, 2, 3))))
        distance = jax.jit(perceptual_distance)(read_features(PAPER.perceptual_model), decoded, real).mean()
        print(f"{name:<12}{psnr:6.1f}{distance:12.3f}{np.mean(detail(decoded) / detail(real)):8.2f}", flush=True)
    write_png(options.work / "crops.png", sheet([list(map(to_image, row[-8:])) for row in rows]))


if __name__ == "__main__":
    main()
