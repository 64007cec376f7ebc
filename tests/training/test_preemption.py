"""SIGTERM on one of two processes."""

import json

import pytest

# The process, where it is, and the delay. `commit` is the end of a save, which runs beside the steps on process 0.
FIRST = [(1, "step", 0), (0, "commit", 0), (1, "save", 0), (0, "scoring", 0), (1, "restore", 0)]
MORE = [
    *((index % 2, "step", delay) for index, delay in enumerate([0, 0.002, 0.005, 0.01, 0.02, 0.05])),
    *((index % 2, "save", delay) for index, delay in enumerate([0, 0.005, 0.02, 0.05, 0.1, 0.2])),
    (1, "scoring", 0.01),
    (0, "restore", 0.01),
    (0, "commit", 0.001),
]


@pytest.mark.parametrize("moments", [FIRST, pytest.param(FIRST + MORE, marks=pytest.mark.slow)], ids=len)
def test_both_stop_within_two_steps_of_a_signal_and_the_run_resumes_to_the_same_bits(
    launch, frames, saved_state, logged, tmp_path, moments
):
    steps = 15 * len(moments)
    (tmp_path / "run.toml").write_text(f"steps = {steps}\nsave_every = 10\nlog_every = 50\n")
    command = ["train", "autoencoder", frames, "--preset", "tiny", "--config", tmp_path / "run.toml", "--mesh", "fsdp"]
    stops = []
    for status, output in launch(*command, "--out", tmp_path, scripts=[{"moments": moments}] * 2):
        assert status == 0, output
        stops.append([json.loads(line[8:]) for line in output.splitlines() if line.startswith("STOPPED ")])
    for (process, place, _), *both in zip(moments, *stops, strict=True):
        assert both[0]["stopped"] == both[1]["stopped"]
        assert -1 <= both[process]["stopped"] - both[process]["signalled"] <= 2, (place, both)
    assert [each["resumed"] for each in stops[0][1:]] == [each["stopped"] for each in stops[0][:-1]]
    ours, theirs = (saved_state(tmp_path / name, "autoencoder", steps) for name in ("preempted", "whole"))
    assert {name: array.tobytes() for name, array in ours.items()} == {n: a.tobytes() for n, a in theirs.items()}
    ours, theirs = (logged(tmp_path / name, "autoencoder", "sample_error") for name in ("preempted", "whole"))
    assert ours == theirs
