"""From a frame to a network's input, and from its output to a map of 0 to 255 at the frame's size."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from polyp_jax.adapters.segmenter_options import Options
from polyp_jax.data.pixels import Image, resize
from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import blamed_on

Map = UInt8[np.ndarray, "height width"]
Size = tuple[int, ...]  # height and width

_STATISTICS = {
    "unit": (0.0, 1.0),
    "symmetric": (0.5, 0.5),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_STRIDES = (2, 4, 8, 16, 32)  # by which a map may be smaller than the input; SegFormer's is 4
_ROUNDING = 1e-3  # A fast sigmoid, or one in half precision, can step just outside 0 to 1.


def map_of_logits(logits: np.ndarray, image: Image) -> Map:
    """Logits are resized, not probabilities, which keeps the outline smooth on a large frame."""
    _check_finite(logits)
    return np.rint(127.5 * (1 + np.tanh(resize(logits, image.shape[1], image.shape[0]) / 2))).astype(np.uint8)


def bilinear(plane: np.ndarray, size: Size) -> np.ndarray:
    """As transformers resizes coarse logits: PyTorch's `interpolate`, with `align_corners=False`."""
    return cv2.resize(plane, size[::-1], interpolation=cv2.INTER_LINEAR)


def adapt(network: Callable[[np.ndarray], Any], options: Options, name: str) -> Callable[[Image], Map]:
    """`network` with the preprocessing and the reading of its output that `options` state."""
    warned = False

    def segment(image: Image) -> Map:
        nonlocal warned
        resized = resize(image, *options.size) if isinstance(options.size, tuple) else image.copy()
        with blamed_on("it raised"):
            output = network(_network_input(resized, options))
        output = as_numpy(_head(output, options), "its output")
        scores = _pixel_scores(output, resized.shape[:2], image.shape[:2], options)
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
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if named is not None and options.head is None:  # as transformers returns it, perhaps with hidden states beside it
        return named
    if isinstance(output, Mapping):
        output = list(output.values())
    listed = isinstance(output, list | tuple) and all(hasattr(each, "shape") for each in output)
    heads = output if listed else [output]
    if (options.head is None and len(heads) > 1) or (options.head or 0) >= len(heads):
        raise InputError(f"it returned {len(heads)} outputs; choose one with head=N, counting from 0")
    return heads[options.head or 0]


def _pixel_scores(output: np.ndarray, given: Size, frame: Size, options: Options) -> np.ndarray:
    """One float32 score a pixel, at the size that the network was `given` or at that of the frame."""
    planes, channel = _planes(output, given, frame), options.channel or 0
    _check_finite(planes)
    if (options.channel is None and len(planes) > 1) or channel >= len(planes):
        raise InputError(f"it returned the shape {output.shape}; choose the polyp's with channel=N, counting from 0")
    is_mask = planes.dtype.kind in "iu" and ((planes[channel] == 0) | (planes[channel] == 255)).all()
    planes = planes.astype(np.float32)
    if planes.shape[1:] not in (given, frame):
        planes = np.stack([bilinear(plane, frame) for plane in planes])
    if options.output == "logits" and len(planes) > 1:
        # The logit of this channel's softmax.
        return planes[channel] - np.logaddexp.reduce(np.delete(planes, channel, 0))
    return planes[channel] / 255 if is_mask else planes[channel]


def _planes(output: np.ndarray, given: Size, frame: Size) -> np.ndarray:
    """Channels first, from an output with or without its batch and channel axes.

    A map of any other size may be a crop or hold padding, and stretching it would give a wrong score with no error.
    """
    planes = output[0] if output.ndim == 4 and len(output) == 1 else output[None] if output.ndim == 2 else output
    smaller = {tuple(cut(side / stride) for side in given) for stride in _STRIDES for cut in (math.floor, math.ceil)}
    for sizes in ({given, frame}, {size for size in smaller if min(size) > 1}) if planes.ndim == 3 else ():
        for reading in (planes, np.moveaxis(planes, -1, 0)):
            if reading.shape[1:] in sizes:
                return reading
    wanted = " or ".join(map(str, sorted({given, frame})))
    raise InputError(
        f"it returned the shape {output.shape}, not a map of {wanted}, "
        f"nor one that is 2, 4, 8, 16 or 32 times smaller than its input of {given}"
    )


def _check_finite(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise InputError("it returned NaN or infinity")
