import shutil
import signal

import numpy as np
import pytest

from polyp_jax import train
from polyp_jax.training.stopping import TrainingDiverged
from polyp_jax.weights.folder import read_weights
from polyp_metrics.errors import InputError


def test_a_run_killed_again_and_again_ends_with_the_same_weights_as_one_never_killed(
    launch, autoencoder_command, reference_run, saved_state, logged, tmp_path
):
    out = tmp_path / "model"
    saves = out / "training" / "autoencoder" / "checkpoints"

    def attempt(number, **script):
        [(status, output)] = launch(*autoencoder_command, "--out", out, scripts=[script | {"signal": number}])
        assert status == {signal.SIGKILL: -9, signal.SIGTERM: 1, None: 0}[number], output
        return output

    attempt(signal.SIGKILL, before_rename="log.jsonl")
    assert "resuming" not in attempt(signal.SIGKILL, before_rename="checkpoints/20")
    assert [path.name for path in saves.glob("20*")] == ["20.orbax-checkpoint-tmp"]
    assert "resuming from step 10" in attempt(signal.SIGKILL, before_batch=29, after=saves / "20")
    output = attempt(signal.SIGTERM, before_batch=27)
    stopped = max(int(path.name) for path in saves.iterdir())
    assert "resuming from step 20" in output
    assert 20 < stopped < 30
    assert f"saved step {stopped}" in output
    assert f"resuming from step {stopped}" in attempt(signal.SIGKILL, before_rename="autoencoder.safetensors")
    attempt(None)

    ours, theirs = (saved_state(each, "autoencoder", 40) for each in (out, reference_run))
    assert {name.split("'")[1] for name in theirs} == {"step", "params", "ema", "optimizer"}
    assert {name: array.tobytes() for name, array in ours.items()} == {n: a.tobytes() for n, a in theirs.items()}
    assert (out / "autoencoder.safetensors").read_bytes() == (reference_run / "autoencoder.safetensors").read_bytes()
    # The stop has a line of its own, which splits one mean in two.
    losses, expected = logged(out, "autoencoder"), logged(reference_run, "autoencoder")
    assert [step for step, _ in losses] == sorted({*range(5, 45, 5), stopped})
    assert [line for line in losses if not 20 < line[0] <= 30] == expected[:4] + expected[6:]


def test_a_run_logs_losses_throughput_sheets_and_events(reference_run, logged):
    folder = reference_run / "training" / "autoencoder"
    steps, held_out = zip(*logged(reference_run, "autoencoder", "validation_loss"), strict=True)
    assert steps == (10, 20, 30, 40)
    assert held_out[-1] < held_out[0]
    rates, flops, used, waits = (
        np.array(logged(reference_run, "autoencoder", name))[:, 1]
        for name in ("images_per_second", "flops_per_second", "flop_utilisation", "input_wait")
    )
    assert len(rates) == 8 and (rates > 0).all() and (used > 0).all() and ((waits >= 0) & (waits < 1)).all()
    np.testing.assert_allclose(flops / rates, (flops / rates)[0])
    assert sorted(path.name for path in (folder / "samples").iterdir()) == [f"{step:07d}.png" for step in steps]
    [events] = (folder / "tensorboard").iterdir()
    assert events.read_bytes().count(b"validation_loss") == 4
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["30", "40"]


def test_a_damaged_checkpoint_is_named(reference_run, frames, short_run, tmp_path):
    out = shutil.copytree(reference_run, tmp_path / "model")
    for path in (out / "training/autoencoder/checkpoints/40").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(InputError, match="checkpoints/40: cannot read this checkpoint"):
        train("autoencoder", frames, out, preset="tiny", config=short_run, steps=50)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_weights(
    reference_run, frames, short_run, saved_state, tmp_path, monkeypatch
):
    from polyp_jax.training.batches import Batches

    draw, out = Batches.example, tmp_path / "model"

    def with_nan(self, step, row):
        example = draw(self, step, row)
        return example | {"pixels": np.float32(example["pixels"] / 127.5 - 1) * (np.nan if step == 12 else 1)}

    monkeypatch.setattr(Batches, "example", with_nan)
    with pytest.raises(TrainingDiverged, match=r"not finite at step 13\. The checkpoint of step 10 is kept"):
        train("autoencoder", frames, out, preset="tiny", config=short_run, init=reference_run)
    assert [path.name for path in (out / "training/autoencoder/checkpoints").iterdir()] == ["10"]
    weights, state, start = read_weights(out, "autoencoder"), saved_state(out, "autoencoder", 10), reference_run
    assert weights.steps == 40 + 10
    for name, first in read_weights(start, "autoencoder").arrays.items():
        np.testing.assert_array_equal(weights.arrays[name], state[f"['ema']['{name}']"])
        assert 0 < np.abs(weights.arrays[name] - first).max() < 10 * 3e-3  # ten steps of Adam from the --init weights
