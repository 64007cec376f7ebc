"""The same run on one device, on eight, and on two processes."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from polyp_jax.weights.folder import read_weights

SLICES = "training on 4 x CPU, in 2 slices and 2 processes"


@pytest.fixture(scope="module")
def ten_steps(launch, frames, random_model, tmp_path_factory):
    """Of SGD on a U-Net that has a stride-2 convolution, from weights of which none is zero."""
    folder = tmp_path_factory.mktemp("meshes")
    common = 'optimizer = "sgd"\nlearning_rate = 0.1\nwarmup = 1\nsteps = 10\nbatch_size = 16\nlog_every = 1\n'

    def run(name, *options, extra="", says="", **how):
        (folder / "sgd.toml").write_text(common + extra)
        arguments = ["train", "background", frames, "--preset", "tiny", "--config", folder / "sgd.toml", *options]
        for status, output in launch(*arguments, "--init", random_model, "--out", folder / name, **how):
            assert status == 0 and says in output, output
        return folder / name

    return run


@pytest.fixture(scope="module")
def one_device(ten_steps):
    return ten_steps("one")


@pytest.fixture
def assert_same_run(one_device, random_model, saved_state, logged):
    def check(out):
        ours, theirs = (saved_state(each, "background", 10) for each in (out, one_device))
        first = read_weights(random_model, "background").arrays
        strided = "unet.down_blocks.0.downsamplers.0.conv.kernel"
        moved = np.abs(theirs[f"['params']['{strided}']"] - first[strided]).max()
        assert moved > 1e-4
        assert ours.keys() == theirs.keys()
        for name in theirs:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=2e-7, err_msg=name)
        assert len(logged(out, "background")) == 10
        for name in ("loss", "validation_loss", "sample_error"):
            np.testing.assert_allclose(logged(out, "background", name), logged(one_device, "background", name), 1e-5)
        exported, expected = (read_weights(each, "background").arrays for each in (out, one_device))
        np.testing.assert_allclose(exported[strided], expected[strided], atol=2e-7)

    return check


@pytest.mark.parametrize("mesh", [pytest.param("data", marks=pytest.mark.slow), "fsdp"])
def test_eight_devices_train_as_one_does(ten_steps, assert_same_run, mesh):
    assert_same_run(ten_steps(mesh, "--mesh", mesh, devices=8))


def test_two_processes_train_as_one_does_and_each_reads_its_own_rows(ten_steps, assert_same_run, tmp_path):
    out = ten_steps("hosts", "--mesh", "fsdp", scripts=[{"rows": tmp_path / "0"}, {"rows": tmp_path / "1"}])
    assert_same_run(out)
    for index, rows in enumerate([range(8), range(8, 16)]):
        drawn = np.loadtxt(tmp_path / str(index), int)
        assert sorted(drawn[drawn[:, 0] == 9, 1]) == list(rows)
    assert len(list((out / "training/background/tensorboard").iterdir())) == 1


def test_two_slices_of_two_devices_train_as_one_device_does(ten_steps, assert_same_run):
    out = ten_steps("slices", "--mesh", "fsdp", "--workers", 1, devices=2, scripts=[{"slices": True}] * 2, says=SLICES)
    assert_same_run(out)
    shardings = (out / "training/background/checkpoints/10/default/_sharding").read_text().replace("\\", "")
    assert '"shape": [2, 2]' in shardings


@pytest.mark.slow
def test_accumulating_and_rematerialising_on_a_mixed_mesh_change_nothing(ten_steps, assert_same_run):
    assert_same_run(ten_steps("mixed", "--mesh", "2x4", extra="accumulate = 2\nremat = true\n", devices=8))


@pytest.mark.slow
def test_dropout_and_min_snr_change_the_losses_and_the_mesh_does_not(ten_steps, one_device, logged):
    extra = "dropout = 0.1\nmin_snr = 5\n"
    one, two = (logged(ten_steps(f"dropout-{count}", extra=extra, devices=count), "background") for count in (1, 2))
    np.testing.assert_allclose(one, two, 1e-5)
    assert not np.allclose(one, logged(one_device, "background"), 1e-2)


def test_fully_sharded_state_is_an_eighth_on_each_device():
    code = """
import collections, json, jax
from polyp_jax.training.mesh import make_mesh
from polyp_jax.training.presets import PRESETS
from polyp_jax.training.step import Programs, count_parameters

def programs(settings, layout):
    return Programs(settings, None, None, make_mesh(layout, count_parameters(settings.network)))

tiny = programs(PRESETS["tiny"]["autoencoder"], "fsdp")
state, held = jax.tree.leaves(tiny.start(tiny.random_params(), {})), collections.Counter()
for shard in (shard for array in state for shard in array.addressable_shards):
    held[shard.device] += shard.data.nbytes / sum(array.nbytes for array in state)
