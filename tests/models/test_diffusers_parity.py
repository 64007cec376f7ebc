"""The comparisons of tools/checks/check_diffusers.py, at a small width."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the torch extra")
pytest.importorskip("diffusers", reason="needs the torch extra")

from polyp_jax.models.attention import attend  # noqa: E402
from polyp_jax.models.networks import assemble  # noqa: E402
from polyp_jax.training.settings import PRESETS  # noqa: E402
from polyp_jax.weights.convert import import_diffusers  # noqa: E402
from polyp_jax.weights.diffusers_configs import denoiser_config  # noqa: E402
from polyp_jax.weights.folder import read_weights  # noqa: E402

check = runpy.run_path(str(Path(__file__).parents[2] / "tools/checks/check_diffusers.py"))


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
