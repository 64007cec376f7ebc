import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from polyp_jax.data.synthetic import write_synthetic

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    """Twelve frames, of which `synthetic-84` is held out."""
    folder = tmp_path_factory.mktemp("data") / "frames"
    write_synthetic(folder, 12, 64, 80)
    for kind in ("images", "masks"):
        (folder / kind / "synthetic-11.png").rename(folder / kind / "synthetic-84.png")
    return folder


@pytest.fixture(scope="session")
def short_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "short.toml"
    path.write_text("steps = 40\nsave_every = 10\nlog_every = 5\n")
    return path


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Runs the command on `hosts` processes of `devices` each, with one script of faults for each process."""
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(tmp_path_factory.mktemp("compiled"))

    def run(*arguments, devices=1, scripts=({},), folders=None):
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "JAX_COMPILATION_CACHE_DIR": cache}
        settings |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", "TPU_SKIP_MDS_QUERY": "1"}
        environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()} | settings
        with socket.create_server(("127.0.0.1", 0)) as free:
            joining = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--num-processes", len(scripts)]
        logs, processes = tmp_path_factory.mktemp("output"), []
        try:
            for index, script in enumerate(scripts):
                command = [sys.executable, HERE / "driver.py", json.dumps(script, default=str), *arguments]
                command += [*joining, "--process-id", index] if len(scripts) > 1 else []
                with open(logs / str(index), "w") as log:
                    where = {"cwd": folders and folders[index], "env": environment, "stdout": log, "stderr": log}
                    processes.append(subprocess.Popen(list(map(str, command)), **where))
            return [(each.wait(900), (logs / str(index)).read_text()) for index, each in enumerate(processes)]
        finally:
            for each in processes:
                each.kill()

    return run


@pytest.fixture(scope="session")
def autoencoder_command(frames, short_run):
    return ["train", "autoencoder", frames, "--preset", "tiny", "--config", short_run]


@pytest.fixture(scope="session")
def reference_run(launch, autoencoder_command, tmp_path_factory):
    """The model folder of that command, run to its end on one device."""
    out = tmp_path_factory.mktemp("runs") / "reference_run"
    [(status, output)] = launch(*autoencoder_command, "--out", out)
    assert status == 0, output
    assert "resuming" not in output
    return out


@pytest.fixture(scope="session")
def saved_state():
    """Every array of a checkpoint by name, read by Orbax with none of our code."""

    def read(out, stage, step):
        path, reader = out / "training" / stage / "checkpoints" / str(step) / "default", ocp.PyTreeCheckpointer()
        plain = jax.tree.map(
            lambda _: ocp.RestoreArgs(restore_type=np.ndarray), reader.metadata(path).item_metadata.tree
        )
        state = reader.restore(path, restore_args=plain)
        return {jax.tree_util.keystr(key): array for key, array in jax.tree.leaves_with_path(state)}

    return read


@pytest.fixture(scope="session")
def logged():
    def read(out, stage, name="loss"):
        lines = map(json.loads, (out / "training" / stage / "log.jsonl").read_text().splitlines())
        return [(line["step"], line[name]) for line in lines if name in line]

    return read


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder that stands for `gs://` in this process."""
    home = tmp_path / "cloud"
    home.mkdir()
    runpy.run_path(HERE / "fake_bucket.py")["install"](home, monkeypatch)
    return home