paper = jax.tree.leaves(programs(PRESETS["paper"]["background"], "auto").abstract_state)
part = sum(jax.ShapeDtypeStruct(each.sharding.shard_shape(each.shape), each.dtype).size for each in paper)
print(json.dumps([*held.values(), part / (4 * 387_245_827)]))
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    shares = json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert shares == pytest.approx([1 / 8] * 9, rel=0.01)


def assert_close(ours, theirs):
    """Adam amplifies rounding, yet a lost moment or a batch out of order is a hundred times further off."""
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert np.linalg.norm(ours[name] - theirs[name]) <= 1e-3 * np.linalg.norm(theirs[name]), name


def test_a_checkpoint_from_eight_devices_resumes_on_two_and_on_one(
    launch, autoencoder_command, reference_run, saved_state, tmp_path
):
    saves = tmp_path / "8/training/autoencoder/checkpoints"
    script = {"signal": signal.SIGKILL, "before_batch": 39, "after": saves / "30"}
    launch(*autoencoder_command, "--out", tmp_path / "8", "--mesh", "fsdp", devices=8, scripts=[script])
    for devices in (2, 1):
        out = shutil.copytree(tmp_path / "8", tmp_path / str(devices))
        [(status, output)] = launch(*autoencoder_command, "--out", out, "--mesh", "fsdp", devices=devices)
        assert status == 0, output
        assert "resuming from step 30" in output
        assert_close(saved_state(out, "autoencoder", 40), saved_state(reference_run, "autoencoder", 40))


def test_two_hosts_on_a_bucket_survive_a_killed_peer_and_a_preemption(
    launch, frames, short_run, reference_run, saved_state, tmp_path
):
    shutil.copytree(frames, tmp_path / "lab/frames")
    out = tmp_path / "lab/model"
    command = ["train", "autoencoder", "gs://lab/frames", "--preset", "tiny", "--config", short_run, "--mesh", "fsdp"]

    def attempt(**fault):
        return launch(*command, "--out", "gs://lab/model", scripts=[{"bucket": tmp_path}, {"bucket": tmp_path} | fault])

    committed = out / "training/autoencoder/checkpoints/10/commit_success.txt"
    (status, output), (killed, _) = attempt(signal=signal.SIGKILL, before_batch=17, after=committed)
    assert (status, killed) == (1, -9), output
    assert "error: lost contact with another process" in output
    assert "Traceback" not in output

    for status, output in attempt(signal=signal.SIGTERM, before_batch=15):
        assert status == 1, output
        assert "resuming from step 10" in output
        assert "stopped the autoencoder stage and saved step" in output
    for status, output in attempt():
        assert status == 0, output
    assert_close(saved_state(out, "autoencoder", 40), saved_state(reference_run, "autoencoder", 40))
    assert read_weights(out, "autoencoder").steps == 40
    assert sum(path.read_bytes().count(b"validation_loss") for path in out.rglob("events.out.*")) >= 3
    assert not (out / ".lock").exists()


@pytest.mark.slow
def test_the_peer_of_a_killed_coordinator_ends_and_a_restart_continues(launch, autoencoder_command, tmp_path):
    script = {"signal": signal.SIGKILL, "before_batch": 17, "after": tmp_path / "training/autoencoder/checkpoints/10"}
    _, (status, output) = launch(*autoencoder_command, "--out", tmp_path, scripts=[script, {}])
    assert status != 0
    # JAX's runtime may end the process before we can.
    assert "lost contact with another process" in output or "another task died" in output, output
    for status, output in launch(*autoencoder_command, "--out", tmp_path, scripts=[{}, {}]):
        assert status == 0, output
        assert "resuming from step 10" in output


def test_a_folder_that_the_hosts_do_not_share_is_refused_by_both(launch, autoencoder_command, tmp_path):
    disks = [tmp_path / "first", tmp_path / "second"]
    for disk in disks:
        disk.mkdir()
    for status, output in launch(*autoencoder_command, "--out", "model", scripts=[{}, {}], folders=disks):
        assert status == 2, output
        assert "is not shared: process 1 cannot see" in output
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_bad_input_on_one_host_ends_both(launch, frames, tmp_path):
    disks = [tmp_path / "first", tmp_path / "second"]
    for disk in disks:
        shutil.copytree(frames, disk / "frames")
    command = ["train", "autoencoder", "frames", "--preset", "tiny", "--out", tmp_path / "model"]
    for kind, message in [("masks", "no mask in"), ("images", "differ in their settings, DATA or --init")]:
        (disks[1] / "frames" / kind / "synthetic-3.png").unlink()
        for status, output in launch(*command, scripts=[{}, {}], folders=disks):
            assert status == 2, output
            assert message in output
