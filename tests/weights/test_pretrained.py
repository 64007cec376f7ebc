"""The `sd` preset, with a small autoencoder of factor 8 in place of the Hub's."""

import msgspec
import numpy as np
import pytest
from etils import epath

import polyp_jax
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.models.config import LdmAutoencoderConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.training import tasks
from polyp_jax.weights.convert import export_diffusers
from polyp_jax.weights.folder import DENOISERS, STAGES, Weights, read_weights, write_weights
from polyp_metrics.errors import InputError

F8 = LdmAutoencoderConfig((4, 4, 4, 4), 1, 2, 5, shift_factor=0.1, without=("attention",))
SMALL = """
crop = 32
resolution = 64
quick_compile = true
[network]
window = 32
resolution = 64
unet = {widths = [8], blocks = 1, attention_levels = [], head_width = 8, groups = 2}
"""


@pytest.fixture
def pretrained(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    arrays = {
        name: np.float32(name.endswith("scale") + rng.normal(0, 0.1, each.shape))
        for name, each in shapes_of(F8).items()
    }
    write_weights(tmp_path / "ours", "autoencoder", weights := Weights(F8, arrays))
    export_diffusers("autoencoder", tmp_path / "ours", tmp_path / "hub")
    monkeypatch.setitem(tasks.PRETRAINED_AUTOENCODERS, "sd", str(tmp_path / "hub"))
    return weights


def job(stages, out):
    return tasks.prepare_job(tasks.Request(stages, epath.Path(out), "sd", None, None, "auto", {}))


def test_all_keeps_the_pretrained_autoencoder_and_fits_the_denoisers_to_it(pretrained, tmp_path):
    found = job(STAGES, tmp_path / "new")
    assert [task.stage for task in found.tasks] == [*DENOISERS, "segmenter"]
    assert found.copies["autoencoder"].digest == found.autoencoder.digest == pretrained.digest
    assert {(task.settings.network.factor, task.settings.network.latent_channels) for task in found.tasks[:3]} == {
        (8, 5)
    }


def test_training_the_autoencoder_starts_from_the_pretrained_one(pretrained, tmp_path):
    [task] = job(["autoencoder"], tmp_path / "new").tasks
    assert (task.init.digest, task.settings.network) == (pretrained.digest, F8)


def test_without_the_hub_an_imported_autoencoder_serves_and_the_message_says_so(pretrained, tmp_path):
    (tmp_path / "hub" / "config.json").unlink()
    assert job(["blend"], tmp_path / "ours").autoencoder.digest == pretrained.digest
    with pytest.raises(InputError, match=r"sd preset needs.*convert import autoencoder FOLDER --out"):
        job(["blend"], tmp_path / "new")


def test_a_config_of_the_first_release_is_written_as_it_was():
    fields = '"widths":[128,256,512],"blocks":2,"groups":32,"latent_channels":3,"codebook":0,"scaling_factor":1.0'
    assert msgspec.json.encode(LdmAutoencoderConfig()).decode() == f'{{"kind":"ldm",{fields}}}'


@pytest.mark.slow
def test_sd_trains_its_three_denoisers_and_edits(pretrained, small_frames, tmp_path):
    (settings := tmp_path / "small.toml").write_text(SMALL)
    for stage in DENOISERS:
        polyp_jax.train(stage, small_frames, tmp_path / "sd", preset="sd", steps=2, batch_size=1, config=settings)
        weights = read_weights(tmp_path / "sd", stage)
        assert (weights.steps, weights.autoencoder) == (2, pretrained.digest)
    image, mask = synthetic_frame(0)
    edited = polyp_jax.Editor(tmp_path / "sd", method="paper").edit(image, mask, scale=0.8)
    assert 0.55 < edited.mask.sum() / mask.sum() < 0.75
    assert (edited.image != image).any(-1)[mask].mean() > 0.8 and (edited.image == image).all(-1).mean() > 0.5
