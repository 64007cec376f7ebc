import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyp_jax.data import store as stores
from polyp_jax.data.examples import band_example, hole_example, tissue_example
from polyp_jax.data.holes import boundary_band
from polyp_jax.data.store import FrameStore, TrainingFrame, temporary_cache
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.data.window import Window
from polyp_jax.runtime.workers import in_processes
from polyp_jax.training.batches import Batches, Crops
from polyp_jax.training.feed import feed
from polyp_jax.training.mesh import make_mesh
from polyp_jax.training.presets import PRESETS
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import find_frames

FRAMING = PRESETS["tiny"]["background"].framing


class Numbers:
    """A store whose frames are their own numbers."""

    def __init__(self):
        self.loaded = []

    def load(self, index):
        self.loaded.append(index)
        return index


def numbered(count, size=8, seed=0):
    return Batches(Crops(Numbers(), tuple(range(count)), lambda frame, *_: {"frame": frame}, FRAMING), seed, size)


@pytest.fixture
def store(frames):
    with temporary_cache() as cache:
        yield FrameStore(find_frames(frames), 64, cache)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 6), st.integers(0, 99))
def test_each_epoch_holds_every_frame_once_and_no_two_rows_share_a_key(count, batch_size, seed):
    batches = list(numbered(count, batch_size, seed).stream(range(count), range(batch_size)))
    epochs = np.concatenate([batch["frame"] for batch in batches]).reshape(batch_size, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert len({tuple(key) for batch in batches for key in batch["key"]}) == count * batch_size


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 5), st.integers(0, 7))
def test_a_row_does_not_depend_on_where_the_stream_starts_or_who_reads_it(step, row):
    whole = list(numbered(11).stream(range(6), range(8)))[step]
    part = next(numbered(11).stream(range(step, 9), range(row, 8)))
    for name in whole:
        np.testing.assert_array_equal(part[name], whole[name][row:])


def test_the_stream_reads_two_batches_ahead_and_no_further():
    batches = numbered(1000)
    stream = batches.stream(itertools.count(), range(8))
    for _ in range(5):
        next(stream)
    stream.close()
    assert 5 * 8 <= len(batches.content.store.loaded) <= (5 + 2) * 8


def test_workers_make_the_examples_that_threads_make_and_pass_on_their_errors(store):
    batches = Batches(Crops(store, tuple(range(12)), hole_example, FRAMING), 3, 8)
    by_workers, by_threads = (list(batches.stream(range(2, 5), range(8), workers)) for workers in (2, 0))
    assert len(by_workers) == 3
    np.testing.assert_equal(by_workers, by_threads)
    lost = replace(store, frames=[replace(store.frames[0], image=Path("gone.png"))], resolution=32)
    with pytest.raises((InputError, OSError), match=r"gone\.png"):
        next(Batches(Crops(lost, (0,), hole_example, FRAMING), 3, 8).stream(range(1), range(8), 1))


def test_a_worker_outlasts_a_schedulers_signal_and_a_killed_one_is_named():
    with in_processes(os.getpid, 1) as call:
        worker = call()
        os.kill(worker, signal.SIGTERM)
        assert call() == worker != os.getpid()
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(OSError, match="a worker ended with status -9"):
            call()


def test_workers_need_no_main_guard_import_no_jax_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\nfrom polyp_jax.runtime.workers import in_processes\n"
        "with in_processes(eval, 2) as call:\n"
        "    test = \"__import__('polyp_jax.training.batches') and 'jax' in __import__('sys').modules\"\n"
        "    print(call(test), flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    # The workers hold stderr open, so this returns only when they have ended.
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (-9, "False\n", "")


def test_the_training_thread_neither_stacks_nor_sends_a_batch(monkeypatch):
    threads, send = set(), jax.make_array_from_process_local_data
    monkeypatch.setattr(
        jax, "make_array_from_process_local_data", lambda *given: threads.add(threading.get_ident()) or send(*given)
    )
    fed = list(feed(numbered(11), range(3, 7), make_mesh("data", 0)))
    assert [int(batch["step"][0]) for batch in fed] == [3, 4, 5, 6]
    assert isinstance(fed[0]["frame"], jax.Array)
    assert threads and threading.get_ident() not in threads


def test_a_frame_is_decoded_once_while_the_disk_has_room(store, monkeypatch):
    decoded, read = [], stores.read_pair
    monkeypatch.setattr(stores, "read_pair", lambda frame: decoded.append(frame) or read(frame))
    np.testing.assert_equal(vars(store.load(0)), vars(store.load(0)))
    assert len(decoded) == 1
    full = replace(store, cache=replace(store.cache, reserve=2**70))
    np.testing.assert_equal(vars(full.load(1)), vars(full.load(1)))
    assert len(decoded) == 3


def test_the_cache_of_a_killed_run_is_deleted_and_that_of_a_running_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (left := tmp_path / "polyp-jax-frames-old").mkdir()
    (left / ".lock").touch()
    with temporary_cache() as first, temporary_cache() as second:
        assert set(tmp_path.iterdir()) == {first.folder, second.folder}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["compact", "sd", "paper"])
def test_examples_are_cut_at_the_scale_at_which_the_editor_cuts(preset):
    """On a wide frame, where the paper's window overhangs. Stripes of 8 px show the scale of a crop."""
    resolution = PRESETS[preset]["blend"].resolution
    _, polyp = synthetic_frame(1, resolution * 9 // 16, resolution)
    striped = np.broadcast_to(np.arange(resolution)[:, None] // 8 % 2 * 100 + 20, (*polyp.shape, 3)).astype(np.uint8)
    frame = TrainingFrame(striped, polyp, np.ones_like(polyp))

    def stripes(example):
        green = example["pixels"][..., 1].astype(int)
        middles = green[len(green) // 2], green[:, len(green) // 2]
        return max(np.count_nonzero(np.diff(line > line.mean())) for line in middles if np.ptp(line) > 30)

    for stage, draw in (("blend", tissue_example), ("boundary", band_example)):
        stage_settings = PRESETS[preset][stage]
        network, crop = stage_settings.network, stage_settings.crop
        editors = Window.around(boundary_band(polyp, frame.tissue), network.window, network.resolution)
        examples = [draw(frame, stage_settings.framing, np.random.default_rng(seed)) for seed in range(16)]
        ratios = np.array([8 * stripes(each) / crop / (editors.side / editors.size) for each in examples])
        assert ratios.min() < 1.05 and ratios.max() > 0.9, (stage, ratios)
        assert np.abs(np.log2(ratios)).max() < 1.1
