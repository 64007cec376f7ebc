"""The Inception network of 2015-12-05 that defines FID, as a function of its weights. It needs no torchvision."""

import hashlib
import io
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import blamed_on

Weights = Mapping[str, Tensor]

_SIDE = 299
_HUB = "hf://"


def load_inception(source: str) -> tuple[Callable[[list[np.ndarray]], Tensor], str]:
    """A function from frames to their 2048 pooled features, and the SHA-256 of the weights' file."""
    data = _find(source).read_bytes()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        weights = torch.load(io.BytesIO(data), map_location=device, weights_only=True)
        classes = len(weights["fc.weight"])
    except Exception as error:  # An unpickler can raise anything, and PyTorch's message advises an unsafe load.
        raise InputError(f"{source}: not a PyTorch file of Inception's weights") from error
    if classes != 1008:
        raise InputError(f"{source}: has {classes} classes, not the 1008 of pt_inception-2015-12-05, which FID uses")

    def embed(images: list[np.ndarray]) -> Tensor:
        pixels = torch.from_numpy(np.stack([_resize(image) for image in images])).permute(0, 3, 1, 2)
        with torch.inference_mode():
            return _features(weights, (pixels.to(device) - 128) / 128)

    return embed, hashlib.sha256(data).hexdigest()


def _find(source: str) -> Path:
    if not source.startswith(_HUB):
        if not Path(source).is_file():
            raise InputError(f"{source}: no such file")
        return Path(source)
    from huggingface_hub import hf_hub_download

    parts = source.removeprefix(_HUB).split("/", 2)
    if len(parts) < 3:
        raise InputError(f"{source}: expected {_HUB}OWNER/REPO/FILE")
    with blamed_on(f"{source}: cannot download the file", where=False):
        return Path(hf_hub_download("/".join(parts[:2]), parts[2]))


def _resize(image: np.ndarray) -> np.ndarray:
    """The bilinear filter of TensorFlow 1, which the original graph holds: no half-pixel shift, no antialiasing."""
    pixels = image
    for axis in (0, 1):
        length = image.shape[axis]
        place = np.arange(_SIDE, dtype=np.float32) * np.float32(length / _SIDE)
        before = place.astype(np.intp)
        low, high = (pixels.take(at, axis).astype(np.float32) for at in (before, np.minimum(before + 1, length - 1)))
        pixels = low + (high - low) * np.expand_dims(place % 1, (1 - axis, 2))
    return pixels


def _features(weights: Weights, x: Tensor) -> Tensor:
    x = _conv(weights, "Conv2d_2a_3x3", _conv(weights, "Conv2d_1a_3x3", x, stride=2, pad=False), pad=False)
    x = functional.max_pool2d(_conv(weights, "Conv2d_2b_3x3", x), 3, 2)
    x = functional.max_pool2d(_conv(weights, "Conv2d_4a_3x3", _conv(weights, "Conv2d_3b_1x1", x), pad=False), 3, 2)
    for block in ("5b", "5c", "5d"):
        x = _mix(weights, block, x, {"5x5": 2, "3x3dbl": 3})
    x = _reduce(weights, "6a", x, {"3x3": 0, "3x3dbl": 3})
    for block in ("6b", "6c", "6d", "6e"):
        x = _mix(weights, block, x, {"7x7": 3, "7x7dbl": 5})
    x = _reduce(weights, "7a", x, {"3x3": 2, "7x7x3": 4})
    for block in ("7b", "7c"):
        x = _mix(weights, block, x, {"3x3": 2, "3x3dbl": 3}, forked=True)
    return x.mean((2, 3))


def _mix(weights: Weights, block: str, x: Tensor, depths: Mapping[str, int], forked: bool = False) -> Tensor:
    """A block that keeps its input's size. A forked branch ends in two layers side by side."""
    prefix = f"Mixed_{block}.branch"
    outputs = [_conv(weights, f"{prefix}1x1", x)]
    for branch, depth in depths.items():
        inner = _all_but_last(weights, prefix + branch, x, depth)
        outputs += [_conv(weights, f"{prefix}{branch}_{depth}{end}", inner) for end in ("ab" if forked else [""])]
    # The original graph takes the maximum in its last block only, and leaves the padding out of its means.
    if block == "7c":
        pooled = functional.max_pool2d(x, 3, 1, 1)
    else:
        pooled = functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    return torch.cat([*outputs, _conv(weights, f"{prefix}_pool", pooled)], 1)


def _reduce(weights: Weights, block: str, x: Tensor, depths: Mapping[str, int]) -> Tensor:
    """A block that halves its input. A depth of 0 is a lone layer, whose name has no number."""
    outputs = []
    for branch, depth in depths.items():
        name = f"Mixed_{block}.branch{branch}"
        inner = _all_but_last(weights, name, x, depth)
        outputs.append(_conv(weights, f"{name}_{depth}" if depth else name, inner, stride=2, pad=False))
    return torch.cat([*outputs, functional.max_pool2d(x, 3, 2)], 1)


def _all_but_last(weights: Weights, branch: str, x: Tensor, depth: int) -> Tensor:
    for layer in range(1, depth):
        x = _conv(weights, f"{branch}_{layer}", x)
    return x


def _conv(weights: Weights, name: str, x: Tensor, stride: int = 1, pad: bool = True) -> Tensor:
    x = functional.conv2d(x, weights[f"{name}.conv.weight"], stride=stride, padding="same" if pad else "valid")
    mean, variance, gain, bias = (weights[f"{name}.bn.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
    return functional.batch_norm(x, mean, variance, gain, bias, eps=1e-3).relu_()
