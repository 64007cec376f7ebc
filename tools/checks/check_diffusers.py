"""Compare the `paper` preset's networks with diffusers' in float32, on the same random weights. Needs the torch extra.

python tools/checks/check_diffusers.py                    # full size: about 12 GB of memory
python tools/checks/check_diffusers.py kl --latent 32

Each network is made by diffusers, saved, and read with `convert`. An error is the largest difference over the largest
value, and above 1e-4 the exit status is 1. The tests run the same comparisons at a small width.
"""

import argparse
import tempfile
from pathlib import Path

import diffusers
import jax
import jax.numpy as jnp
import numpy as np
import torch

from polyp_jax.diffusion.latents import Conditioned
from polyp_jax.diffusion.loss import denoising_loss
from polyp_jax.diffusion.sampling import ddim_loop
from polyp_jax.models.layers import use_winograd
from polyp_jax.models.networks import assemble
from polyp_jax.weights.convert import export_diffusers, import_diffusers
from polyp_jax.weights.diffusers_arrays import to_state_dict
from polyp_jax.weights.folder import Weights, read_weights

TOLERANCE = 1e-4
STAGES = {"kl": "autoencoder", "vq": "autoencoder", "inpainting": "background", "unconditional": "blend"}
LAST_BETAS = {"inpainting": 0.0205, "unconditional": 0.0195}


def reference(name: str, small: bool = False) -> torch.nn.Module:
    """Latent diffusion's networks as diffusers spells them. No weight is left at zero, and no norm's scale at one."""
    torch.manual_seed(0)
    shared = {"layers_per_block": 1 if small else 2, "norm_num_groups": 4 if small else 32}
    if STAGES[name] == "autoencoder":
        shared |= {
            "block_out_channels": [(8 if small else 128) * each for each in (1, 2, 4)],
            "down_block_types": ["DownEncoderBlock2D"] * 3,
            "up_block_types": ["UpDecoderBlock2D"] * 3,
            "latent_channels": 3,
        }
        model = (
            diffusers.VQModel(num_vq_embeddings=8192, **shared) if name == "vq" else diffusers.AutoencoderKL(**shared)
        )
    else:
        inpaints, attending = name == "inpainting", 2 if small else 3
        width = 8 if small else 256 if inpaints else 224
        model = diffusers.UNet2DModel(
            **shared,
            sample_size=128,
            in_channels=7 if inpaints else 3,
            block_out_channels=[width * (level + 1) for level in range(attending + 1)],
            down_block_types=[
                "ResnetDownsampleBlock2D" if inpaints else "DownBlock2D",
                *["AttnDownBlock2D"] * attending,
            ],
            up_block_types=[*["AttnUpBlock2D"] * attending, "ResnetUpsampleBlock2D" if inpaints else "UpBlock2D"],
            downsample_type="resnet" if inpaints else "conv",
            upsample_type="resnet" if inpaints else "conv",
            attention_head_dim=8 if small else 32,
        )
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if parameter.ndim == 1 or key.startswith("quantize"):
                parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 1)
    return model.eval()


def compare(name: str, model: torch.nn.Module, latent: int, folder: Path) -> dict[str, float]:
    """Each comparison's error. `round trip` counts the tensors that diffusers reads back with other bits."""
    model.save_pretrained(folder / "theirs")
    import_diffusers(STAGES[name], folder / "theirs", folder / "ours")
    export_diffusers(STAGES[name], folder / "ours", folder / "back")
    errors = {
        "round trip": changed_tensors(model, type(model).from_pretrained(folder / "back", low_cpu_mem_usage=False))
    }
    weights = read_weights(folder / "ours", STAGES[name])
    with jax.default_matmul_precision("highest"):  # a GPU or TPU would otherwise round products to fewer bits
        if STAGES[name] == "autoencoder":
            return errors | compare_autoencoders(model, weights, latent)
        return errors | compare_unets(model, weights, latent, LAST_BETAS[name])


