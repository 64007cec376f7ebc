"""The comparisons of tools/checks/check_diffusers.py and check_autoencoder.py, at a small width."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the torch extra")
diffusers = pytest.importorskip("diffusers", reason="needs the torch extra")

from polyp_jax.models.attention import attend  # noqa: E402
from polyp_jax.models.networks import assemble  # noqa: E402
from polyp_jax.training.presets import PRESETS  # noqa: E402
from polyp_jax.weights.convert import export_diffusers, import_diffusers  # noqa: E402
from polyp_jax.weights.diffusers_configs import denoiser_config  # noqa: E402
from polyp_jax.weights.folder import read_weights  # noqa: E402

check = runpy.run_path(str(Path(__file__).parents[2] / "tools/checks/check_diffusers.py"))
pretrained = runpy.run_path(str(Path(__file__).parents[2] / "tools/checks/check_autoencoder.py"))


@pytest.mark.parametrize("name", ["kl", "vq", "inpainting", "unconditional"])
def test_outputs_gradients_and_sampling_match_diffusers(name, tmp_path):
    model = check["reference"](name, small=True)
    assert all(parameter.count_nonzero() == parameter.numel() for parameter in model.parameters())
    errors = check["compare"](name, model, 8, tmp_path)
    print(errors)
    assert errors.pop("round trip") == 0
    assert len(errors) >= 2 and all(0 < each <= 1e-4 for each in errors.values()), errors


def test_a_vq_model_quantises_when_it_decodes(tmp_path):
    model = check["reference"]("vq", small=True)
    model.save_pretrained(tmp_path / "vq")
    import_diffusers("autoencoder", tmp_path / "vq", tmp_path / "ours")
    weights = read_weights(tmp_path / "ours", "autoencoder")
    latent = np.random.default_rng(0).standard_normal((2, 4, 6, 3), np.float32)
    ours = jax.jit(lambda arrays: assemble(weights.config, arrays).decode(jnp.asarray(latent)))(dict(weights.arrays))
    assert check["error"](ours, model.decode(check["tensor"](latent)).sample) <= 1e-4
    assert check["error"](ours, model.decode(check["tensor"](latent), force_not_quantize=True).sample) > 1e-3


@pytest.mark.parametrize(("name", "stage"), [("inpainting", "background"), ("unconditional", "blend")])
def test_the_paper_preset_is_the_network_that_the_tool_checks_at_full_size(name, stage):
    with torch.device("meta"):
        options = dict(check["reference"](name).config)
    assert denoiser_config(options, None, stage, name) == PRESETS["paper"][stage].network


@pytest.mark.parametrize(("tokens", "heads", "max_scores"), [(64, 1, 1024), (37, 3, 600), (10, 2, 1)])
def test_attention_in_parts_matches_pytorch_with_its_gradients(tokens, heads, max_scores):
    *inputs, weight = np.random.default_rng(tokens).standard_normal((4, 2, tokens, heads, 8), np.float32)
    ours, pull_back = jax.vjp(jax.jit(lambda *parts: attend(*parts, max_scores)), *inputs)
    leaves = [torch.tensor(each, requires_grad=True) for each in inputs]
    theirs = torch.nn.functional.scaled_dot_product_attention(*(each.transpose(1, 2) for each in leaves)).transpose(
        1, 2
    )
    theirs.backward(torch.tensor(weight))
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)
    np.testing.assert_allclose(pull_back(weight), [each.grad for each in leaves], atol=1e-5)


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (4, {"latent_channels": 16, "shift_factor": 0.11, "use_quant_conv": False, "use_post_quant_conv": False}),
        (2, {"latent_channels": 2, "latents_mean": [1, -2], "latents_std": [0.5, 3], "mid_block_add_attention": False}),
        (1, {"use_quant_conv": False, "act_fn": "swish"}),
    ],
)
def test_any_kl_autoencoder_matches_diffusers_and_goes_back_to_it(levels, options, tmp_path):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * levels, "up_block_types": ["UpDecoderBlock2D"] * levels}
    model = diffusers.AutoencoderKL(block_out_channels=[8] * levels, norm_num_groups=2, **blocks, **options)
    model.save_pretrained(tmp_path / "theirs")
    import_diffusers("autoencoder", tmp_path / "theirs", tmp_path / "ours")
    export_diffusers("autoencoder", tmp_path / "ours", tmp_path / "back")
    pixels = np.random.default_rng(0).uniform(-1, 1, (1, 16, 24, 3)).astype(np.float32)
    wanted = pretrained["theirs"](model, pixels)
    found = pretrained["ours"](read_weights(tmp_path / "ours", "autoencoder"), pixels, wanted[0])
    assert max(pretrained["errors"](found, wanted)) < 2e-5
    back = diffusers.AutoencoderKL.from_pretrained(tmp_path / "back", low_cpu_mem_usage=False)
    assert pretrained["errors"](pretrained["theirs"](back, pixels), wanted) == [0, 0]
