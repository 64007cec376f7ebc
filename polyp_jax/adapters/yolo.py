"""An ONNX file from Ultralytics' `export`, with the steps that their `predict` takes before and after the network."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np
from jaxtyping import Float

from polyp_jax.adapters.runtimes import OnnxFile, read_onnx
from polyp_jax.adapters.segmenter_options import Index, read_options
from polyp_jax.adapters.yolo_heads import Head, read_head, suppress_overlaps
from polyp_jax.data.pixels import Image
from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import blamed_on

Boxes = Float[np.ndarray, "boxes 5"]
Size = tuple[int, int]  # width and height
_Fitted = tuple[np.ndarray, np.ndarray, np.ndarray]  # the input, and the frame's scale and margin in it, in x and y

_GREY = 114
_LOWEST_SCORE = 0.001  # as `yolo val` keeps, for AP
_MOST_BOXES = 100  # as COCO scores
_FORMS = {
    "classes": ("class numbers, as in 0/1", Annotated[list[Index], msgspec.Meta(min_length=1)]),
    "nms": ("an IoU above 0 and at most 1", Annotated[float, msgspec.Meta(gt=0, le=1)]),
}


def open_yolo(path: Path, options: Mapping[str, Any]) -> tuple[Callable[[Image], Boxes], dict[str, Any], str]:
    """The detector, the options that it uses, and the digest of its weights."""
    chosen = {key: _option(path, key, value) for key, value in options.items()}
    file = read_onnx(path, "an ONNX detector")
    facts = {key: _literal(text) for key, text in file.metadata.items()}
    if (task := facts.get("task", "detect")) not in ("detect", "segment", "pose"):
        raise InputError(f"{path}: was exported for the task {task}, which gives no upright boxes")
    if len(file.shape) != 4 or file.shape[1] != 3 or file.dtype == "uint8":
        raise InputError(
            f"{path}: takes {file.dtype} of the shape {file.shape}, and Ultralytics' exports take floats of "
            "(batch, 3, height, width); wrap it in a module:function"
        )
    fixed = all(map(_is_fixed, file.shape[2:]))
    size = _input_size(path, file, fixed, chosen.get("size"), facts.get("imgsz"))
    names = facts.get("names")
    described = f"{facts.get('head')}{facts.get('description')}".lower().replace("-", "")
    head = Head(len(names) if isinstance(names, dict | list) else None, "rtdetr" in described)
    if head.classes and max(chosen.get("classes", [0])) >= head.classes:
        raise InputError(f"{path}: has only the classes {names}")
    # Where the size is free, `predict` pads only to a multiple of the stride. YOLOv5, which names no task, pads fully.
    stride = facts.get("stride") if not fixed and "task" in facts else None
    batch = file.shape[0] if _is_fixed(file.shape[0]) else 1

    def detect(image: Image) -> Boxes:
        pixels, scale, margin = _stretched(image, size) if head.detr else _letterboxed(image, size, stride)
        with blamed_on("it raised", where=False):
            outputs = file.network(np.repeat(pixels.transpose(2, 0, 1)[None] / np.float32(255), batch, axis=0))
        found = read_head(outputs, head, (pixels.shape[1], pixels.shape[0]))
        wanted = (found.scores > _LOWEST_SCORE) & np.isin(found.classes, chosen.get("classes", found.classes))
        corners, scores = found.corners[wanted], found.scores[wanted]
        kept = suppress_overlaps(corners, scores, chosen.get("nms", found.nms), _MOST_BOXES)
        corners = ((corners[kept].reshape(-1, 2, 2) - margin) / scale).clip(0, image.shape[1::-1])
        return np.column_stack([corners[:, 0], corners[:, 1] - corners[:, 0], scores[kept]])

    return detect, {**chosen, "size": list(size)}, file.digest


def _option(path: Path, key: str, value: Any) -> Any:
    if key == "size" and value != "frame":
        return read_options(str(path), {key: value}).size
    if key not in _FORMS:
        raise InputError(
            f"{path}: a detector takes name=, size=N, classes= and nms=, not {key}={value}. "
            "If it is a segmenter, add output=probabilities or output=logits"
        )
    form, kind = _FORMS[key]
    parts = str(value).split("/") if key == "classes" and isinstance(value, str | int) else value
    try:
        return msgspec.convert(parts, kind, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"{path}: {key}= takes {form}, not {value!r}") from None


def _literal(text: str) -> Any:
    """The metadata holds Python's values, as `str` writes them."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return ast.literal_eval(text)
    return text


def _is_fixed(side: Any) -> bool:
    return isinstance(side, int) and side > 0


def _input_size(path: Path, file: OnnxFile, fixed: bool, given: Size | None, exported: Any) -> Size:
    if fixed:
        size = file.shape[3], file.shape[2]
        if given not in (None, size):
            raise InputError(f"{path}: its input is fixed at size={size[0]}x{size[1]}")
        return size
    if given:
        return given
    if isinstance(exported, list | tuple) and len(exported) == 2 and all(map(_is_fixed, exported)):
        return exported[1], exported[0]
    raise InputError(f"{path}: takes any size, and does not say which it was trained at; add ,size=640 or the like")


def _letterboxed(image: Image, size: Size, stride: int | None) -> _Fitted:
    """The frame in the middle of a grey picture."""
    frame = np.array(image.shape[1::-1])
    inner = np.maximum(np.rint(frame * np.min(size / frame)), 1).astype(int)
    spare = (size - inner) % stride if stride else size - inner
    (left, top), (right, bottom) = spare // 2, spare - spare // 2
    resized = cv2.resize(image, inner.tolist(), interpolation=cv2.INTER_LINEAR)
    return np.pad(resized, ((top, bottom), (left, right), (0, 0)), constant_values=_GREY), inner / frame, spare // 2


def _stretched(image: Image, size: Size) -> _Fitted:
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), size / np.array(image.shape[1::-1]), np.zeros(2)
