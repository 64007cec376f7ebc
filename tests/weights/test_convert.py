import importlib.util
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from msgspec.structs import replace

import polyp_jax
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.models.config import DenoiserConfig, LdmAutoencoderConfig, UNetConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.weights.convert import export_diffusers, import_diffusers
from polyp_jax.weights.folder import Weights, read_weights, write_weights
from polyp_metrics.errors import InputError

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("diffusers"), reason="needs the torch extra")

WEIGHTS = "diffusion_pytorch_model.safetensors"
KL = LdmAutoencoderConfig((4, 4, 8), 1, 2, 3, scaling_factor=0.3)
VQ = LdmAutoencoderConfig((4, 4, 8), 1, 2, 3, 16)
INPAINTER = DenoiserConfig(UNetConfig((4, 8), 1, (1,), 4, 2, "resnet"), 3, "smooth", 32, 64, "v", (1e-5, 0.015))
BLENDER = replace(INPAINTER, unet=UNetConfig((4, 8), 1, (), 4, 2), condition="none", start=200)
CASES = [("autoencoder", KL), ("autoencoder", VQ), ("background", INPAINTER), ("blend", BLENDER)]


def exported(folder, stage, config):
    """Random weights, written to folder/ours and exported to folder/theirs."""
    rng = np.random.default_rng(0)
    arrays = {
        name: (name.endswith("scale") + rng.normal(0, 0.1, each.shape)).astype(np.float32)
        for name, each in shapes_of(config).items()
    }
    weights = Weights(config, arrays, 7, None if stage == "autoencoder" else "abc")
    write_weights(folder / "ours", stage, weights)
    export_diffusers(stage, folder / "ours", folder / "theirs")
    return weights


def imported(folder, stage="autoencoder", **options):
    import_diffusers(stage, folder / "theirs", folder / "back", **options)
    return read_weights(folder / "back", stage)


def identity(weights):
    return (
        weights.config,
        {name: each.tobytes() for name, each in weights.arrays.items()},
        weights.steps,
        weights.autoencoder,
    )


def edit_json(path, drop=None, **changes):
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != drop} | changes)
    )


def edit_weights(folder, change):
    path = folder / "theirs" / WEIGHTS
    safetensors.numpy.save_file(change(safetensors.numpy.load(path.read_bytes())), path)


