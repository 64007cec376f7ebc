import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polyp_jax.diffusion.latents import latent_mask
from polyp_jax.diffusion.loss import denoising_loss
from polyp_jax.diffusion.sampling import blend_loop, blend_step, ddim_loop, ddim_step
from polyp_jax.diffusion.schedule import Schedule, step_timesteps

SCHEDULES = [Schedule((0.0015, 0.0205), "epsilon"), Schedule((0.0015, 0.0195), "epsilon"), Schedule((1e-5, 0.015), "v")]


def latents(count):
    return jnp.asarray(np.random.default_rng(0).standard_normal((count, 2, 6, 6, 3), np.float32))


def toy(latent, timestep):
    return jnp.tanh(jnp.roll(latent, 1, 1)) * (0.3 + timestep[:, None, None, None] / 2000)


def peer(schedule, steps):
    scheduler = pytest.importorskip("diffusers").DDIMScheduler(
        beta_start=schedule.betas[0],
        beta_end=schedule.betas[1],
        beta_schedule="scaled_linear",
        clip_sample=False,
        timestep_spacing="trailing",
        prediction_type={"v": "v_prediction", "epsilon": "epsilon"}[schedule.prediction],
    )
    scheduler.set_timesteps(steps)
    return scheduler


def assert_close(ours, theirs):
    assert np.abs(ours - np.asarray(theirs)).max() <= 1e-5 * max(1, np.abs(np.asarray(theirs)).max())


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_schedule_equals_diffusers(schedule):
    torch = pytest.importorskip("torch")
    scheduler, (clean, noise), timesteps = peer(schedule, 50), latents(2), jnp.array([20, 900])
    np.testing.assert_allclose(schedule.alphas_cumprod, scheduler.alphas_cumprod, rtol=1e-5)
    tensors = [torch.tensor(np.asarray(each)) for each in (clean, noise, timesteps)]
    assert_close(schedule.add_noise(clean, noise, timesteps), scheduler.add_noise(*tensors))
    wanted = scheduler.get_velocity(*tensors) if schedule.prediction == "v" else noise
    assert_close(schedule.target(clean, noise, timesteps), wanted)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("steps", "start"), [(50, 1000), (20, 1000), (20, 200)])
def test_every_ddim_step_equals_diffusers(schedule, steps, start):
    torch = pytest.importorskip("torch")
    scheduler, (latent, output) = peer(schedule, steps * 1000 // start), latents(2)
    assert step_timesteps(steps, start)[0].tolist() == scheduler.timesteps[-steps:].tolist()
    for now, then in zip(*jnp.array(step_timesteps(steps, start)), strict=True):
        theirs = scheduler.step(
            torch.tensor(np.asarray(output)), int(now), torch.tensor(np.asarray(latent))
        ).prev_sample
        assert_close(ddim_step(lambda *_: output, schedule, latent, (now, then)), theirs)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_the_compiled_ddim_loop_equals_a_python_loop(schedule):
    latent = noise = latents(1)[0]
    for step in zip(*jnp.array(step_timesteps(50)), strict=True):
        latent = ddim_step(toy, schedule, latent, step)
    assert_close(jax.jit(lambda noise: ddim_loop(toy, schedule, noise, 50))(noise), latent)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_the_compiled_blend_loop_equals_a_python_loop_and_ends_on_the_clean_polyp(schedule):
    background, polyp, noise, chance = latents(4)
    mask = (chance[..., :1] > 0).astype(np.float32)
    latent = schedule.add_noise(background, noise, jnp.int32(199))
    for step in zip(*jnp.array(step_timesteps(20, 200)), strict=True):
        latent = blend_step(toy, schedule, latent, polyp, mask, noise, step)
    compiled = jax.jit(lambda *arrays: blend_loop(toy, schedule, *arrays, 20, 200))(background, polyp, mask, noise)
    assert_close(compiled, latent)
    np.testing.assert_array_equal(compiled * mask, polyp * mask)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_a_perfect_denoiser_has_no_loss_and_is_sampled_exactly(schedule):
    clean, noise = latents(2)

    def perfect(noisy, timestep):
        signal, sigma = schedule.scales(timestep)
        return schedule.target(clean, (noisy - signal * clean) / sigma, timestep)

    loss, estimate = denoising_loss(perfect, schedule, clean, noise, jnp.array([300, 800]), 1.0)
    assert loss.max() < 1e-10
    np.testing.assert_allclose(estimate, clean, atol=1e-4)
    np.testing.assert_allclose(ddim_loop(perfect, schedule, noise, 20), clean, atol=1e-4)


def test_the_loss_counts_only_its_region():
    noise = jnp.float32([[[[2], [5]]], [[[3], [7]]]])
    region = jnp.float32([[[[1], [0]]], [[[0], [0]]]])
    loss, _ = denoising_loss(lambda x, _: 0 * x, SCHEDULES[0], 0 * noise, noise, jnp.array([5, 5]), region)
    assert loss.tolist() == [4, 0]


def test_a_line_one_pixel_wide_survives_in_the_latent_mask():
    mask = np.zeros((1, 8, 12), bool)
    mask[0, :, 5] = True
    assert latent_mask(jnp.asarray(mask), 4)[0, ..., 0].tolist() == [[0, 1, 0], [0, 1, 0]]
