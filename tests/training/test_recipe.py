"""The settings that decide quality: more losses, freezing, another stage's weights, and the best checkpoint."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from scipy import ndimage

from polyp_jax import train
from polyp_jax.data.pixels import resize
from polyp_jax.models.config import LdmAutoencoderConfig
from polyp_jax.models.networks import assemble, shapes_of
from polyp_jax.training import starting
from polyp_jax.training.adversarial import random_critic, realness, with_critic
from polyp_jax.training.calibration import with_measured_scale
from polyp_jax.training.evaluation import Evaluator
from polyp_jax.training.nearness import nearest, patch_in
from polyp_jax.training.perceptual import features, read_features
from polyp_jax.training.presets import PRESETS
from polyp_jax.training.step import Programs
from polyp_jax.weights.folder import Weights, read_weights
from polyp_metrics.errors import InputError


@pytest.fixture
def run(frames, tmp_path):
    def call(stage, settings, **options):
        (tmp_path / "run.toml").write_text(settings)
        train(stage, frames, tmp_path / "model", **{"preset": "tiny", "config": tmp_path / "run.toml"} | options)
        return tmp_path / "model"

    return call


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """Transformers' ResNet-18 with random weights and statistics, and a file of it under timm's names."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(layer_type="basic", hidden_sizes=[64, 128, 256], depths=[2, 2, 2])
    model, arrays = transformers.ResNetModel(config).eval(), {}
    names = {"embedder.embedder.convolution": "conv1", "embedder.embedder.normalization": "bn1", "layers.": ""}
    names |= {f"encoder.stages.{index}": f"layer{index + 1}" for index in range(3)}
    names |= {"shortcut.convolution": "downsample.0", "shortcut.normalization": "downsample.1"}
    for index in range(2):
        names |= {f"layer.{index}.convolution": f"conv{index + 1}", f"layer.{index}.normalization": f"bn{index + 1}"}
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.5, 1.5) if name.endswith(("weight", "var")) else (-0.3, 0.3)))
        for theirs, ours in names.items():
            name = name.replace(theirs, ours)
        arrays[name] = tensor.numpy()
    path = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    safetensors.numpy.save_file(arrays, path)
    return model, path


