"""Our training step and editing loops beside PyTorch's, with the same weights, inputs, precision and batch.

python tools/speed/bench_torch.py training
python tools/speed/bench_torch.py editing

On a CPU it takes `compact`, float32 and eager PyTorch. On a GPU it takes `paper`, bfloat16 and torch.compile. On a TPU
ours is timed alone. The sides take turns on one device, and a time is the median of the rounds. `differ` is the largest
difference between their first results over the largest value, which shows that they do the same work. `cores` is CPU
time over wall time: on a CPU, a figure well under the number of cores can mean that the machine was busy.
"""

import argparse
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from race import HEADER, Side, race

from polyp_jax.diffusion.stages import STEPS, row_noise
from polyp_jax.editing.device import run_stage
from polyp_jax.models.config import DenoiserConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.runtime.devices import peak_flops
from polyp_jax.runtime.memory import keep_freed_memory, share_gpu_memory
from polyp_jax.training.mesh import make_mesh
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.presets import PRESETS
from polyp_jax.training.settings import Settings
from polyp_jax.training.step import Programs


def random_arrays(config: Any) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.startswith(("target.", "context.")):
            return np.eye(shape[0]) if len(shape) == 2 else np.zeros(shape)
        spread = 0.5 / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else 0.05
        return name.endswith("scale") + spread * rng.standard_normal(shape, np.float32)

    return {name: draw(name, each.shape).astype(np.float32) for name, each in shapes_of(config).items()}


def examples(batch: int, side: int, config: DenoiserConfig) -> tuple[np.ndarray, ...]:
    """Two batches of pixels, a mask, each row's key, and the noise that we draw from that key."""
    rng = np.random.default_rng(1)
    first, second = rng.uniform(-1, 1, (2, batch, side, side, 3)).astype(np.float32)
    mask = np.zeros((batch, side, side), bool)
    mask[:, side // 4 : -side // 4, side // 3 : -side // 4] = True
    keys = rng.integers(2**32, size=(batch, 2), dtype=np.uint32)
    like = np.empty((batch, side // config.factor, side // config.factor, config.latent_channels))
    return first, second, mask, keys, np.asarray(row_noise(jax.random.wrap_key_data(keys, impl="threefry2x32"), like))


def time_editing(stage: str, options: argparse.Namespace, peer: Any) -> None:
    """A whole stage, from pixels to pixels, by the function that the editor calls."""
    configs = tuple(PRESETS[options.preset][name].network for name in ("autoencoder", stage))
    arrays, steps = tuple(map(random_arrays, configs)), STEPS[stage]
    first, second, mask, keys, noise = examples(options.edit_batch, configs[1].window, configs[1])
    inputs = (first, second, mask) if stage == "blend" else (first, mask)
    on_device = jax.device_put((arrays, inputs, keys))
    sides: list[Side] = [lambda: np.asarray(run_stage(configs, steps, options.precision, *on_device))]
    if peer:
        sides.append(peer.editing_side(configs, arrays, inputs, noise, steps, options.precision))
    race(f"{stage}, {options.edit_batch} x {steps} steps", sides, options.rounds, tolerance(options))


def time_training(options: argparse.Namespace, peer: Any) -> None:
    """The background stage's step, with AdamW and the plain denoising loss on both sides."""
    preset, batch = PRESETS[options.preset], options.train_batch
    copied = ("network", "crop", "resolution", "steps", "learning_rate", "weight_decay", "ema", "quick_compile")
    remat = preset["background"].remat if options.remat is None else options.remat
    chosen = {"batch_size": batch, "optimizer": "adamw", "precision": options.precision, "remat": remat}
    settings = Settings(**{name: getattr(preset["background"], name) for name in copied}, **chosen)
    configs = preset["autoencoder"].network, settings.network
    frozen, arrays = map(random_arrays, configs)
    pixels, filled, hole, keys, noise = examples(batch, settings.crop, configs[1])
    level = np.linspace(0.0505, 0.9505, batch, dtype=np.float32)

    programs = Programs(settings, OBJECTIVES["background"], configs[0], make_mesh("data", 0, jax.devices()[:1]))
    params = {name: array for name, array in arrays.items() if name.startswith("unet.")}
    state = programs.start(params, {name: arrays[name] for name in arrays.keys() - params.keys()})
    on_device = jax.device_put(
        (frozen, {"pixels": pixels, "filled": filled, "hole": hole, "key": keys, "level": level})
    )

    def ours() -> np.ndarray:
        nonlocal state
        state, loss = jax.block_until_ready(programs.step(state, *on_device))
        return np.asarray(loss)

    sides: list[Side] = [ours]
    if peer:
        timestep = (level * configs[1].start).astype(np.int64)
        sides.append(peer.training_side(configs, (frozen, arrays), (pixels, filled, hole, noise), timestep, settings))
    seconds = race(f"training, batch {batch}{', remat' * remat}", sides, 3 * options.rounds, tolerance(options))
    if peer and jax.default_backend() == "gpu":
        at_peak = batch * peer.training_flops(*configs, settings.crop) * jax.device_count() / peak_flops("bfloat16")
        print(f"  model FLOPs utilisation: ours {at_peak / seconds[0]:.1%}, PyTorch {at_peak / seconds[1]:.1%}")


def tolerance(options: argparse.Namespace) -> float:
    """An accelerator rounds the products of float32 too, and 50 steps on random weights add the errors up."""
    return 1e-3 if options.precision == "float32" and jax.default_backend() == "cpu" else 0.25


def find_peer() -> Any:
    """The module that holds PyTorch's side, or None on a TPU."""
    if jax.default_backend() == "tpu":
        return None
    if not (find_spec("torch") and find_spec("diffusers")):
        raise SystemExit("The peer needs PyTorch and diffusers: pip install '.[torch]'")
    import torch_twin

    if (jax.default_backend() == "gpu") != (torch_twin.DEVICE == "cuda"):
        raise SystemExit("Only one of JAX and PyTorch sees the GPU. See docs/install.md, or set CUDA_VISIBLE_DEVICES=")
    return torch_twin


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["training", "editing", *STEPS], help="editing is all three stages")
    parser.add_argument("--preset", choices=PRESETS)
    parser.add_argument("--precision", choices=["float32", "bfloat16"])
    parser.add_argument("--edit-batch", type=int, help="default: the editor's")
    parser.add_argument("--train-batch", type=int, default=8)
    parser.add_argument("--remat", action=argparse.BooleanOptionalAction, help="on both sides; default: the preset's")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows-only", action="store_true", help="print no header")
    share_gpu_memory()
    if parser.parse_args().part == "training":
        keep_freed_memory()  # as `polyp-jax train` does, and the editor does not; PyTorch gets the same allocator
    defaults = ("compact", "float32", 1) if jax.default_backend() == "cpu" else ("paper", "bfloat16", 8)
    parser.set_defaults(**dict(zip(("preset", "precision", "edit_batch"), defaults, strict=True)))
    return parser.parse_args()


def main() -> None:
    options, peer = parse(), find_peer()
    if not options.rows_only:
        versions = ", ".join(f"{name} {version(name)}" for name in ["jax", *["torch", "diffusers"] * bool(peer)])
        print(f"{options.preset}, {options.precision}, {jax.devices()[0].device_kind}; {versions}\n{HEADER}")
    if options.part == "training":
        time_training(options, peer)
    else:
        for stage in STEPS if options.part == "editing" else [options.part]:
            time_editing(stage, options, peer)


if __name__ == "__main__":
    main()
