"""A stage as a PyTorch user would write it with diffusers, holding our weights. The peer of bench_torch.py."""

from collections.abc import Callable, Mapping

import diffusers
import numpy as np
import torch
from race import Side
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from polyp_jax.models.config import AutoencoderConfig, DenoiserConfig, PatchAutoencoderConfig
from polyp_jax.training.settings import Settings
from polyp_jax.weights.diffusers_arrays import to_state_dict
from polyp_jax.weights.diffusers_configs import autoencoder_options, scheduler_options, unet_options

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Configs = tuple[AutoencoderConfig, DenoiserConfig]
Arrays = tuple[Mapping[str, np.ndarray], ...]

torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX does


class Trunk(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: PatchAutoencoderConfig) -> None:
        super().__init__()
        width = config.width
        self.conv_in = nn.Conv2d(inputs, width, 3 if inputs < 48 else 1, padding="same")
        self.first = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(config.blocks))
        self.second = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(config.blocks))
        self.conv_out = nn.Conv2d(width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv_in(x)
        for first, second in zip(self.first, self.second, strict=True):
            x = x + second(functional.silu(first(functional.silu(x))))
        return self.conv_out(x)


class PatchAutoencoder(nn.Module):
    """The `compact` preset's, for which diffusers has no class."""

    def __init__(self, config: PatchAutoencoderConfig) -> None:
        super().__init__()
        self.encoder = Trunk(48, 2 * config.latent_channels, config)
        self.decoder = Trunk(config.latent_channels, 48, config)

    def encode(self, pixels: Tensor) -> Tensor:
        batch, _, height, width = pixels.shape
        patches = pixels.reshape(batch, 3, height // 4, 4, width // 4, 4).permute(0, 3, 5, 1, 2, 4).flatten(1, 3)
        mean = self.encoder(patches).chunk(2, 1)[0]
        return torch.cat([mean[:, :3] + functional.avg_pool2d(pixels, 4), mean[:, 3:]], 1)

    def decode(self, latent: Tensor) -> Tensor:
        batch, _, height, width = latent.shape
        patches = self.decoder(latent).reshape(batch, 4, 4, 3, height, width).permute(0, 3, 4, 1, 5, 2)
        colour = functional.interpolate(latent[:, :3], scale_factor=4, mode="bilinear")
        return patches.reshape(colour.shape) + colour


class Twin:
    """The whitening is left out: the benchmark's is the identity, which only our side pays for."""

    def __init__(self, autoencoder: AutoencoderConfig, config: DenoiserConfig) -> None:
        self.config = config
        self.unet = diffusers.UNet2DModel.from_config(unet_options(config))
        self.scheduler = diffusers.DDIMScheduler.from_config(scheduler_options(config))
        if isinstance(autoencoder, PatchAutoencoderConfig):
            self.autoencoder = PatchAutoencoder(autoencoder)
            self.encode, self.decode = self.autoencoder.encode, self.autoencoder.decode
        else:
            self.autoencoder = diffusers.AutoencoderKL.from_config(autoencoder_options(autoencoder))
            self.encode = lambda pixels: self.autoencoder.encode(pixels).latent_dist.mode() * autoencoder.scaling_factor
            self.decode = lambda latent: self.autoencoder.decode(latent / autoencoder.scaling_factor).sample
        self.autoencoder.requires_grad_(False)

    def load(self, arrays: Arrays, dtype: torch.dtype) -> "Twin":
        """Channels-last is PyTorch's faster layout on both devices. A GPU also gets `torch.compile`."""
        unet = {name.removeprefix("unet."): each for name, each in arrays[1].items() if name.startswith("unet.")}
        for module, ours in ((self.autoencoder, arrays[0]), (self.unet, unet)):
            module.load_state_dict({name: torch.from_numpy(each) for name, each in to_state_dict(ours).items()})
            nn.Module.to(module, DEVICE, dtype, memory_format=torch.channels_last)
        if DEVICE == "cuda":
            for module in (self.autoencoder.encoder, self.autoencoder.decoder, self.unet):
                module.compile()
        return self

    def condition(self, filled: Tensor, hole: Tensor) -> tuple[Tensor, Tensor | float, Tensor | float]:
        """The U-Net's other channels, the latent that the diffused one is added to, and where."""
        smooth, mask = (
            self.config.condition == "smooth",
            functional.max_pool2d(hole.to(filled.dtype), self.config.factor),
        )
        context = self.encode(filled if smooth else filled.masked_fill(hole, -1))
        return torch.cat([context, 2 * mask - 1], 1), *((context, mask) if smooth else (0.0, 1.0))

    def timesteps(self, steps: int) -> Tensor:
        self.scheduler.set_timesteps(steps * 1000 // self.config.start)
        return self.scheduler.timesteps[-steps:]

    @torch.inference_mode()
    def inpaint(self, filled: Tensor, hole: Tensor, latent: Tensor, steps: int) -> Tensor:
        others, base, region = self.condition(filled, hole)
        timesteps, latent = self.timesteps(steps), self.config.temperature * latent
        for step, on_device in zip(timesteps, timesteps.to(latent.device), strict=True):
            output = self.unet(torch.cat([(latent * region).to(others.dtype), others], 1), on_device).sample
            latent = self.scheduler.step(output.float(), step, latent).prev_sample
        return self.decode((base + latent * region).to(filled.dtype))

    @torch.inference_mode()
    def blend(self, background: Tensor, pasted: Tensor, polyp: Tensor, noise: Tensor, steps: int) -> Tensor:
        timesteps, mask = self.timesteps(steps), functional.max_pool2d(polyp.float(), self.config.factor)
        on_device, inside = timesteps.to(noise.device), self.encode(pasted).float()
        # `add_noise` moves a scheduler's table to the device, where `step` would then wait for it.
        noiser = diffusers.DDIMScheduler.from_config(self.scheduler.config)
        latent = noiser.add_noise(self.encode(background).float(), noise, on_device[:1])
        for index, step in enumerate(timesteps):
            output = self.unet(latent.to(pasted.dtype), on_device[index]).sample
            kept = noiser.add_noise(inside, noise, on_device[index + 1 : index + 2]) if index + 1 < steps else inside
            latent = torch.lerp(self.scheduler.step(output.float(), step, latent).prev_sample, kept, mask)
        return self.decode(latent.to(pasted.dtype))

    def trainer(self, settings: Settings) -> Callable[..., Tensor]:
        """One step of an inpainting stage: two encodings, the loss, clipping, AdamW and the EMA."""
        parameters = list(self.unet.parameters())
        ema = [each.detach().clone() for each in parameters]
        optimizer = torch.optim.AdamW(
            parameters, settings.learning_rate, (0.9, 0.99), weight_decay=settings.weight_decay, fused=True
        )
        if settings.remat:
            self.unet.enable_gradient_checkpointing()

        def step(pixels: Tensor, filled: Tensor, hole: Tensor, noise: Tensor, timestep: Tensor) -> Tensor:
            with torch.autocast(pixels.device.type, torch.bfloat16, enabled=settings.precision == "bfloat16"):
                others, base, region = self.condition(filled, hole)
                clean = (self.encode(pixels).float() - base) * region
                noisy = self.scheduler.add_noise(clean, noise, timestep)
                output = self.unet(torch.cat([noisy * region, others], 1), timestep).sample.float()
            target = self.scheduler.get_velocity(clean, noise, timestep) if self.config.prediction == "v" else noise
            weight = torch.ones_like(output) * region
            loss = ((weight * (output - target) ** 2).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1)).mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(ema, parameters, 1 - settings.ema)
            return loss.detach()

        return step


def tensor(array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
    if array.dtype == bool:
        return torch.tensor(array[:, None], device=DEVICE)
    return torch.tensor(array, dtype=dtype, device=DEVICE).permute(0, 3, 1, 2)


def editing_side(
    configs: Configs, arrays: Arrays, inputs: tuple[np.ndarray, ...], noise: np.ndarray, steps: int, precision: str
) -> Side:
    dtype = getattr(torch, precision)
    twin = Twin(*configs).load(arrays, dtype)
    stage = twin.blend if configs[1].condition == "none" else twin.inpaint
    on_device = *(tensor(each, dtype) for each in inputs), tensor(noise)
    return lambda: stage(*on_device, steps).permute(0, 2, 3, 1).float().cpu().numpy()


def training_side(
    configs: Configs, arrays: Arrays, inputs: tuple[np.ndarray, ...], timestep: np.ndarray, settings: Settings
) -> Side:
    """Fetching the loss waits for all that is queued on the GPU, which includes the optimiser and the EMA."""
    step = Twin(*configs).load(arrays, torch.float32).trainer(settings)
    on_device = *map(tensor, inputs), torch.tensor(timestep, device=DEVICE)
    return lambda: step(*on_device).cpu().numpy()


def training_flops(autoencoder: AutoencoderConfig, config: DenoiserConfig, crop: int) -> int:
    """Of one image, counted on shapes alone. Nothing recomputed counts, as model FLOPs utilisation asks."""
    with torch.device("meta"):
        twin = Twin(autoencoder, config)
        with FlopCounterMode(display=False) as counter:
            twin.encode(torch.empty(2, 3, crop, crop))
            twin.unet(
                torch.empty(1, config.input_channels, crop // config.factor, crop // config.factor), torch.empty(1)
            ).sample.sum().backward()
    return counter.get_total_flops()
