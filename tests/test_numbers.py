"""NumPy's numbers work wherever Python's do, and a number of the wrong type gives a clear error."""

import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import polyp_jax
from polyp_metrics import InputError
from polyp_metrics.detection import DetectionProtocol, ReadOptions
from polyp_metrics.interop.numbers import NUMBERS
from polyp_metrics.storage.manifest import read_manifest

PUBLIC = [
    line
    for line in (Path(__file__).parent / "stored/api.txt").read_text().splitlines()
    if line.startswith("polyp_") and "(" in line
]
ARGUMENTS = {(line.split("(")[0], line.split("(")[1].split(")")[0].rstrip("=")) for line in PUBLIC}
NUMERIC = sorted(
    (name, argument)
    for name, argument in ARGUMENTS
    if argument in NUMBERS.keys() - {"checks", "whole_frame"} and ".Annotations" not in name
)


@pytest.mark.parametrize(("name", "argument"), NUMERIC)
def test_every_public_number_refuses_text_before_any_work(name, argument):
    public = pkgutil.resolve_name(name)
    parameters = inspect.signature(public).parameters.values()
    needed = {each.name: None for each in parameters if each.default is each.empty and each.kind != each.VAR_POSITIONAL}
    with pytest.raises(InputError, match=f"{argument} must be a"):
        public(**needed | {argument: "1"})


def test_a_numpy_seed_builds_the_same_benchmark(small_frames, tmp_path):
    options = {"editor": "warp", "variants": "size-10"}
    polyp_jax.build(small_frames, tmp_path / "plain", seed=1, limit=1, checks=False, **options)
    polyp_jax.build(small_frames, tmp_path / "numpy", seed=np.int64(1), limit=np.uint8(1), checks=np.False_, **options)
    assert read_manifest(tmp_path / "numpy") == read_manifest(tmp_path / "plain")


@pytest.mark.parametrize("seed", [1.0, np.float32(1), True, None, [1]])
def test_a_seed_that_is_no_int_leaves_nothing_behind(small_frames, tmp_path, seed):
    with pytest.raises(InputError, match="seed must be a whole number"):
        polyp_jax.build(small_frames, tmp_path / "out", seed=seed, editor="warp")
    assert not (tmp_path / "out").exists()


def test_options_hold_plain_numbers():
    options = ReadOptions(
        n_frames=250.0, fps=np.float32(25), frame_size=np.array([640, 480]), lengths={"a": np.int8(3)}
    )
    held = options.n_frames, options.fps, options.frame_size, options.lengths
    assert repr(held) == "(250, 25.0, (640, 480), {'a': 3})"
    assert repr(DetectionProtocol(np.float64(0.25)).iou_threshold) == "0.25"
    assert repr(polyp_jax.Variant("blur", np.int64(2)).level) == "2"
    with pytest.raises(InputError, match="n_frames must be a whole number"):
        ReadOptions(n_frames=2.5)


def test_a_shift_may_be_an_array(small_frames, tmp_path):
    files = (min((small_frames / kind).iterdir()) for kind in ("images", "masks"))
    edit = polyp_jax.edit(*files, tmp_path / "out", shift=np.array([0.125, 0]), seed=np.int32(2), editor="paste")
    assert edit.moves[0].shift == (0.125, 0)
