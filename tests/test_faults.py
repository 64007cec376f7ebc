"""Ctrl-C, a kill and a full disk lose no finished work, and no command writes over a user's file."""

import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

from polyp_jax import build, predict, run, sweep, train
from polyp_jax.runtime.locks import locked
from polyp_metrics import InputError, write_report
from polyp_metrics.formats.images import write_png
from polyp_metrics.storage.files import write_atomic

# The command, which meets its fault once it has written the draft of a file whose path holds the trigger. Frames are
# made side by side, so the fault waits until the first frame is recorded as finished, and leaves it cores to get there.
MISHAP = """
import errno, os, signal, sys, threading
from polyp_jax.cli import main
from polyp_jax.editing import turns

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
fault, trigger, rename = sys.argv.pop(1), sys.argv.pop(1), os.replace
turns.cores, recorded = lambda: 4, threading.Event()

def replace(draft, path):
    if trigger in str(path):
        recorded.wait(60)
        if fault == "ENOSPC":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.kill(os.getpid(), int(fault))
    rename(draft, path)
    if len(path.stem) == 64 and b"synthetic-0" in path.read_bytes():
        recorded.set()

os.replace = replace
main()
"""
STATUS = {signal.SIGINT: 130, signal.SIGKILL: -9, "ENOSPC": 2}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("fault", STATUS)
@pytest.mark.parametrize("stage", ["benchmark", "predictions/random"])
def test_a_run_that_meets_a_fault_continues_to_the_same_bytes(small_frames, random_model, tmp_path, stage, fault):
    options = {"model": random_model, "segmenters": random_model, "variants": "healthy", "checks": False}
    run(small_frames, tmp_path / "calm", **options)
    trigger = f"{stage}/healthy/{'images/' * (stage == 'benchmark')}synthetic-2"
    arguments = ["run", small_frames, "--out", tmp_path / "out", "--model", random_model, "--segmenter", random_model]
    arguments += ["--variants", "healthy", "--no-checks"]
    ended = subprocess.run(
        [sys.executable, "-c", MISHAP, *map(str, [fault, trigger, *arguments])], capture_output=True, text=True
    )
    assert ended.returncode == STATUS[fault], ended.stderr
    assert "Traceback" not in ended.stderr
    assert ("synthetic-2.png: No space left on device" in ended.stderr) == (fault == "ENOSPC")
    wanted, left = contents(tmp_path / "calm"), contents(tmp_path / "out")
    assert all(wanted[name] == data for name, data in left.items() if name.suffix == ".png")
    [first] = (tmp_path / "out" / stage / "healthy").glob(f"{'images/' * (stage == 'benchmark')}synthetic-0.png")
    made = first.stat().st_mtime_ns
    run(small_frames, tmp_path / "out", **options)
    assert contents(tmp_path / "out") == wanted
    assert first.stat().st_mtime_ns == made


@pytest.mark.slow
def test_training_on_a_full_disk_keeps_its_checkpoint_and_continues(small_frames, tmp_path):
    for name, steps in (("calm", 4), ("out", 2)):
        train("autoencoder", small_frames, tmp_path / name, preset="tiny", steps=steps)
    arguments = ["train", "autoencoder", small_frames, "--out", tmp_path / "out", "--preset", "tiny", "--steps", 4]
    capped = "import resource; resource.setrlimit(%d, (4000, 4000)); from polyp_jax.cli import main; main()"
    ended = subprocess.run(
        [sys.executable, "-B", "-c", capped % resource.RLIMIT_FSIZE, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 2, ended.stderr
    assert any(line.startswith("error:") and "File too large" in line for line in ended.stderr.splitlines())
    reports = []
    train("autoencoder", small_frames, tmp_path / "out", preset="tiny", steps=4, progress=reports.append)
    assert reports[0].step in (2, 4)
    assert len({(tmp_path / name / "autoencoder.safetensors").read_bytes() for name in ("calm", "out")}) == 1


def test_the_next_command_clears_a_killed_ones_drafts_but_not_a_neighbours(tmp_path):
    own, neighbours, users = (tmp_path / at for at in (f"a/.{'0' * 32}.part", f"b/.{'0' * 32}.part", "a/.film.part"))
    with locked(tmp_path / "b"):
        for path in (own, neighbours, users):
            write_atomic(path, "half")
        with locked(tmp_path):
            assert [path.exists() for path in (own, neighbours, users)] == [False, True, True]


def test_a_second_command_cannot_predict_into_a_busy_folder(small_frames, random_model, random_editor, tmp_path):
    build(small_frames, tmp_path / "bench", variants="real", model=random_editor)
    with locked(tmp_path / "maps"), pytest.raises(InputError, match="another command is writing"):
        predict(tmp_path / "bench", tmp_path / "maps", segmenter=random_model)


@pytest.mark.parametrize("name", ["report.html", "report.json", "report.tex", "sweep.json", "sweep.png"])
def test_a_report_or_sweep_replaces_only_its_own_files(small_frames, random_model, random_editor, tmp_path, name):
    options = {"model": random_editor, "segmenters": random_model}
    write_atomic(tmp_path / "mine" / name, json.dumps({"schema": 1}))
    if name.startswith("report"):
        result = run(small_frames, tmp_path / "run", variants="real", **options)
        attempts = [lambda out: write_report(result, out), lambda out: run(small_frames, out, variants="", **options)]
    else:
        files = [small_frames / kind / "synthetic-0.png" for kind in ("images", "masks")]
        attempts = [lambda out: sweep(*files, out, scales=[1.1], **options)]
    for attempt in attempts:
        with pytest.raises(InputError, match=f"{name}: is not from this command"):
            attempt(tmp_path / "mine")
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ['{"schema": 1}']
    for _ in range(2):
        attempts[0](tmp_path / "ours")


def test_edit_replaces_only_its_own_files(command, small_frames, random_model, tmp_path):
    files = [small_frames / kind / "synthetic-0.png" for kind in ("images", "masks")]
    write_png(tmp_path / "mine/mask.png", np.ones((4, 4), bool))
    before = contents(tmp_path / "mine")
    outcomes = [
        command("edit", *files, "--remove", "--model", random_model, "--out", tmp_path / out)
        for out in ("ours", "ours", "mine")
    ]
    assert [status for status, _, _ in outcomes] == [0, 0, 2]
    assert "mask.png: is not from this command" in outcomes[2][2]
    assert contents(tmp_path / "mine") == before


@pytest.mark.parametrize("words", [["track"], ["detect"], ["verify", "track"], ["verify", "detect"]])
def test_a_result_is_never_written_over_the_truth(tmp_path, words):
    write_atomic(truth := tmp_path / "truth.txt", "1,1,0,0,10,10\n")
    command = [sys.executable, "-c", "from polyp_metrics.cli import main; main()", *words]
    ended = subprocess.run([*command, truth, truth, "--json", truth], capture_output=True, text=True)
    assert (ended.returncode, truth.read_text()) == (2, "1,1,0,0,10,10\n")
    assert "is one of the inputs" in ended.stderr


@pytest.mark.parametrize("stem", ["back\\slash", "latin-\udce9"])
def test_a_name_that_a_manifest_cannot_hold_is_refused_first(small_frames, random_editor, tmp_path, stem):
    for kind in ("images", "masks"):
        (small_frames / kind / "synthetic-1.png").rename(small_frames / kind / f"{stem}.png")
    with pytest.raises(InputError, match="rename it"):
        build(small_frames, tmp_path / "bench", model=random_editor)
    assert not (tmp_path / "bench").exists()
