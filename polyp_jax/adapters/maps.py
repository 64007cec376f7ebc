"""From a frame to a network's input, and from its output to a map of 0 to 255 at the frame's size."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from jaxtyping import UInt8

from polyp_jax.adapters.segmenter_options import Options
from polyp_jax.data.pixels import Image, resize
from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import blamed_on

Map = UInt8[np.ndarray, "height width"]

_STATISTICS = {
    "unit": (0.0, 1.0),
    "symmetric": (0.5, 0.5),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_ROUNDING = 1e-3  # A fast sigmoid, or one in half precision, can step just outside 0 to 1.


def map_of_logits(logits: np.ndarray, image: Image) -> Map:
    """Logits are resized, not probabilities, which keeps the outline smooth on a large frame."""
    _check_finite(logits)
    return np.rint(127.5 * (1 + np.tanh(resize(logits, image.shape[1], image.shape[0]) / 2))).astype(np.uint8)


def adapt(network: Callable[[np.ndarray], Any], options: Options, name: str) -> Callable[[Image], Map]:
    """`network` with the preprocessing and the reading of its output that `options` state."""
    warned = False

    def segment(image: Image) -> Map:
        nonlocal warned
        resized = resize(image, *options.size) if isinstance(options.size, tuple) else image.copy()
        with blamed_on("it raised"):
            output = network(_network_input(resized, options))
        output = as_numpy(_head(output, options), "its output")
        scores = _pixel_scores(output, {resized.shape[:2], image.shape[:2]}, options)
        bounded = scores.min() >= -_ROUNDING and scores.max() <= 1 + _ROUNDING
        if options.output == "logits":
            if bounded and not warned:
                warned = True
                logging.getLogger(__name__).warning(
                    "warning: all of %s's logits for a frame lie from 0 to 1, so every pixel counts as polyp; "
                    "if the network ends in a sigmoid, use output=probabilities",
                    name,
                )
            return map_of_logits(scores, image)
        if not bounded:
            raise InputError(
                f"it returned values from {scores.min():g} to {scores.max():g}, which are not probabilities; "
                "add output=logits, or scale them to run from 0 to 1"
            )
        return np.rint(255 * resize(scores, image.shape[1], image.shape[0]).clip(0, 1)).astype(np.uint8)

    return segment


def _network_input(pixels: np.ndarray, options: Options) -> np.ndarray:
    if options.normalise != "none":
        mean, std = _STATISTICS[options.normalise] if options.normalise else (options.mean, options.std)
        pixels = (pixels / np.float32(255) - np.array(mean, np.float32)) / np.array(std, np.float32)
    if options.layout == "nchw":
        pixels = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    return pixels if options.layout == "hwc" else pixels[None]


def _head(output: Any, options: Options) -> Any:
    """Networks with deep supervision return several maps, and the final one may come first or last."""
    if isinstance(output, Mapping):
        output = list(output.values())
    listed = isinstance(output, list | tuple) and all(hasattr(each, "shape") for each in output)
    heads = output if listed else [output]
    if (options.head is None and len(heads) > 1) or (options.head or 0) >= len(heads):
        raise InputError(f"it returned {len(heads)} outputs; choose one with head=N, counting from 0")
    return heads[options.head or 0]


def _pixel_scores(output: np.ndarray, sizes: Collection[tuple[int, ...]], options: Options) -> np.ndarray:
    """One float32 score a pixel, from an output with or without its batch and channel axes."""
    planes = output[0] if output.ndim == 4 and len(output) == 1 else output[None] if output.ndim == 2 else output
    if planes.ndim == 3 and planes.shape[1:] not in sizes:
        planes = np.moveaxis(planes, -1, 0)
    if planes.ndim != 3 or planes.shape[1:] not in sizes:
        wanted = " or ".join(map(str, sorted(sizes)))
        raise InputError(f"it returned the shape {output.shape}, not a map of {wanted}")
    _check_finite(planes)
    if (options.channel is None and len(planes) > 1) or (options.channel or 0) >= len(planes):
        raise InputError(f"it returned the shape {output.shape}; choose the polyp's with channel=N, counting from 0")
    scores = planes[options.channel or 0].astype(np.float32)
    if options.output == "logits" and len(planes) > 1:
        # The logit of this channel's softmax.
        return scores - np.logaddexp.reduce(np.delete(planes, options.channel or 0, 0).astype(np.float32))
    is_mask = planes.dtype.kind in "iu" and ((scores == 0) | (scores == 255)).all()
    return scores / 255 if is_mask else scores


def _check_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise InputError("it returned NaN or infinity")
