import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from polyp_jax.weights.folder import read_weights, write_weights
from polyp_metrics.errors import InputError


@pytest.fixture
def model(random_model, tmp_path):
    return shutil.copytree(random_model, tmp_path / "model")


def test_float16_is_stored_as_plain_safetensors_and_read_as_float32(random_model, tmp_path):
    weights = read_weights(random_model, "segmenter")
    write_weights(tmp_path, "segmenter", weights, "float16")
    stored, again = safetensors.numpy.load_file(tmp_path / "segmenter.safetensors"), read_weights(tmp_path, "segmenter")
    assert again.config == weights.config
    for name, array in weights.arrays.items():
        assert (stored[name].dtype, again.arrays[name].dtype) == (np.float16, np.float32)
        np.testing.assert_array_equal(again.arrays[name], array.astype(np.float16))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "damaged"),
        (lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:], "checksum"),
        (lambda data: data[:-4] + np.float32("nan").tobytes(), "finite"),
    ],
)
def test_a_damaged_file_is_named(model, damage, cause):
    path = model / "blend.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"blend\.safetensors.*{cause}"):
        read_weights(model, "blend")


def test_another_stages_file_does_not_fit(model):
    shutil.copy(model / "boundary.safetensors", model / "blend.safetensors")
    with pytest.raises(InputError, match=r"blend\.safetensors: does not fit.*conv_in"):
        read_weights(model, "blend")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3, "new": 1}, "newer"),
        ({"stages": {"../blend": {}}}, "unknown field"),
        ({"stages": {}}, "no blend"),
    ],
)
def test_a_bad_config_is_refused(model, change, cause):
    path = model / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        read_weights(model, "blend")
