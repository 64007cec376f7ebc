"""Networks of other frameworks, each as a function of a NumPy array, with its options filled in and checked."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from polyp_jax.adapters.segmenter_options import Options
from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import blamed_on, require_extra, weights_digest
from polyp_metrics.parallel import allowed_cores

# In order of choice. The first four are GPUs.
_ONNX_PROVIDERS = [f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM", "Dml", "CPU")]
_ONNX_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}


@dataclass(frozen=True)
class Runtime:
    kind: str
    network: Callable[[np.ndarray], Any]
    options: Options
    digest: str | None  # None for a function, whose weights cannot be seen


def open_callable(function: Callable[..., Any], options: Options, source: str) -> Runtime:
    """A function gets the frame itself unless the options say otherwise. A PyTorch module must be given them."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        defaults: dict[str, Any] = {"size": "frame", "layout": "hwc", "output": "probabilities"}
        defaults |= {} if options.mean else {"normalise": "none"}
        unset = {key: value for key, value in defaults.items() if getattr(options, key) is None}
        return Runtime("function", function, replace(options, **unset), None)
    options.require(source)
    module = function.eval()
    like = next(module.parameters(), torch.zeros(()))

    def network(pixels: np.ndarray) -> Any:
        with torch.inference_mode():
            return module(torch.from_numpy(pixels).to(like))

    return Runtime("pytorch", network, replace(options, layout=options.layout or "nchw"), weights_digest(module))


@dataclass(frozen=True)
class OnnxFile:
    """A network with one input, of this `shape`. A side that is not fixed is not a positive number."""

    network: Callable[[np.ndarray], list[np.ndarray]]
    shape: list[Any]
    dtype: str
    metadata: Mapping[str, str]
    digest: str


def read_onnx(path: Path, purpose: str) -> OnnxFile:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    require_extra("onnx", purpose, "onnxruntime")
    import onnxruntime

    providers = [each for each in _ONNX_PROVIDERS if each in onnxruntime.get_available_providers()]
    options = onnxruntime.SessionOptions()
    if (cores := len(allowed_cores())) != os.cpu_count():
        options.intra_op_num_threads = cores  # By default it pins a thread to each core of the machine, allowed or not.
    with blamed_on(f"{path}: cannot load the ONNX file", where=False):
        if "CUDAExecutionProvider" in providers and hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()  # or it would not find the CUDA libraries that pip installed
        session = onnxruntime.InferenceSession(path, options, providers=providers)
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _ONNX_TYPES:
        found = ", ".join(f"{each.name}: {each.type}" for each in inputs)
        raise InputError(f"{path}: must take one frame of floats or uint8, not ({found}); wrap it in a module:function")
    name, dtype = inputs[0].name, _ONNX_TYPES[inputs[0].type]
    digest = hashlib.sha256(path.read_bytes())
    if (beside := path.with_name(path.name + ".data")).is_file():  # where PyTorch's exporter puts the weights
        digest.update(beside.read_bytes())

    def network(pixels: np.ndarray) -> list[np.ndarray]:
        return session.run(None, {name: pixels.astype(dtype)})

    return OnnxFile(network, inputs[0].shape, dtype, session.get_modelmeta().custom_metadata_map, digest.hexdigest())


def open_onnx(path: Path, options: Options) -> Runtime:
    """The layout, and the size where it is fixed, are read from the file."""
    file = read_onnx(path, "an ONNX segmenter")
    options = _fit_to_input(options, file.shape, path)
    options.require(str(path))
    if file.dtype == "uint8" and options.normalise != "none":
        raise InputError(f"{path}: takes uint8, so it needs normalise=none")
    return Runtime("onnx", file.network, options, file.digest)


def _fit_to_input(options: Options, shape: list[Any], path: Path) -> Options:
    layouts = [each for each in ("nchw", "nhwc", "hwc") if len(each) == len(shape) and shape[each.index("c")] == 3]
    layout: Any = options.layout or (layouts[0] if len(layouts) == 1 else None)
    if layout is None or (layouts and layout not in layouts) or (shape and len(layout) != len(shape)):
        raise InputError(f"{path}: its input has the shape {shape}; give the layout= that fits: nchw, nhwc or hwc")
    sides = dict(zip(layout, shape, strict=False))
    size: Any = sides.get("w"), sides.get("h")
    if not all(isinstance(side, int) and side > 0 for side in size):
        return replace(options, layout=layout)
    if options.size not in (None, size):
        raise InputError(f"{path}: its input is fixed at size={size[0]}x{size[1]}")
    return replace(options, layout=layout, size=size)
