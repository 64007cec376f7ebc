"""Compare a pretrained AutoencoderKL, read with `convert`, with diffusers on real frames. Needs the torch extra.

python tools/checks/check_autoencoder.py FRAME [FRAME ...]
python tools/checks/check_autoencoder.py FRAME --source FOLDER --side 512 --float64

An error is the largest absolute difference: of the latent that is diffused, and of pixels from -1 to 1 that both sides
decode from diffusers' latent. Above 1e-4 the exit status is 1. `--float64` shows how much of that is rounding.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import diffusers
import jax
import numpy as np
import torch

from polyp_jax.data.pixels import resize, to_pixels
from polyp_jax.models.networks import assemble
from polyp_jax.training.presets import PRETRAINED_AUTOENCODERS
from polyp_jax.weights.convert import import_diffusers
from polyp_jax.weights.folder import Weights, read_weights

TOLERANCE = 1e-4

Pair = tuple[np.ndarray, np.ndarray]  # the latent of the pixels, and the pixels of the latent


@torch.inference_mode()
def theirs(model: diffusers.AutoencoderKL, pixels: np.ndarray, latent: np.ndarray | None = None) -> Pair:
    """Latents are normalised as the pipelines of Stable Diffusion 3 (shift) and XL (mean and deviation) do."""
    config = model.config
    mean, std = (
        torch.tensor(each, dtype=model.dtype).view(1, -1, 1, 1)
        for each in (config.latents_mean or config.shift_factor or 0, config.latents_std or 1)
    )
    encoded = model.encode(torch.tensor(pixels, dtype=model.dtype).permute(0, 3, 1, 2)).latent_dist.mode()
    encoded = (encoded - mean) * config.scaling_factor / std
    given = encoded if latent is None else torch.tensor(latent, dtype=model.dtype).permute(0, 3, 1, 2)
    decoded = model.decode(given * std / config.scaling_factor + mean).sample
    return encoded.permute(0, 2, 3, 1).numpy(), decoded.permute(0, 2, 3, 1).numpy()


def ours(weights: Weights, pixels: np.ndarray, latent: np.ndarray) -> Pair:
    with jax.default_matmul_precision("highest"):  # a GPU or TPU would otherwise round products to fewer bits
        return jax.device_get(_both_ways(weights.config, dict(weights.arrays), pixels, latent))


@jax.jit(static_argnums=0)
def _both_ways(config: object, arrays: dict, pixels: jax.Array, latent: jax.Array) -> tuple[jax.Array, jax.Array]:
    autoencoder = assemble(config, arrays)
    return autoencoder.encode(pixels), autoencoder.decode(latent)


def errors(first: Pair, second: Pair) -> list[float]:
    return [float(np.abs(one - other).max()) for one, other in zip(first, second, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frames", nargs="+", metavar="FRAME", type=Path)
    parser.add_argument("--source", default=PRETRAINED_AUTOENCODERS["sd"], help="a folder, or a name on the Hub")
    parser.add_argument("--side", type=int, default=256, help="frames are resized to this square")
    parser.add_argument("--float64", action="store_true")
    options, worst = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        import_diffusers("autoencoder", options.source, folder)
        weights = read_weights(folder, "autoencoder")
    model = diffusers.AutoencoderKL.from_pretrained(options.source, low_cpu_mem_usage=False).eval()
    print(f"jax {jax.__version__}, torch {torch.__version__}, diffusers {diffusers.__version__}")
    for path in options.frames:
        if (image := cv2.imread(str(path))) is None:
            parser.error(f"{path}: not an image")
        pixels = to_pixels(resize(image[..., ::-1].copy(), options.side, options.side))[None]
        reference = theirs(model.float(), pixels)
        found = ours(weights, pixels, reference[0])
        rows = {"ours against diffusers": errors(found, reference)}
        worst += rows["ours against diffusers"]
        if options.float64:
            exact = theirs(model.double(), pixels, reference[0])
            rows |= {
                "ours against float64": errors(found, exact),
                "diffusers against float64": errors(reference, exact),
            }
        for name, (encoding, decoding) in rows.items():
            print(f"{path.name}, {name}: encoding {encoding:.1e}, decoding {decoding:.1e}", flush=True)
    raise SystemExit(0 if np.max(worst) <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
