"""The models under test, each behind one interface: a frame in, a map of 0 to 255 out."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from polyp_jax.adapters.maps import Map, adapt, map_of_logits
from polyp_jax.adapters.runtimes import Runtime, open_callable, open_onnx
from polyp_jax.adapters.sam import DEFAULT_CHECKPOINTS, load_sam
from polyp_jax.adapters.segmenter_options import Options, read_options, split_spec
from polyp_jax.data.pixels import Image, resize, to_pixels
from polyp_jax.models.config import SegmenterConfig
from polyp_jax.models.networks import Arrays, assemble
from polyp_jax.runtime.memory import share_gpu_memory
from polyp_jax.weights.folder import BUNDLED, Folder, read_weights
from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import import_function, names_function

_NETWORK_OPTIONS = ("name", "size", "normalise", "mean", "std", "layout", "output", "head", "channel")


@dataclass(frozen=True)
class ModelUnderTest:
    name: str
    kind: str  # flax, sam, onnx, pytorch or function
    source: str
    digest: str | None  # of the weights, where they can be seen
    options: Mapping[str, Any]  # those that are used, defaults included
    network: Callable[..., Map]

    @property
    def prompted(self) -> bool:
        """It is shown where the polyp is, so it has no false alarms to count."""
        return self.kind == "sam"

    @property
    def provenance(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "model_hash": self.digest, "options": self.options}

    def segment(self, image: Image, mask: np.ndarray | None = None) -> Map:
        """128 and above is polyp. `mask` is the truth, which only a prompted model needs or sees."""
        if not self.prompted:
            return self.network(image)
        if mask is None or mask.shape != image.shape[:2]:
            raise InputError(f"{self.name} takes its boxes from a mask of the frame's size")
        return self.network(image, mask != 0)


Spec = Folder | Callable[..., Any] | ModelUnderTest
Specs = Spec | list[Spec] | tuple[Spec, ...]


def load_segmenter(spec: Spec, **options: Any) -> ModelUnderTest:
    """`unet`, `sam`, `sam2`, a model folder, `FILE.onnx`, `module:function`, `FILE.py:function`, or a callable.

    Options are keywords, or follow the name: `net.onnx,normalise=imagenet,output=logits`. See docs/segmenters.md.
    """
    share_gpu_memory()
    if isinstance(spec, ModelUnderTest):
        if options:
            raise InputError(f"{spec.name}: is already loaded, so it takes no options")
        return spec
    if callable(spec):
        source = getattr(spec, "__name__", type(spec).__name__)
        return _external(partial(open_callable, spec, source=source), source, source, read_options(source, options))
    source, inline = split_spec(spec) if isinstance(spec, str) else (os.fspath(spec), {})
    chosen, path = read_options(source, inline | options), Path(source).expanduser()
    if isinstance(spec, str) and source == "unet":
        return _flax(BUNDLED, "unet", source, chosen)
    if isinstance(spec, str) and source in DEFAULT_CHECKPOINTS:
        return _sam(source, chosen)
    if "://" in source or path.is_dir():
        return _flax(source if "://" in source else path, path.resolve().name, source, chosen)
    if path.suffix.lower() == ".onnx":
        return _external(partial(open_onnx, path), path.stem, source, chosen)
    if names_function(source):
        module, _, function = source.rpartition(":")
        name = f"{Path(module).name.removesuffix('.py')}.{function}"
        return _external(lambda each: open_callable(import_function(source), each, source), name, source, chosen)
    raise InputError(
        f"{source}: unknown segmenter; use unet, sam, sam2, a model folder, FILE.onnx or module:function, "
        "with any options after it as ,key=value"
    )


def load_segmenters(specs: Specs) -> list[ModelUnderTest]:
    """One or several, whose names must differ in more than letter case, since they become folders."""
    models = [load_segmenter(spec) for spec in (specs if isinstance(specs, list | tuple) else [specs])]
    names = [model.name.casefold() for model in models]
    if not names:
        raise InputError("name at least one segmenter")
    for model, name in zip(models, names, strict=True):
        if names.count(name) > 1:
            raise InputError(f"{model.source}: two segmenters would share the name {name}; add ,name=NAME to one")
    return models


def _external(open_runtime: Callable[[Options], Runtime], name: str, source: str, options: Options) -> ModelUnderTest:
    options.allow_only(_NETWORK_OPTIONS, source)
    runtime, name = open_runtime(options), options.name or name
    resolved = {key: value for key, value in runtime.options.given().items() if key != "name"}
    segment = adapt(runtime.network, runtime.options, name)
    return ModelUnderTest(name, runtime.kind, source, runtime.digest, resolved, segment)


def _sam(source: str, options: Options) -> ModelUnderTest:
    options.allow_only(("name", "checkpoint"), source)
    checkpoint = options.checkpoint or DEFAULT_CHECKPOINTS[source]
    segment, digest = load_sam(os.path.expanduser(checkpoint))
    name = options.name or (Path(checkpoint).resolve().name if options.checkpoint else source)
    return ModelUnderTest(name, "sam", checkpoint, digest, {"prompt": "one box for each polyp"}, segment)


def _flax(folder: Folder, name: str, source: str, options: Options) -> ModelUnderTest:
    options.allow_only(("name",), source)
    weights = read_weights(folder, "segmenter")
    config, arrays = weights.config, jax.device_put(dict(weights.arrays))

    def segment(image: Image) -> Map:
        logits = _logits(config, arrays, to_pixels(resize(image, config.size, config.size)))
        return map_of_logits(np.asarray(logits), image)

    resolved = Options(size=(config.size, config.size), normalise="symmetric", output="logits").given()
    return ModelUnderTest(options.name or name, "flax", source, weights.digest, resolved, segment)


@partial(jax.jit, static_argnums=0)
def _logits(config: SegmenterConfig, arrays: Arrays, pixels: Array) -> Array:
    return assemble(config, arrays)(pixels[None])[0]
