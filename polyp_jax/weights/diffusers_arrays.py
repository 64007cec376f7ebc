"""Our arrays and a diffusers state dict. Only names and axis orders differ, so a round trip changes no value."""

import re
from collections.abc import Mapping

import numpy as np

from polyp_metrics.errors import InputError

_LEAVES = {"kernel": "weight", "scale": "weight", "embedding": "embedding.weight"}
_TO_TORCH = {2: (1, 0), 4: (3, 2, 0, 1)}  # ours end in (inputs, outputs), and PyTorch's start with (outputs, inputs)
_OLD_ATTENTION = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


def to_state_dict(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        _torch_name(name): np.array(np.transpose(array, _axes(name, array.ndim)), order="C")
        for name, array in arrays.items()
    }


def from_state_dict(
    state: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]], source: str
) -> dict[str, np.ndarray]:
    """The float32 arrays that `shapes` lists. Every tensor of `state` must find its place."""
    left = {_current_name(name): array for name, array in state.items()}
    arrays = {}
    for name, shape in shapes.items():
        theirs, axes = _torch_name(name), _axes(name, len(shape))
        wanted, array = tuple(shape[axis] for axis in axes), left.pop(theirs, None)
        if array is None or array.shape != wanted:
            found = "absent" if array is None else array.shape
            raise InputError(
                f"{source}: the weights do not fit config.json: {theirs} is {found}, and should be {wanted}"
            )
        if "float" not in array.dtype.name:
            raise InputError(f"{source}: {theirs} holds {array.dtype.name}; quantised weights cannot be imported")
        arrays[name] = np.ascontiguousarray(array.transpose(np.argsort(axes)), np.float32)
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"{source}: damaged weights: {theirs} is not all finite numbers")
    if left:
        raise InputError(f"{source}: the weights do not fit config.json, which has no place for {min(left)}")
    return arrays


def _torch_name(name: str) -> str:
    module, _, leaf = name.rpartition(".")
    return f"{module}.{_LEAVES.get(leaf, leaf)}"


def _axes(name: str, rank: int) -> tuple[int, ...]:
    return _TO_TORCH[rank] if name.endswith(".kernel") else tuple(range(rank))


def _current_name(name: str) -> str:
    return re.sub(r"(?<=\d\.)(query|key|value|proj_attn)(?=\.)", lambda old: _OLD_ATTENTION[old[0]], name)
