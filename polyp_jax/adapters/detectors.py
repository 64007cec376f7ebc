"""The detectors under test, each behind one interface: a frame in, boxes with scores out."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polyp_jax.adapters.segmenter_options import read_options, split_spec
from polyp_jax.adapters.segmenters import ModelUnderTest, Spec, load_segmenter
from polyp_jax.adapters.yolo import Boxes, open_yolo
from polyp_jax.data.pixels import Image
from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import MAX_OBJECTS_PER_FRAME
from polyp_metrics.formats.regions import connected_regions
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import blamed_on, import_function, names_function

_ROW = "x, y, width, height and score"


@dataclass(frozen=True)
class Detector:
    name: str
    kind: str  # onnx, function, or that of the `segmenter`
    source: str
    digest: str | None  # of the weights, where they can be seen
    options: Mapping[str, Any]  # those that are used, defaults included
    network: Callable[[Image], Any]
    segmenter: ModelUnderTest | None = None  # if one stands in

    @property
    def provenance(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "model_hash": self.digest, "options": self.options}

    def detect(self, image: Image) -> Boxes:
        """A row for each box: x, y, width and height in the frame's pixels, and a score from 0 to 1."""
        return _checked(self.network(image))


DetectorSpec = Spec | Detector
DetectorSpecs = DetectorSpec | Sequence[DetectorSpec]


def load_detector(spec: DetectorSpec, **options: Any) -> Detector:
    """`FILE.onnx` from Ultralytics, `module:function`, `FILE.py:function`, a callable, or a segmenter.

    An ONNX file or a function is a segmenter if it has the option `output=`. See docs/detectors.md.
    """
    if isinstance(spec, Detector):
        if options:
            raise InputError(f"{spec.name}: is already loaded, so it takes no options")
        return spec
    if isinstance(spec, ModelUnderTest):
        return _standing_in(load_segmenter(spec, **options))
    if callable(spec):
        source, given = getattr(spec, "__name__", type(spec).__name__), dict(options)
    else:
        source, inline = split_spec(spec) if isinstance(spec, str) else (os.fspath(spec), {})
        given = inline | options
    path = Path(source).expanduser()
    if "output" in given or (not callable(spec) and (source in ("unet", "sam", "sam2") or _is_folder(source))):
        if source in ("sam", "sam2"):
            raise _prompted(source)
        return _standing_in(load_segmenter(spec, **options))
    name = read_options(source, {"name": given.pop("name")}).name if "name" in given else None
    if callable(spec):
        return _function(spec, name or source, source, given)
    if path.suffix.lower() == ".onnx":
        network, used, digest = open_yolo(path, given)
        return Detector(name or path.stem, "onnx", source, digest, used, network)
    if names_function(source):
        module, _, function = source.rpartition(":")
        name = name or f"{Path(module).name.removesuffix('.py')}.{function}"
        return _function(import_function(source), name, source, given)
    if path.suffix.lower() == ".pt":
        raise InputError(f"{source}: export it first, with `yolo export model={source} format=onnx`")
    raise InputError(f"{source}: unknown detector; use FILE.onnx, module:function, unet or a model folder")


def load_detectors(specs: DetectorSpecs) -> list[Detector]:
    """Any number, whose names must differ in more than letter case, since they become folders."""
    several = isinstance(specs, Sequence) and not isinstance(specs, str)
    detectors = [load_detector(spec) for spec in (specs if several else [specs])]  # type: ignore[union-attr, arg-type]
    names = [each.name.casefold() for each in detectors]
    for each, name in zip(detectors, names, strict=True):
        if names.count(name) > 1:
            raise InputError(f"{each.source}: two detectors would share the name {name}; add ,name=NAME to one")
    return detectors


def boxes_of_map(levels: np.ndarray) -> Boxes:
    """As `polyp-metrics detect` reads a map of 0 to 255: a box for each region from 128 up, scored by its mean."""
    regions, stats = connected_regions(levels >= 128)
    sums = np.bincount(regions.ravel(), levels.ravel(), len(stats) + 1)[1:]
    return np.column_stack([stats[:, :4], sums / stats[:, 4] / 255])


def _is_folder(source: str) -> bool:
    return "://" in source or Path(source).expanduser().is_dir()


def _prompted(name: str) -> InputError:
    return InputError(f"{name}: is given the true boxes as its prompt, so it cannot stand in as a detector")


def _standing_in(model: ModelUnderTest) -> Detector:
    if model.prompted:
        raise _prompted(model.name)
    options = {**model.options, "boxes": "one for each region of the map"}
    return Detector(
        model.name, model.kind, model.source, model.digest, options, lambda x: boxes_of_map(model.segment(x)), model
    )


def _function(function: Callable[..., Any], name: str, source: str, options: Mapping[str, Any]) -> Detector:
    if options:
        raise InputError(
            f"{source}: a function that detects takes no {next(iter(options))}=, only name=. "
            "If it is a segmenter, add output=probabilities or output=logits"
        )
    return Detector(name, "function", source, None, {"boxes": "as returned"}, partial(_call, function))


def _call(function: Callable[..., Any], image: Image) -> Any:
    with blamed_on("it raised"):
        return function(image.copy())


def _checked(output: Any) -> Boxes:
    if output is None:
        raise InputError("it returned None; return an empty array for a frame with no box")
    boxes = as_numpy(output, "its output").astype(np.float64)
    if not boxes.size:
        return np.zeros((0, 5))
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise InputError(
            f"it returned the shape {boxes.shape}, not (n, 5) for {_ROW}. If it is a segmenter, add "
            "output=probabilities or output=logits"
        )
    if len(boxes) > MAX_OBJECTS_PER_FRAME:
        raise InputError(f"it returned {len(boxes):,} boxes, over the limit of {MAX_OBJECTS_PER_FRAME:,}")
    valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1) & (boxes[:, 4] <= 1)
    if not valid.all():
        raise InputError(f"it returned {boxes[~valid][0].tolist()}, which is not {_ROW} with a score from 0 to 1")
    return boxes