def compare_autoencoders(model: torch.nn.Module, weights: Weights, latent: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    pixels, noise = draw(rng, 2, 4 * latent, 4 * latent + 8, 3), draw(rng, 2, latent, latent + 2, 3)

    def loss(arrays: dict) -> tuple[jax.Array, tuple]:
        ours = assemble(weights.config, arrays)
        if weights.config.codebook:
            code = ours.encode(pixels)
            decoded = ours.decode(code, quantize=False)
        else:
            mean, log_variance = ours.posterior(pixels)
            code = mean + jnp.exp(log_variance / 2) * noise
            decoded = ours.decode(code)
        return ((decoded - pixels) ** 2).mean(), (code, decoded)

    gradients, (code, decoded) = jax.jit(jax.grad(loss, has_aux=True))(dict(weights.arrays))
    if isinstance(model, diffusers.VQModel):
        their_code = model.encode(tensor(pixels)).latents
        their_decoded = model.decode(their_code, force_not_quantize=True).sample
    else:
        posterior = model.encode(tensor(pixels)).latent_dist
        their_code = (posterior.mean + posterior.std * tensor(noise)) * model.config.scaling_factor
        their_decoded = model.decode(their_code / model.config.scaling_factor).sample
    torch.nn.functional.mse_loss(their_decoded, tensor(pixels)).backward()
    outputs = max(error(code, their_code), error(decoded, their_decoded))
    return {"outputs": outputs, "gradients": gradient_error(gradients, model)}


def compare_unets(model: torch.nn.Module, weights: Weights, latent: int, last_beta: float) -> dict[str, float]:
    rng, inpaints = np.random.default_rng(0), model.config.in_channels == 7
    clean, noise, context = (draw(rng, 2, latent, latent, 3) for _ in range(3))
    hole, timestep = (draw(rng, 2, latent, latent, 1) > 0).astype(np.float32), jnp.array([37, 999])
    scheduler = diffusers.DDIMScheduler(
        1000, 0.0015, last_beta, "scaled_linear", clip_sample=False, timestep_spacing="trailing"
    )

    def ours(arrays: dict) -> Conditioned:
        return Conditioned(assemble(weights.config, arrays), *((context, hole) if inpaints else ()))

    def loss(arrays: dict) -> tuple[jax.Array, jax.Array]:
        denoise, outputs = ours(arrays), []

        def recorded(noisy: jax.Array, timestep: jax.Array) -> jax.Array:
            outputs.append(denoise(noisy, timestep))
            return outputs[0]

        return denoising_loss(recorded, denoise.schedule, clean, noise, timestep, 1.0)[0].mean(), outputs[0]

    def theirs(noisy: torch.Tensor, timestep: torch.Tensor) -> torch.Tensor:
        return model(
            torch.cat([noisy, tensor(context), tensor(2 * hole - 1)], 1) if inpaints else noisy, timestep
        ).sample

    arrays = jax.device_put(dict(weights.arrays))
    gradients, output = jax.jit(jax.grad(loss, has_aux=True))(arrays)
    their_output = theirs(
        scheduler.add_noise(tensor(clean), tensor(noise), torch.tensor(timestep.tolist())),
        torch.tensor(timestep.tolist()),
    )
    torch.nn.functional.mse_loss(their_output, tensor(noise)).backward()
    gradients = {key.removeprefix("unet."): each for key, each in gradients.items() if key.startswith("unet.")}
    errors = {"outputs": error(output, their_output), "gradients": gradient_error(gradients, model)}
    del gradients
    model.zero_grad()

    def run(arrays: dict) -> jax.Array:
        denoise = ours(arrays)
        use_winograd(denoise.denoiser)
        return ddim_loop(denoise, denoise.schedule, noise, 20)

    sample = jax.jit(run)(arrays)
    their_sample = tensor(noise)
    scheduler.set_timesteps(20)
    with torch.no_grad():
        for step in scheduler.timesteps:
            their_sample = scheduler.step(theirs(their_sample, step), step, their_sample).prev_sample
    return errors | {"20 DDIM steps": error(sample, their_sample)}


def changed_tensors(first: torch.nn.Module, second: torch.nn.Module) -> int:
    one, other = first.state_dict(), second.state_dict()
    return sum(not torch.equal(one[key].view(torch.int32), other[key].view(torch.int32)) for key in one)


def draw(rng: np.random.Generator, *shape: int) -> jax.Array:
    return jnp.asarray(rng.standard_normal(shape, np.float32))


def tensor(channels_last: jax.Array | np.ndarray) -> torch.Tensor:
    return torch.tensor(np.array(channels_last)).permute(0, 3, 1, 2).contiguous()


def error(ours: jax.Array, theirs: torch.Tensor) -> float:
    wanted = theirs.detach().permute(0, 2, 3, 1).numpy()
    return float(np.abs(np.asarray(ours) - wanted).max() / np.abs(wanted).max())


def gradient_error(gradients: dict, model: torch.nn.Module) -> float:
    """The worst tensor, each against its own largest value so that a small one cannot hide.

    A key's bias has no true gradient, only rounding, so no scale is taken as less than 1e-3 of the largest of all.
    """
    theirs = {key: np.zeros(1) if each.grad is None else each.grad.numpy() for key, each in model.named_parameters()}
    floor, errors = 1e-3 * max(np.abs(each).max() for each in theirs.values()), []
    assert len(gradients) == len(theirs)
    for name, gradient in gradients.items():
        [(key, ours)] = to_state_dict({name: np.asarray(gradient)}).items()
        errors.append(np.abs(ours - theirs[key]).max() / max(np.abs(theirs[key]).max(), floor))
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=f"any of {', '.join(STAGES)}; all by default")
    parser.add_argument("--latent", type=int, default=16, help="the latent's side, a multiple of 8; the paper's is 128")
    options, passed = parser.parse_args(), True
    if set(options.networks) - set(STAGES):
        parser.error(f"choose networks from {', '.join(STAGES)}")
    print(f"jax {jax.__version__}, torch {torch.__version__}, diffusers {diffusers.__version__}")
    for name in options.networks or STAGES:
        model = reference(name)
        with tempfile.TemporaryDirectory() as folder:
            errors = compare(name, model, options.latent, Path(folder))
        passed &= all(each <= TOLERANCE for each in errors.values())
        listed = ", ".join(f"{what} {each:.2g}" for what, each in errors.items())
        print(f"{name}, {model.num_parameters():,} parameters, latent {options.latent}: {listed}", flush=True)
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
