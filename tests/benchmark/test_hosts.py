import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from polyp_jax import build
from polyp_metrics.formats.images import read_frame

DRIVER = Path(__file__).parents[1] / "training/driver.py"  # the command, with its collectives kept on loopback


def on_two_hosts(data, outs, *options):
    """Two processes on loopback, with two devices each."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, DRIVER, "{}", "build", data, *options, "--coordinator", address, "--num-processes=2"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    hosts = [
        subprocess.Popen(
            [*command, "--out", out, f"--process-id={index}"], env=environment, stderr=subprocess.PIPE, text=True
        )
        for index, out in enumerate(outs)
    ]
    try:
        return [(host.communicate(timeout=600)[1], host.returncode) for host in hosts]
    finally:
        for host in hosts:
            host.kill()


@pytest.mark.slow
def test_two_hosts_of_two_devices_build_what_one_device_builds(small_frames, random_model, tmp_path):
    options = "--model", random_model, "--variants", "healthy,size-20", "--no-checks"
    ends = on_two_hosts(small_frames, [tmp_path / "many"] * 2, *options)
    assert [status for _, status in ends] == [0, 0], ends
    assert ["editing: 2/2" in ends[0][0], "editing: 1/1" in ends[1][0]] == [True, True]
    build(small_frames, tmp_path / "one", model=random_model, variants="healthy,size-20", checks=False)
    assert (tmp_path / "many/manifest.json").read_bytes() == (tmp_path / "one/manifest.json").read_bytes()
    for path in (tmp_path / "one").rglob("*.png"):
        twin = tmp_path / "many" / path.relative_to(tmp_path / "one")
        assert np.abs(read_frame(path).astype(int) - read_frame(twin)).max() <= 1


@pytest.mark.slow
def test_a_folder_that_the_hosts_do_not_share_is_refused(small_frames, random_model, tmp_path):
    for error, status in on_two_hosts(small_frames, [tmp_path / "a", tmp_path / "b"], "--model", random_model):
        assert status == 2
        assert "is not shared" in error