def test_the_perceptual_features_are_those_of_transformers_resnet(resnet):
    import torch

    pixels = np.random.default_rng(0).uniform(-1, 1, (2, 40, 48, 3)).astype(np.float32)
    standard = ((pixels + 1) / 2 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        theirs = resnet[0](torch.tensor(standard).float().permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
    ours = jax.jit(features)(read_features(str(resnet[1].parent)), pixels)
    for one, other in zip(ours[1:], theirs[1:], strict=True):
        np.testing.assert_allclose(one, other.permute(0, 2, 3, 1), rtol=1e-3, atol=1e-3)


def test_a_critic_changes_no_value_pulls_as_hard_as_its_weight_and_learns_by_the_hinge():
    critic = random_critic(jax.random.key(0))
    decoded, truth = jnp.asarray(np.random.default_rng(0).uniform(-1, 1, (2, 2, 16, 16, 3)), jnp.float32)

    def error(picture):
        return jnp.abs(picture - truth).mean((1, 2, 3))

    def hinge(arrays):
        wrong = jnp.maximum(0, 1 - realness(arrays, truth)) + jnp.maximum(0, 1 + realness(arrays, decoded))
        return wrong.mean((1, 2, 3)).sum() / 2

    def loss(arrays, picture):
        return with_critic(error, arrays, picture, truth, jnp.array([0.0, 0.25])).sum()

    value, (learnt, pull) = jax.jit(jax.value_and_grad(loss, (0, 1)))(critic, decoded)
    assert value == pytest.approx(np.abs(decoded - truth).mean((1, 2, 3)).sum())
    closer = np.sign(decoded - truth) / (16 * 16 * 3)
    np.testing.assert_allclose(pull[0], closer[0], rtol=1e-5)
    assert np.linalg.norm(pull[1] - closer[1]) == pytest.approx(0.25 * np.linalg.norm(closer[1]), rel=1e-4)
    score = jax.jit(realness)
    assert score(critic, decoded - 10 * (pull - closer))[1].sum() > score(critic, decoded)[1].sum()
    for name, expected in jax.jit(jax.grad(hinge))(critic).items():
        np.testing.assert_allclose(learnt[name], expected, atol=1e-5)


@pytest.mark.slow
def test_an_autoencoder_trains_with_both_judges_and_the_model_holds_neither(run, resnet, saved_state):
    out = run("autoencoder", f"steps = 3\nperceptual = 1\nperceptual_model = '{resnet[1]}'\nadversarial = 0.2")
    assert read_weights(out, "autoencoder").arrays.keys() == shapes_of(PRESETS["tiny"]["autoencoder"].network).keys()
    assert np.abs(saved_state(out, "autoencoder", 3)["['params']['critic.0.bias']"]).max() > 0


def test_the_paper_preset_says_so_when_it_must_do_without_its_perceptual_network(run, monkeypatch, tmp_path):
    def offline(name):
        raise InputError(f"{name}: out of reach")

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(starting, "read_features", offline)
    for settings in ("perceptual = 0.5", "perceptual_model = 'typo'"):
        with pytest.raises(InputError, match="the perceptual loss needs a ResNet-18"):
            run("autoencoder", settings, preset="paper")
    with pytest.raises(KeyboardInterrupt):
        run("autoencoder", "", preset="paper", progress=stop, notice=(notices := []).append)
    assert "no perceptual loss" in notices[0]
    settings = json.loads((tmp_path / "model/training/autoencoder/run.json").read_text())["settings"]
    assert (settings["perceptual"], settings["adversarial"]) == (0, 0.2)


def test_a_trained_autoencoder_gets_latents_of_spread_1_and_decodes_as_before():
    config, rng = LdmAutoencoderConfig((8, 8), 1, 4), np.random.default_rng(0)
    arrays = {name: rng.normal(0, 0.1, each.shape).astype(np.float32) for name, each in shapes_of(config).items()}
    pictures = rng.integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
    scaled = with_measured_scale(Weights(config, arrays), [{"pixels": pictures[:2]}, {"pixels": pictures[2:]}])

    def round_trip(config, arrays, pixels):
        network = assemble(config, arrays)
        return network.encode(pixels), network.decode(network.encode(pixels))

    before, after = (
        jax.jit(round_trip, static_argnums=0)(each, arrays, pictures / 127.5 - 1) for each in (config, scaled.config)
    )
    assert np.std(before[0]) < 0.5
    assert np.std(after[0]) == pytest.approx(1, rel=1e-3)
    np.testing.assert_allclose(after[1], before[1], atol=1e-5)


def test_an_inpainter_that_borrows_an_unconditional_unet_first_computes_what_that_did(random_model):
    lender = read_weights(random_model, "blend")
    weights = starting.borrowed(PRESETS["tiny"]["background"].network, lender)
    inputs = jnp.asarray(np.random.default_rng(0).normal(size=(1, 8, 8, 9)), jnp.float32)
    ours, theirs = (
        assemble(each.config, jax.device_put(dict(each.arrays))).unet.conv_in(given)
        for each, given in ((weights, inputs), (lender, inputs[..., :4]))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert weights.config.condition == "smooth"


def test_a_blend_stage_borrows_freezes_encodes_once_and_keeps_its_best(run, random_model, monkeypatch, logged):
    errors, score, encode, encoded = iter([0.5, 0.2, 0.4, 0.3, 0.6]), Evaluator.score, Programs.encode.func, []

    def planted(self, state):
        values, sheet = score(self, state)
        assert {"sample_error", "training_sample_error", "validation_loss"} == values.keys()
        return values | {"sample_error": next(errors)}, sheet

    monkeypatch.setattr(Evaluator, "score", planted)
    monkeypatch.setattr(Programs, "encode", property(lambda self: encoded.append(1) or encode(self)))
    settings = "steps = 10\nsave_every = 2\ninit_stage = 'boundary'\ncached_crops = 2\nweight_decay = 0.1\n"
    settings += "freeze = ['unet.down_blocks', '*.bias']\n"
    out = run("blend", settings + "keep = 'best'", init=random_model, notice=(notices := []).append, profile=True)
    assert len(encoded) == 3  # two crops of each of 11 frames, in batches of 8
    assert {path.name for path in (out / "training/blend/checkpoints").iterdir()} == {"4", "8", "10"}
    assert "blend: the model gets step 4, whose held-out samples were the best" in notices
    assert list((out / "training/blend/tensorboard").rglob("*.xplane.pb"))
    best, lender = read_weights(out, "blend"), read_weights(random_model, "boundary")
    assert best.steps == 4
    for name, first in lender.arrays.items():
        if name.startswith("unet.") and name != "unet.conv_in.kernel":
            frozen = name.startswith("unet.down_blocks.") or name.endswith(".bias")
            assert np.array_equal(best.arrays[name], first) == frozen, name
            assert np.abs(best.arrays[name] - first).max() < 0.02
    assert read_weights(run("blend", settings + "keep = 'last'", init=random_model), "blend").steps == 10
    assert len(logged(out, "blend", "sample_error")) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("freeze = ['encoder']", "has no 'encoder'; its parts are unet.conv_in, "),
        ("freeze = ['*']", "leaves nothing"),
        ("init_stage = 'background'", "needs an --init model that has a background stage"),
        ("init_stage = 'segmenter'", "init_stage"),
        ("dropout = 1", "dropout"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(run, settings, message):
    with pytest.raises(InputError, match=message):
        run("blend", settings)


def test_a_copy_of_a_training_frame_is_near_however_it_is_turned_or_lit_and_new_tissue_is_not():
    rng = np.random.default_rng(0)
    *frames, unseen = (
        np.repeat(128 + 600 * ndimage.gaussian_filter(rng.normal(size=(300, 384, 1)), (4, 4, 0)), 3, 2)
        .clip(0, 255)
        .astype(np.uint8)
        for _ in range(6)
    )
    hole = np.pad(np.ones((40, 40), bool), 12)

    def patch(frame):
        window = resize(np.ascontiguousarray(np.rot90(frame[101:229, 90:218])[::-1]), 64, 64)
        return patch_in((0.6 * window + 30).astype(np.uint8), hole, 128 / 384)

    copy, new = nearest([patch(frames[3]), patch(unseen)], frames)
    assert copy > 0.9 > 0.7 > new
    assert patch_in(unseen[:64, :64], np.pad(np.ones((4, 4), bool), 30), 128 / 384) is None
