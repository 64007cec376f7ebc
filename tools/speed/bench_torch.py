"""Our training step and editing loops beside PyTorch's, with the same weights, inputs, precision and batch.

python tools/speed/bench_torch.py                  # on a CPU: `compact`, float32, eager PyTorch
python tools/speed/bench_torch.py --preset paper   # on a GPU: bfloat16, and PyTorch under torch.compile

The two sides take turns, and a time is the median of the rounds. Compiling is reported apart. `differ` is the largest
difference between the two sides' first results over the largest value, which shows that they do the same work. `cores`
is CPU time over wall time: on a CPU, a figure well under the number of cores can mean that the machine was busy.
"""

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs its share of the GPU

try:
    import torch

    importlib.import_module("diffusers.models.unets.unet_2d")
except (ImportError, RuntimeError) as error:
    raise SystemExit(
        f"{error}\nThis needs the wheels of torch and diffusers: pip install '.[torch]'\n"
        "For a machine with torch but no network, fetch diffusers and what it needs (huggingface_hub, safetensors,\n"
        "regex, requests, importlib_metadata, filelock) on one with the same Python and platform:\n"
        "  there: pip download diffusers -d wheels\n"
        "  here:  pip install --no-index --find-links wheels diffusers"
    ) from None

import jax
import numpy as np
from msgspec.structs import replace
from torch_twin import Twin, training_flops

from polyp_jax.diffusion.stages import STEPS, row_noise
from polyp_jax.editing.device import run_stage
from polyp_jax.models.networks import shapes_of
from polyp_jax.training.mesh import make_mesh
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.settings import PRESETS
from polyp_jax.training.step import Programs

DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"
PEAK_TFLOPS = {"A100": 312, "H100 80GB HBM3": 989, "H200": 989}  # dense bfloat16, of the SXM cards

Side = Callable[[], np.ndarray]  # returns only when the work is done


def random_arrays(config: Any) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.startswith(("target.", "context.")):
            return np.eye(shape[0]) if len(shape) == 2 else np.zeros(shape)
        spread = 0.5 / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else 0.05
        return name.endswith("scale") + spread * rng.standard_normal(shape, np.float32)

    return {name: draw(name, each.shape).astype(np.float32) for name, each in shapes_of(config).items()}


