"""A distance between pictures in the features of a pretrained ResNet-18. Unlike L1, it counts blur as a large error."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from polyp_jax.models.layers import Images
from polyp_jax.models.networks import Arrays
from polyp_jax.weights.diffusers_source import DiffusersModel, read_safetensors
from polyp_metrics.errors import InputError

_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
_WIDTHS = 64, 128, 256  # the last of the four stages sees objects, and not texture


def _convolutions() -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each one's name, that of its batch norm, and its kernel's shape. The names are torchvision's and timm's."""
    yield "conv1", "bn1", (7, 7, 3, 64)
    for stage, (before, width) in enumerate(zip((64, *_WIDTHS), _WIDTHS, strict=False), 1):
        for block, inputs in ((f"layer{stage}.0", before), (f"layer{stage}.1", width)):
            yield f"{block}.conv1", f"{block}.bn1", (3, 3, inputs, width)
            yield f"{block}.conv2", f"{block}.bn2", (3, 3, width, width)
            if inputs != width:
                yield f"{block}.downsample.0", f"{block}.downsample.1", (1, 1, inputs, width)


FEATURE_SHAPES = {
    f"{name}.{part}": jax.ShapeDtypeStruct(shape, np.float32)
    for name, _, kernel in _convolutions()
    for part, shape in (("kernel", kernel), ("bias", kernel[-1:]))
}


@cache
def read_features(model: str) -> dict[str, np.ndarray]:
    """From a safetensors file, a folder with one, or the Hugging Face Hub. Batch norms are folded into the kernels."""
    path = Path(model) if Path(model).is_file() else DiffusersModel(model).find("model.safetensors")
    if path is None:
        raise InputError(f"{model}: no model.safetensors there, or the Hugging Face Hub is out of reach")
    stored, arrays = read_safetensors(path), {}
    try:
        for name, norm, shape in _convolutions():
            gain = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + 1e-5)
            arrays[f"{name}.kernel"] = np.broadcast_to(stored[f"{name}.weight"].transpose(2, 3, 1, 0) * gain, shape)
            arrays[f"{name}.bias"] = stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: not a ResNet-18 as timm or torchvision saves it: {error}") from error
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def features(arrays: Arrays, pixels: Images) -> list[Array]:
    """After the first layer, and after each stage."""

    def conv(name: str, x: Array, stride: int = 1) -> Array:
        kernel, bias = (arrays[f"{name}.{part}"].astype(x.dtype) for part in ("kernel", "bias"))
        padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout) + bias

    standard = (((pixels + 1) / 2 - np.array(_MEAN)) / np.array(_SPREAD)).astype(pixels.dtype)
    found = [jax.nn.relu(conv("conv1", standard, 2))]
    x = nnx.max_pool(found[0], (3, 3), (2, 2), [(1, 1), (1, 1)])
    for stage in range(1, len(_WIDTHS) + 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            halves = f"{block}.downsample.0.kernel" in arrays
            change = conv(f"{block}.conv2", jax.nn.relu(conv(f"{block}.conv1", x, 1 + halves)))
            x = jax.nn.relu(change + (conv(f"{block}.downsample.0", x, 2) if halves else x))
        found.append(x)
    return found


def perceptual_distance(arrays: Arrays, ours: Images, truth: Images) -> Float[Array, " batch"]:
    """As LPIPS (Zhang et al., 2018), with equal weights: the squared distance of features of length 1."""

    def directions(pixels: Images) -> list[Array]:
        layers = [each.astype(jnp.float32) for each in features(arrays, pixels)]
        return [each * jax.lax.rsqrt((each**2).sum(-1, keepdims=True) + 1e-6) for each in layers]

    pairs = zip(directions(ours), directions(truth), strict=True)
    return jnp.stack([((one - other) ** 2).sum(-1).mean((1, 2)) for one, other in pairs]).mean(0)