def command(*arguments, **environment):
    line = [sys.executable, "-m", "polyp_jax", "convert", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(("stage", "config"), CASES)
def test_export_then_import_returns_the_same_weights_and_settings(stage, config, tmp_path):
    weights = exported(tmp_path, stage, config)
    assert identity(imported(tmp_path, stage)) == identity(weights)


@pytest.mark.parametrize(("fields", "version"), [({}, 1), ({"sampling_steps": 4}, 2), ({"first_guess": "folds"}, 2)])
def test_only_an_export_that_the_first_release_cannot_read_is_marked_newer(fields, version, tmp_path):
    exported(tmp_path, "background", config := replace(INPAINTER, **fields))
    assert json.loads((tmp_path / "theirs/config.json").read_text())["_polyp_jax"]["version"] == version
    assert imported(tmp_path, "background").config == config


@pytest.mark.parametrize("seed", range(6))
@needs_torch
def test_any_unet_survives_being_loaded_and_saved_by_diffusers(seed, tmp_path):
    import diffusers

    rng = np.random.default_rng(seed)
    widths = tuple(4 * int(each) for each in rng.integers(1, 4, rng.integers(2, 4)))
    attending = tuple(level for level in range(len(widths)) if rng.random() < 0.5)
    unet = UNetConfig(widths, 1, attending, 4, 2, ["conv", "resnet"][seed % 2])
    weights = exported(tmp_path, "boundary", replace(INPAINTER, unet=unet))
    model, found = diffusers.UNet2DModel.from_pretrained(tmp_path / "theirs", output_loading_info=True)
    assert not any(found.values())
    scheduler = diffusers.DDIMScheduler.from_pretrained(tmp_path / "theirs")
    assert scheduler.config.prediction_type == "v_prediction"
    np.testing.assert_allclose(scheduler.betas, np.linspace(1e-5**0.5, 0.015**0.5, 1000) ** 2, rtol=1e-5)
    model.save_pretrained(tmp_path / "again" / "theirs")
    assert identity(imported(tmp_path / "again", "boundary")) == identity(weights)


@needs_torch
def test_a_bin_with_the_older_attention_names_is_read_from_a_subfolder(tmp_path):
    import diffusers
    import torch

    weights = exported(tmp_path, "autoencoder", VQ)
    state = diffusers.VQModel.from_pretrained(tmp_path / "theirs").state_dict()
    for new, old in {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}.items():
        state = {name.replace(new, old): each for name, each in state.items()}
    (vqvae := tmp_path / "theirs" / "vqvae").mkdir()
    (tmp_path / "theirs" / "config.json").rename(vqvae / "config.json")
    torch.save(state, vqvae / "diffusion_pytorch_model.bin")
    (tmp_path / "theirs" / "model_index.json").write_text(
        '{"_class_name": "LDMPipeline", "vqvae": ["diffusers", "VQModel"]}'
    )
    with pytest.raises(InputError, match=r"whole pipeline.*--subfolder \(vqvae\)"):
        imported(tmp_path)
    assert identity(imported(tmp_path, subfolder="vqvae")) == identity(weights)


@needs_torch
def test_a_bin_that_is_not_plain_tensors_is_refused(tmp_path):
    import torch

    exported(tmp_path, "autoencoder", KL)
    (tmp_path / "theirs" / WEIGHTS).unlink()
    path = tmp_path / "theirs" / "diffusion_pytorch_model.bin"
    for content, message in [(torch.nn.Linear(1, 1), "not safe to load"), ({"state_dict": {}}, "not a state dict")]:
        torch.save(content, path)
        with pytest.raises(InputError, match=message):
            imported(tmp_path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        imported(tmp_path)


def test_a_bin_without_torch_names_the_extra(tmp_path, monkeypatch):
    exported(tmp_path, "autoencoder", KL)
    (tmp_path / "theirs" / WEIGHTS).rename(tmp_path / "theirs" / "diffusion_pytorch_model.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install '\.\[torch\]'"):
        imported(tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_is_widened_exactly(dtype, tmp_path):
    weights = exported(tmp_path, "autoencoder", KL)
    edit_weights(tmp_path, lambda state: {name: each.astype(dtype) for name, each in state.items()})
    for name, array in imported(tmp_path).arrays.items():
        np.testing.assert_array_equal(array, weights.arrays[name].astype(dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("config", "given", "used"), [(VQ, {"scaling_factor": 0.18215}, 1), (VQ, {}, 1), (KL, {}, 0.18215)]
)
def test_a_scaling_factor_that_was_not_in_the_file_is_reported(config, given, used, tmp_path):
    exported(tmp_path, "autoencoder", config)
    edit_json(tmp_path / "theirs" / "config.json", "scaling_factor", **given)
    [note] = import_diffusers("autoencoder", tmp_path / "theirs", tmp_path / "back")
    assert f"using {used}" in note
    assert read_weights(tmp_path / "back", "autoencoder").config.scaling_factor == used


def test_a_foreign_unet_takes_its_pipelines_scheduler(tmp_path):
    exported(tmp_path, "blend", BLENDER)
    edit_json(tmp_path / "theirs" / "config.json", "_polyp_jax")
    (scheduler := tmp_path / "scheduler" / "scheduler_config.json").parent.mkdir()
    (tmp_path / "theirs" / scheduler.name).rename(scheduler)
    config = imported(tmp_path, "blend").config
    assert (config.betas, config.prediction, config.window) == ((1e-5, 0.015), "v", 32)
    edit_json(scheduler, "beta_schedule")
    with pytest.raises(InputError, match="beta_schedule is 'linear'"):
        imported(tmp_path, "blend")
    scheduler.unlink()
    assert "no scheduler" in import_diffusers("blend", tmp_path / "theirs", tmp_path / "other")[0]


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        (0, {"block_out_channels": [4, 4, 8, 8]}, "down_block_types"),
        (0, {"latents_mean": [0.1, 0.2]}, "need 3 values"),
        (0, {"latents_std": [1, 0, 1]}, "latents_std"),
        (1, {"shift_factor": 0.1}, "no shift"),
        (0, {"norm_num_groups": 3}, "multiples of the 3 groups"),
        (0, {"latent_channels": 4}, "do not fit config.json"),
        (0, {"layers_per_block": "two"}, "layers_per_block"),
        (0, {"_class_name": "AutoencoderTiny"}, "holds AutoencoderTiny"),
        (0, {"_polyp_jax": {"version": 3}}, "newer than this release"),
        (1, {"vq_embed_dim": 8}, "vq_embed_dim is 8"),
        (1, {"down_block_types": ["AttnDownEncoderBlock2D"] * 3}, "down_block_types"),
        (2, {"flip_sin_to_cos": False}, "flip_sin_to_cos is False"),
        (2, {"upsample_type": "conv"}, "upsample_type is 'conv'"),
        (2, {"attention_head_dim": 2}, "no longer describes"),
        (3, {"downsample_padding": 0}, "downsample_padding is 0"),
        (3, {"in_channels": 7}, "takes 7 channels, and the blend stage gives it 3"),
    ],
)
def test_a_network_that_we_would_compute_differently_is_refused(case, changes, message, tmp_path):
    exported(tmp_path, *CASES[case])
    edit_json(tmp_path / "theirs" / "config.json", **changes)
    with pytest.raises(InputError, match=message):
        imported(tmp_path, CASES[case][0])
    assert not (tmp_path / "back").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"loss.logvar": np.zeros(1, np.float32)}, "no place for loss.logvar"),
        (lambda state: state | {"quant_conv.bias": np.full(6, np.nan, np.float32)}, "not all finite"),
        (lambda state: state | {"quant_conv.bias": np.ones(6, np.int8)}, "holds int8"),
        (lambda state: {name: each for name, each in state.items() if name != "quant_conv.bias"}, "bias is absent"),
    ],
)
def test_tensors_that_do_not_fit_are_named(change, message, tmp_path):
    exported(tmp_path, "autoencoder", KL)
    edit_weights(tmp_path, change)
    with pytest.raises(InputError, match=message):
        imported(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (WEIGHTS, b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (WEIGHTS, b"", "damaged"),
        ("config.json", b"[1]", "damaged"),
    ],
)
def test_a_damaged_file_is_named(name, content, message, tmp_path):
    exported(tmp_path, "autoencoder", KL)
    (tmp_path / "theirs" / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        imported(tmp_path)


def test_a_command_can_be_repeated_but_overwrites_nothing(tmp_path, random_model):
    weights = exported(tmp_path, "autoencoder", KL)
    export_diffusers("autoencoder", tmp_path / "ours", tmp_path / "theirs")
    import_diffusers("autoencoder", tmp_path / "theirs", tmp_path / "ours")
    exported(other := tmp_path / "other", "autoencoder", VQ)
    with pytest.raises(InputError, match="already has another autoencoder"):
        import_diffusers("autoencoder", other / "theirs", tmp_path / "ours")
    with pytest.raises(InputError, match="already holds"):
        import_diffusers("autoencoder", other / "theirs", other)
    with pytest.raises(InputError, match="diffusers"):
        import_diffusers("autoencoder", other / "ours", other / "theirs2")
    for out in (tmp_path / "theirs", tmp_path / "ours"):
        with pytest.raises(InputError, match="already holds"):
            export_diffusers("autoencoder", other / "ours", out)
    with pytest.raises(InputError, match="no class for this autoencoder"):
        export_diffusers("autoencoder", random_model, tmp_path / "patch")
    assert identity(read_weights(tmp_path / "ours", "autoencoder")) == identity(imported(tmp_path)) == identity(weights)


def test_a_hub_name_is_downloaded(tmp_path):
    pytest.importorskip("huggingface_hub")
    weights = exported(tmp_path, "autoencoder", VQ)
    files = {f"/lab/ldm/resolve/main/vqvae/{path.name}": path.read_bytes() for path in (tmp_path / "theirs").iterdir()}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in files else 404)
            if self.path not in files:
                self.send_header(
                    "X-Error-Code", "EntryNotFound" if self.path.startswith("/lab/ldm/") else "RepoNotFound"
                )
            self.send_header("Content-Length", len(files.get(self.path, b"")))
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{len(self.path)}"')
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        found, missing = (
            command("import", "autoencoder", name, "--subfolder", "vqvae", "--out", tmp_path / "back", **hub)
            for name in ("lab/ldm", "lab/typo")
        )
        server.shutdown()
    assert found.returncode == 0, found.stderr
    assert identity(read_weights(tmp_path / "back", "autoencoder")) == identity(weights)
    assert missing.returncode == 2 and "Traceback" not in missing.stderr
    assert "lab/typo: no such folder, and the Hugging Face Hub answers 404" in missing.stderr


@pytest.mark.parametrize("config", [VQ, pytest.param(KL, marks=pytest.mark.slow)])
def test_an_imported_autoencoder_trains_a_denoiser_and_edits_while_staying_frozen(config, small_frames, tmp_path):
    exported(tmp_path, "autoencoder", config)
    before, model = imported(tmp_path), tmp_path / "back"
    (settings := tmp_path / "small.toml").write_text("[background.network.unet]\nwidths = [16]")
    polyp_jax.train("background", small_frames, model, preset="tiny", steps=2, config=settings)
    background = read_weights(model, "background")
    assert (background.steps, background.autoencoder) == (2, before.digest)
    assert identity(read_weights(model, "autoencoder")) == identity(before)

    blender = replace(background.config, condition="none")
    write_weights(model, "boundary", background)
    write_weights(model, "blend", Weights(blender, {name: np.zeros(a.shape) for name, a in shapes_of(blender).items()}))
    image, mask = synthetic_frame(0)
    edited = polyp_jax.Editor(model).edit(image, mask, remove=True)
    assert (edited.image != image).any(-1)[mask].mean() > 0.9
    assert (edited.image == image).all(-1).mean() > 0.5