def examples(batch: int, side: int, channels: int) -> tuple[np.ndarray, ...]:
    """Two batches of pixels, a mask, each row's key, and the noise that we draw from that key."""
    rng = np.random.default_rng(1)
    first, second = rng.uniform(-1, 1, (2, batch, side, side, 3)).astype(np.float32)
    mask = np.zeros((batch, side, side), bool)
    mask[:, side // 4 : -side // 4, side // 3 : -side // 4] = True
    keys = rng.integers(2**32, size=(batch, 2), dtype=np.uint32)
    like = np.empty((batch, side // 4, side // 4, channels))
    return first, second, mask, keys, np.asarray(row_noise(jax.random.wrap_key_data(keys, impl="threefry2x32"), like))


def tensor(array: np.ndarray, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    if array.dtype == bool:
        return torch.tensor(array[:, None], device=DEVICE)
    return torch.tensor(array, dtype=dtype, device=DEVICE).permute(0, 3, 1, 2)


def editing_sides(stage: str, options: argparse.Namespace) -> tuple[Side, Side]:
    """A whole stage, from pixels to pixels, by the function that the editor calls."""
    configs = tuple(PRESETS[options.preset][name].network for name in ("autoencoder", stage))
    arrays, dtype = tuple(map(random_arrays, configs)), getattr(torch, options.precision)
    first, second, mask, keys, noise = examples(options.edit_batch, configs[1].window, configs[1].latent_channels)
    inputs = (first, second, mask) if stage == "blend" else (first, mask)
    twin = Twin(*configs).load(arrays, DEVICE, dtype)
    their_stage = twin.blend if stage == "blend" else twin.inpaint
    their_inputs = *(tensor(each, dtype) for each in inputs), tensor(noise)
    our_inputs = jax.device_put((arrays, inputs, keys))
    return (
        lambda: np.asarray(run_stage(configs, STEPS[stage], options.precision, *our_inputs)),
        lambda: their_stage(*their_inputs, STEPS[stage]).permute(0, 2, 3, 1).float().cpu().numpy(),
    )


def training_sides(options: argparse.Namespace) -> tuple[Side, Side]:
    """The background stage's step on one device, with AdamW and the plain denoising loss on both sides."""
    preset, batch = PRESETS[options.preset], options.train_batch
    changes = {"batch_size": batch, "precision": options.precision, "remat": options.remat, "accumulate": 1}
    settings = replace(preset["background"], optimizer="adamw", structure=0.0, **changes)
    configs = preset["autoencoder"].network, settings.network
    frozen, arrays = map(random_arrays, configs)
    pixels, filled, hole, keys, noise = examples(batch, settings.crop, configs[1].latent_channels)
    level = np.linspace(0.0505, 0.9505, batch, dtype=np.float32)

    programs = Programs(settings, OBJECTIVES["background"], configs[0], make_mesh("data", 0, jax.devices()[:1]))
    params = {name: array for name, array in arrays.items() if name.startswith("unet.")}
    state = programs.start(params, {name: arrays[name] for name in arrays.keys() - params.keys()})
    our_inputs = jax.device_put(
        (frozen, {"pixels": pixels, "filled": filled, "hole": hole, "key": keys, "level": level})
    )

    def ours() -> np.ndarray:
        nonlocal state
        state, loss = jax.block_until_ready(programs.step(state, *our_inputs))
        return np.asarray(loss)

    their_step = Twin(*configs).load((frozen, arrays), DEVICE, torch.float32).trainer(settings)
    timestep = torch.tensor(level * configs[1].start, device=DEVICE).long()
    their_inputs = *map(tensor, (pixels, filled, hole, noise)), timestep
    return ours, lambda: their_step(*their_inputs).cpu().numpy()


def race(name: str, sides: tuple[Side, Side], rounds: int) -> list[float]:
    """Prints a row, and returns each side's seconds."""
    first = [timed(side) for side in sides]
    runs = list(zip(*([timed(side) for side in sides] for _ in range(rounds)), strict=True))
    seconds = [statistics.median(wall for wall, _, _ in each) for each in runs]
    cores = [statistics.median(cpu / wall for wall, cpu, _ in each) for each in runs]
    differ = np.abs(first[0][2] - first[1][2]).max() / np.abs(first[1][2]).max()
    more = f"{differ:>9.0e}{cores[0]:>8.1f} /{cores[1]:>4.1f}{first[0][0]:>9.1f} /{first[1][0]:>5.1f}"
    print(row(name, seconds) + more, flush=True)
    return seconds


def timed(side: Side) -> tuple[float, float, np.ndarray]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = side()
    return time.perf_counter() - wall, time.process_time() - cpu, result


def row(name: str, seconds: list[float]) -> str:
    return f"{name:<22}{seconds[0]:>8.3f}{seconds[1]:>11.3f}{seconds[1] / seconds[0]:>7.2f}x"


def parse() -> argparse.Namespace:
    on_gpu = DEVICE == "cuda"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--preset", choices=PRESETS, default="paper" if on_gpu else "compact")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="bfloat16" if on_gpu else "float32")
    parser.add_argument("--only", choices=["editing", "training"])
    parser.add_argument("--edit-batch", type=int, default=8 if on_gpu else 1, help="default: the editor's")
    parser.add_argument("--train-batch", type=int, default=8)
    parser.add_argument("--remat", action="store_true", help="recompute activations, on both sides")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peak-tflops", type=float, help=f"for the utilisation; known for {', '.join(PEAK_TFLOPS)}")
    return parser.parse_args()


def main() -> None:
    options, hardware = parse(), jax.devices()[0].device_kind
    if (DEVICE == "cuda") != torch.cuda.is_available():
        raise SystemExit(
            "only one of JAX and PyTorch sees the GPU; install both for CUDA, or set CUDA_VISIBLE_DEVICES="
        )
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX does
    mode = "compiled" if DEVICE == "cuda" else f"eager, {torch.get_num_threads()} threads"
    print(
        f"{options.preset}, {options.precision}, {hardware}; jax {jax.__version__}; torch {torch.__version__}, {mode}"
    )
    print(f"{'':<22}{'ours, s':>8}{'PyTorch, s':>11}{'ratio':>8}{'differ':>9}{'cores':>14}{'first call, s':>16}")
    if options.only != "training":
        stages = [
            race(f"{stage}, {STEPS[stage]} steps", editing_sides(stage, options), options.rounds) for stage in STEPS
        ]
        total = [sum(each) for each in zip(*stages, strict=True)]
        print(row(f"all three, batch {options.edit_batch}", total))
    if options.only != "editing":
        seconds = race(f"training, batch {options.train_batch}", training_sides(options), 3 * options.rounds)
        preset = PRESETS[options.preset]
        flops = training_flops(preset["autoencoder"].network, preset["background"].network, preset["background"].crop)
        known = [peak for name, peak in PEAK_TFLOPS.items() if name in hardware and options.precision == "bfloat16"]
        peak = options.peak_tflops or max(known, default=None)
        for name, each in zip(("ours", "PyTorch"), seconds, strict=True):
            rate = options.train_batch / each
            used = f", model FLOPs utilisation {rate * flops / (peak * 1e12):.1%} of {peak} TFLOP/s" if peak else ""
            print(f"training, {name}: {rate:.1f} images/s, {rate * flops / 1e12:.3g} TFLOP/s{used}")


if __name__ == "__main__":
    main()
