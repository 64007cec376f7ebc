"""What `train` decides before it trains. Each call here ends when a stage is about to take its first step."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from polyp_jax import train
from polyp_jax.data.synthetic import write_synthetic
from polyp_jax.models.config import LdmAutoencoderConfig
from polyp_jax.runtime.hosts import join_hosts
from polyp_jax.runtime.locks import locked
from polyp_jax.training.mesh import check_batch
from polyp_jax.training.presets import PRESETS, resolve_settings
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.folder import STAGES, has_stage, read_weights, write_weights
from polyp_jax.weights.seen import read_seen
from polyp_metrics.errors import InputError

STORED = Path(__file__).parents[1] / "stored"


class Began(Exception):
    pass


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def begin(frames, out):
    """Gives the first stage that has work to do, the step that it starts from, and the notices."""

    def call(stage, data=frames, **options):
        notices = []

        def stop(now):
            if now.step < now.steps:
                raise Began(now.stage, now.step)

        try:
            train(stage, data, out, **{"preset": "tiny"} | options, progress=stop, notice=notices.append)
        except Began as began:
            return *began.args, "\n".join(notices)
        return None, None, "\n".join(notices)

    return call


@pytest.fixture
def refused(begin, out):
    """Checks the message, and that no file was made or changed."""

    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file() and path.name != ".lock"}

    def call(message, stage, **options):
        before = out.exists(), contents()
        with pytest.raises(InputError, match=message):
            begin(stage, **options)
        assert (out.exists(), contents()) == before

    return call


@pytest.fixture
def trained(reference_run, out):
    return shutil.copytree(reference_run, out)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[segmenter]\ncrop = 36", "segmenter stage: the crop, 36"),
        ("[boundary]\nlerning_rate = 1", "unknown field `lerning_rate`"),
        ("[blend]\naccumulate = 3", "multiple of accumulate"),
        ("learning_rate = inf", "learning_rate"),
        ("[blend.network]\ncondition = 'smooth'", "it needs an unconditional denoiser"),
        ("[segmenter.network]\nkind = 'patch'", "it needs a segmenter"),
        ("[boundary.network]\nlatent_channels = 5", "takes 5 latent channels"),
        ("steps: 3", "not a TOML file"),
    ],
)
def test_a_bad_setting_of_a_late_stage_is_found_before_the_first_begins(refused, tmp_path, settings, message):
    (tmp_path / "bad.toml").write_text(settings)
    refused(message, "all", config=tmp_path / "bad.toml")


def test_bad_options_leave_nothing_behind(refused, frames, random_model, tmp_path):
    refused("unknown stage", "vae")
    refused("unknown preset", "all", preset="huge")
    refused("needs 6000 devices", "all", mesh="2x3000")
    refused("steps", "all", steps=0)
    refused("there is no such folder", "all", init=tmp_path / "typo")
    refused("it has no config.json", "all", init=frames)
    refused("local folder or gs://", "all", init="s3://lab/model")
    write_weights(tmp_path / "part", "segmenter", read_weights(random_model, "segmenter"))
    refused("has no autoencoder or blend", "blend", init=tmp_path / "part")
    (tmp_path / "wide.toml").write_text("[segmenter.network]\nwidths = [16, 16]")
    refused("do not fit", "all", init=random_model, config=tmp_path / "wide.toml")
    data = shutil.copytree(frames, tmp_path / "frames")
    (data / "images/synthetic-9.png").write_bytes(b"cut short")
    refused(r"synthetic-9\.png: not a readable", "all", data=data)


def test_a_batch_that_the_devices_cannot_share_gets_the_next_that_they_can():
    check_batch(48, 3, 8)
    with pytest.raises(InputError, match="8 devices times 3 accumulation steps; try --batch-size 48"):
        check_batch(30, 3, 8)


@pytest.mark.parametrize(
    "arguments", [(None, 2, 0), ("auto", 2), ("127.0.0.1", 2, 0), ("127.0.0.1:99999", 2, 0), ("127.0.0.1:1", 2, 2)]
)
def test_half_given_hosts_are_refused(arguments, monkeypatch):
    monkeypatch.delattr("jax.distributed.initialize")
    with pytest.raises(InputError, match="coordinator"):
        join_hosts(*arguments)


@pytest.mark.parametrize("name", ["config.json", "segmenter.safetensors", "training/blend/log.jsonl"])
def test_files_of_the_user_are_never_overwritten(refused, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"mine": true}')
    refused("another --out", "all")


def test_a_model_that_was_not_trained_in_the_folder_is_never_overwritten(refused, random_model, out):
    shutil.copytree(random_model, out)
    for stage in ("autoencoder", "background", "all"):
        refused("was not trained in this folder", stage)
    refused("both --init and --out", "segmenter", init=out)


def test_weights_put_in_place_of_those_of_a_run_are_never_overwritten(refused, trained, random_model):
    write_weights(trained, "autoencoder", read_weights(random_model, "autoencoder"))
    refused("has changed since", "autoencoder", steps=50)


def test_a_second_command_on_a_folder_is_refused(refused, begin, out):
    with locked(out):
        refused("another command is writing", "autoencoder")
    assert begin("autoencoder") == ("autoencoder", 0, "")
    with locked(out):
        refused("another command is writing", "segmenter")


def test_a_finished_run_does_nothing_and_a_longer_one_continues(begin, refused, trained, frames, tmp_path):
    moved = shutil.copytree(frames, tmp_path / "elsewhere")
    assert begin("autoencoder", steps=40, data=moved) == begin("autoencoder", steps=7) == (None, None, "")
    assert begin("autoencoder", steps=41) == ("autoencoder", 40, "")
    shutil.rmtree(trained / "training/autoencoder/checkpoints")
    assert begin("autoencoder", steps=40) == (None, None, "")
    refused("no checkpoint to continue from", "autoencoder", steps=41)


def test_another_run_in_the_same_folder_is_refused(refused, trained, frames, random_model, tmp_path):
    refused(r"seed \(was 0, is 1\)", "all", seed=1)
    refused(r"batch_size \(was 8, is 16\)", "autoencoder", batch_size=16, steps=40)
    refused("the network", "autoencoder", preset="compact")
    refused("the --init model", "autoencoder", init=random_model)
    data = shutil.copytree(frames, tmp_path / "frames")
    shutil.copy(data / "masks/synthetic-1.png", data / "masks/synthetic-2.png")
    refused("the training frames", "autoencoder", data=data)
    record = trained / "training/autoencoder/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 3, "more": 1}))
    refused("format version 3 is newer", "autoencoder")


@pytest.fixture
def first_release_run(out):
    """Puts in place a record that the first release wrote for the `compact` preset. Gives its frames and its path."""

    def place(stage, name):
        folder, model = out / "training" / stage, STORED / "1/model"
        # Any checkpoint will do, since none is read before the first report.
        shutil.copytree(model / "training/autoencoder/checkpoints", folder / "checkpoints")
        record = json.loads((STORED / f"1-compact/{name}.json").read_text())
        if record["autoencoder"]:
            write_weights(out, "autoencoder", autoencoder := read_weights(model_folder.BUNDLED, "autoencoder"))
            record["autoencoder"] = autoencoder.digest
        else:
            model_folder.write_config(out, model_folder.ModelConfig())
        (folder / "run.json").write_text(json.dumps(record))
        return STORED / "1/frames", folder / "run.json"

    return place


@pytest.mark.parametrize("init", [None, "bundled"])
@pytest.mark.parametrize("stage", ["background", "segmenter"])
def test_a_first_release_run_of_the_compact_preset_keeps_its_settings(begin, refused, first_release_run, stage, init):
    data, path = first_release_run(stage, f"{stage}-tuned" if init else stage)
    before, command = json.loads(path.read_text()), {"data": data, "preset": "compact", "init": init}
    refused("other settings: .*seed", stage, **command, seed=1)
    refused(r"batch_size \(was 8, is 12\)", stage, **command, batch_size=12)
    for _ in range(2):  # the second time, from the record that the first one wrote
        assert begin(stage, **command)[:2] == (stage, 20)
        now = json.loads(path.read_text())
        added = {name: value for name, value in now["settings"].items() if name not in before["settings"]}
        assert now == before | {"settings": before["settings"] | added, "version": 2}
        assert {name for name, value in added.items() if value} == {"keep", "perceptual_model"}
        assert added["keep"] == "last"


def test_a_first_release_run_knows_the_bundled_weights_that_have_since_changed(
    begin, refused, first_release_run, random_model, monkeypatch
):
    data, _ = first_release_run("segmenter", "segmenter-tuned")
    refused("the --init model", "segmenter", data=data, preset="compact", init=random_model)
    monkeypatch.setattr(model_folder, "BUNDLED", random_model)
    assert begin("segmenter", data, preset="compact", init="bundled")[:2] == ("segmenter", 20)


def test_a_new_run_takes_the_present_compact_preset(begin, out):
    for stage in ("background", "segmenter"):
        begin(stage, preset="compact")
    background, segmenter = (
        json.loads((out / "training" / stage / "run.json").read_text())["settings"]
        for stage in ("background", "segmenter")
    )
    assert [background[key] for key in ("structure", "batch_size", "ema")] == [10, 12, 0.997]
    assert (background["network"]["betas"], background["network"]["window"]) == ([0.002, 0.03], 128)
    assert (segmenter["batch_size"], segmenter["learning_rate"]) == (12, 1.2e-3)
    for stage in ("blend", "boundary"):
        other = PRESETS["compact"][stage]
        assert (other.structure, other.batch_size, other.network.betas, other.network.window) == (
            0,
            8,
            (1e-5, 0.015),
            192,
        )


def test_the_compact_preset_keeps_a_batch_of_8_where_12_cannot_be_split(begin, out, tmp_path, monkeypatch):
    (tmp_path / "eight.toml").write_text("accumulate = 8")
    assert resolve_settings("background", "compact", tmp_path / "eight.toml").batch_size == 8
    monkeypatch.setattr("jax.device_count", lambda: 8)
    begin("background", preset="compact")
    settings = json.loads((out / "training/background/run.json").read_text())["settings"]
    assert (settings["batch_size"], settings["structure"]) == (8, 10)


def test_a_run_that_saved_nothing_is_replaced_by_one_with_other_settings(begin):
    assert begin("segmenter", seed=1) == begin("segmenter", seed=2) == ("segmenter", 0, "")


def test_an_autoencoder_that_denoisers_depend_on_stays_as_it_is(begin, refused, trained, random_model):
    start = shutil.copytree(random_model, trained.with_name("start"))
    write_weights(trained, "blend", read_weights(start, "blend"))
    refused(r"denoisers there \(blend\) work only with it", "autoencoder", steps=50)
    (trained / "blend.safetensors").unlink()
    assert begin("all", steps=50)[:2] == ("autoencoder", 40)
    shutil.copytree(trained / "training/autoencoder", trained / "training/boundary")
    refused("training/boundary/run.json: this folder holds a run with other settings", "all", steps=50)


def test_all_keeps_an_imported_autoencoder_frozen(begin, random_model, out):
    write_weights(out, "autoencoder", read_weights(random_model, "autoencoder"))
    stage, _, notices = begin("all")
    assert stage == "background"
    assert "keeping the autoencoder" in notices


def test_a_denoiser_with_no_autoencoder_takes_the_bundled_one(begin, refused, random_model, out, monkeypatch):
    monkeypatch.setattr(model_folder, "BUNDLED", random_model)
    refused("polyp-jax train autoencoder", "background", preset="paper")
    assert "the bundled one is copied there" in begin("background")[2]
    assert [stage for stage in STAGES if has_stage(out, stage)] == ["autoencoder"]
    assert read_weights(out, "autoencoder").digest == read_weights(random_model, "autoencoder").digest
    assert begin("background") == ("background", 0, "")


def test_a_tuned_model_is_not_mistaken_for_the_bundled_one(begin, out):
    begin("blend", init="bundled", preset="compact")
    first, *rest = model_folder.read_config(out).notes
    assert "fine-tuned" in first and tuple(rest) == model_folder.read_config(model_folder.BUNDLED).notes


def test_a_segmenter_remembers_the_frames_that_it_and_its_start_were_trained_on(begin, out):
    begin("segmenter", init="bundled", preset="compact")
    assert len(set(read_seen(out)) - set(read_seen(model_folder.BUNDLED))) == 11
    assert set(read_seen(out)) > set(read_seen(model_folder.BUNDLED)) != set()


def test_a_set_with_no_held_out_frame_gets_a_notice(begin, tmp_path):
    write_synthetic(tmp_path / "few", 3, 64, 80)
    assert "none of the 3 frames is held out" in begin("segmenter", tmp_path / "few")[2]


def test_init_makes_a_whole_model_whose_stages_can_be_tuned_in_turn(begin, random_model, out, monkeypatch):
    monkeypatch.setattr(model_folder, "BUNDLED", random_model)
    assert begin("background", init="bundled") == ("background", 0, "")
    assert [stage for stage in STAGES if not has_stage(out, stage)] == ["background"]
    assert begin("blend", init="bundled") == ("blend", 0, "")


def test_denoisers_of_another_autoencoder_are_not_copied(begin, random_model, out):
    assert begin("autoencoder", init=random_model)[2].count("belongs to another autoencoder") == 3
    assert [stage for stage in STAGES if has_stage(out, stage)] == ["segmenter"]


def test_a_denoiser_that_cannot_read_the_latents_of_the_folder_is_refused(refused, random_model, out):
    from polyp_jax.models.networks import shapes_of

    weights = read_weights(random_model, "autoencoder")
    config = type(weights.config)(8, 1, latent_channels=3)
    arrays = {name: weights.arrays[name][tuple(map(slice, each.shape))] for name, each in shapes_of(config).items()}
    write_weights(out, "autoencoder", replace(weights, config=config, arrays=arrays))
    refused("takes 4 latent channels, but the autoencoder of .* has 3", "blend", init=random_model)


def test_settings_come_from_the_preset_then_the_file_then_the_flags(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text(
        "steps = 7\nseed = 3\n[blend]\nsteps = 9\n[autoencoder.network]\nkind = 'ldm'", encoding="utf-8-sig"
    )
    blend = resolve_settings(
        "blend", "tiny", file, autoencoder=PRESETS["compact"]["autoencoder"].network, seed=5, steps=None
    )
    assert (blend.steps, blend.seed, blend.batch_size, blend.network.latent_channels) == (9, 5, 8, 8)
    assert resolve_settings("autoencoder", "tiny", file).network == LdmAutoencoderConfig()
    tuned = resolve_settings("background", "compact", network=PRESETS["paper"]["background"].network)
    assert tuned.resolution == 512


@pytest.mark.parametrize(("stage", "own"), [("segmenter", 11), ("background", 0)])
def test_the_model_folder_records_the_frames_that_its_segmenter_has_seen(begin, out, stage, own):
    begin(stage, init="bundled", preset="compact", batch_size=1)
    assert len(set(read_seen(out)) - set(read_seen(model_folder.BUNDLED))) == own and set(read_seen(out)) >= set(
        read_seen(model_folder.BUNDLED)
    )
