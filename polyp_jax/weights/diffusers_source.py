"""Reading a diffusers model from a folder or from the Hugging Face Hub."""

import pickle
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import require_extra
from polyp_metrics.storage.files import read_text

OPTIONS_NAME = "config.json"
SCHEDULER_NAME = "scheduler_config.json"
WEIGHTS_NAME = "diffusion_pytorch_model.safetensors"
_WEIGHTS_NAMES = (
    WEIGHTS_NAME,
    "diffusion_pytorch_model.bin",
    "diffusion_pytorch_model.fp16.safetensors",
    "diffusion_pytorch_model.fp16.bin",
)


@dataclass(frozen=True)
class DiffusersModel:
    """`name` is a folder if one exists, and otherwise a repository on the Hub."""

    name: str
    subfolder: str = ""

    def __str__(self) -> str:
        return f"{self.name.rstrip('/')}/{self.subfolder}" if self.subfolder else self.name

    def options(self) -> dict[str, Any]:
        if path := self.find(OPTIONS_NAME):
            return _read_json(path)
        if path := self.find("model_index.json"):
            parts = ", ".join(name for name, part in _read_json(path).items() if isinstance(part, list))
            raise InputError(f"{self}: this is a whole pipeline; name its network with --subfolder ({parts})")
        if Path(self.name).is_dir():
            raise InputError(f"{self}: not a diffusers model: there is no {OPTIONS_NAME}")
        raise InputError(
            f"{self}: no such folder, and the Hugging Face Hub has no {OPTIONS_NAME} there or is out of reach"
        )

    def scheduler(self) -> dict[str, Any] | None:
        """The scheduler saved with the network, or its pipeline's."""
        path = self.find(SCHEDULER_NAME) or self.find(f"../scheduler/{SCHEDULER_NAME}")
        return None if path is None else _read_json(path)

    def state_dict(self) -> dict[str, np.ndarray]:
        path = next(filter(None, map(self.find, _WEIGHTS_NAMES)), None)
        if path is None:
            raise InputError(f"{self}: has neither {_WEIGHTS_NAMES[0]} nor {_WEIGHTS_NAMES[1]}")
        with path.open("rb") as file:
            if file.read(24).startswith(b"version https://git-lfs"):
                raise InputError(f"{path}: this is a Git LFS pointer; `git lfs pull` fetches the weights")
        return _read_bin(path) if path.suffix == ".bin" else read_safetensors(path)

    def find(self, name: str) -> Path | None:
        if Path(self.name).is_file():
            raise InputError(f"{self.name}: this is a file; give the folder that `save_pretrained` wrote")
        if Path(self.name).is_dir():
            path = Path(self.name, self.subfolder, name)
            return path if path.is_file() else None
        folder = PurePosixPath(self.subfolder)
        return _download(self.name, folder.parent / name[3:] if name.startswith("../") else folder / name)


def _download(repository: str, name: PurePosixPath) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, str(name)))
    except errors.EntryNotFoundError:
        return None
    except errors.HFValidationError:
        raise InputError(f"{repository}: no such folder") from None
    except errors.HfHubHTTPError as error:
        cause = f"the Hugging Face Hub answers {error.response.status_code} for that name"
        raise InputError(f"{repository}: no such folder, and {cause}; a private model needs `hf auth login`") from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(read_text(path), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: damaged file: {error}") from error


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        # numpy knows bfloat16 by name once JAX is imported. 8-bit floats are the AttributeError.
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        raise InputError(f"{path}: damaged or unsupported weights: {error}") from error


def _read_bin(path: Path) -> dict[str, np.ndarray]:
    require_extra("torch", f"{path}: reading a .bin", "torch")
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path}: damaged, or holds more than tensors, which is not safe to load") from error
    except Exception as error:  # on a damaged file, torch.load can raise almost any type of error
        raise InputError(f"{path}: damaged weights: PyTorch cannot read the file") from error
    if not isinstance(state, dict) or not all(isinstance(each, torch.Tensor) for each in state.values()):
        raise InputError(f"{path}: not a state dict, which maps names to tensors")
    return {
        str(name): (each.float() if each.is_floating_point() else each).detach().numpy() for name, each in state.items()
    }
