"""The model folder: a versioned `config.json`, and one `<stage>.safetensors` for each network."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from etils import epath

from polyp_jax.models.config import AutoencoderConfig, Config, DenoiserConfig, NetworkConfig, SegmenterConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.runtime.files import format_json, read_versioned, write_file
from polyp_metrics.errors import InputError

MODEL_VERSION = 2
BUNDLED = Path(__file__).with_name("compact")
CONFIG_NAME = "config.json"
DENOISERS = ("background", "blend", "boundary")
STAGES = ("autoencoder", *DENOISERS, "segmenter")
_MAX_HEADER_BYTES = 100_000_000  # as in the safetensors format

Folder = str | os.PathLike[str]


class Stages(Config, frozen=True, omit_defaults=True):
    autoencoder: AutoencoderConfig | None = None
    background: DenoiserConfig | None = None
    blend: DenoiserConfig | None = None
    boundary: DenoiserConfig | None = None
    segmenter: SegmenterConfig | None = None


class ModelConfig(Config, frozen=True):
    version: int = MODEL_VERSION
    notes: tuple[str, ...] = ()  # shown in every report made with this model
    stages: Stages = Stages()


class _Metadata(Config, frozen=True):
    """Kept in the header of the safetensors file, so that one write changes both."""

    sha256: str | None = None
    steps: int = 0
    autoencoder: str | None = None


@dataclass(frozen=True)
class Weights:
    """One network, in float32."""

    config: Any  # a NetworkConfig, of the kind that its stage takes
    arrays: Mapping[str, np.ndarray]
    steps: int = 0  # of training, those of the model that it started from included
    autoencoder: str | None = None  # the digest of the one in whose latent space a denoiser was trained

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(self.arrays[name], "<f4").data)
        return digest.hexdigest()


def is_model(folder: Folder) -> bool:
    return (epath.Path(folder) / CONFIG_NAME).exists()


def has_stage(folder: Folder, stage: str) -> bool:
    return is_model(folder) and getattr(read_config(folder).stages, stage) is not None


def read_config(folder: Folder) -> ModelConfig:
    path = epath.Path(folder) / CONFIG_NAME
    if not path.exists():
        cause = f"it has no {CONFIG_NAME}" if path.parent.exists() else "there is no such folder"
        raise InputError(f"{folder}: not a model folder: {cause}")
    return read_versioned(path, ModelConfig, MODEL_VERSION)


def read_weights(folder: Folder, stage: str) -> Weights:
    """Read one stage, and check it against its config and its checksum."""
    config = getattr(read_config(folder).stages, stage)
    path = epath.Path(folder) / f"{stage}.safetensors"
    if config is None:
        raise InputError(f"{folder}: this model has no {stage}; `polyp-jax train {stage} DATA --out {folder}` adds it")
    if not path.exists():
        raise InputError(f"{path}: no such file, though {CONFIG_NAME} lists the stage")
    if path.stat().length > 4 * sum(shape.size for shape in shapes_of(config).values()) + _MAX_HEADER_BYTES:
        raise InputError(f"{path}: does not fit {CONFIG_NAME}: the file is far larger than that network")
    data = path.read_bytes()
    try:
        stored = safetensors.numpy.load(data)
        header = msgspec.json.decode(data[8 : 8 + int.from_bytes(data[:8], "little")])
        metadata = msgspec.json.decode(header.get("__metadata__", {}).get("polyp_jax", "{}"), type=_Metadata)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError) as error:
        raise InputError(f"{path}: damaged model file: {error}") from error
    _check_arrays(stored, config, path)
    arrays = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
    weights = Weights(config, arrays, metadata.steps, metadata.autoencoder)
    if metadata.sha256 not in (None, weights.digest):
        raise InputError(f"{path}: damaged model file: the weights do not match their checksum")
    return weights


def write_weights(
    folder: Folder, stage: str, weights: Weights, dtype: Literal["float32", "float16"] = "float32"
) -> None:
    """Add or replace one stage. The config is written last, so it never lists a file that is not there."""
    root = epath.Path(folder)
    config = read_config(root) if is_model(root) else ModelConfig()
    stored = {name: np.ascontiguousarray(array, dtype) for name, array in weights.arrays.items()}
    metadata = _Metadata(Weights(weights.config, stored).digest, weights.steps, weights.autoencoder)
    header = {"polyp_jax": msgspec.json.encode(metadata).decode()}
    write_file(root / f"{stage}.safetensors", safetensors.numpy.save(stored, header))
    stages = msgspec.structs.replace(config.stages, **{stage: weights.config})
    write_config(root, msgspec.structs.replace(config, stages=stages))


def write_config(folder: Folder, config: ModelConfig) -> None:
    """A config that was read at an earlier version may hold newer fields by now, so it gets the present one."""
    config = msgspec.structs.replace(config, version=MODEL_VERSION)
    write_file(epath.Path(folder) / CONFIG_NAME, format_json(config))


def _check_arrays(arrays: Mapping[str, np.ndarray], config: NetworkConfig, path: epath.Path) -> None:
    wanted = {name: shape.shape for name, shape in shapes_of(config).items()}
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            shapes = f"{found.get(name, 'absent')} here and {wanted.get(name, 'absent')} there"
            raise InputError(f"{path}: does not fit {CONFIG_NAME}: {name} is {shapes}")
        if arrays[name].dtype not in (np.float32, np.float16) or not np.isfinite(arrays[name]).all():
            raise InputError(f"{path}: damaged model file: {name} is not all finite float32 or float16 numbers")
