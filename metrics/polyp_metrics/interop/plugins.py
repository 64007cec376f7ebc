"""Code and networks from outside the package: an extra, a user's function, or a checkpoint for transformers."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from polyp_metrics.errors import InputError


class MissingExtra(InputError):
    """An optional dependency is not installed."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise MissingExtra(
            f"{purpose} needs {' and '.join(missing)}; add the `{extra}` extra with "
            f"`pip install '.[{extra}]'` in the source folder"
        )


@contextmanager
def blamed_on(subject: str, *, where: bool = True) -> Iterator[None]:
    """Turn a failure of code that is not ours into one line that starts with `subject`."""
    try:
        yield
    except (Exception, SystemExit) as error:  # A research script may well parse arguments and exit on import.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f" ({frame.filename}, line {frame.lineno})" if where and not frame.filename.startswith("<") else ""
        raise InputError(f"{subject}: {type(error).__name__}: {' '.join(str(error).split())}{place}") from error


def names_function(spec: str) -> bool:
    module, _, name = spec.rpartition(":")
    dotted = [name] if module.endswith(".py") else [module, name]
    return all(part.isidentifier() for each in dotted for part in each.split("."))


def import_function(spec: str) -> Callable[..., Any]:
    """The callable that `module:name` or `FILE.py:name` names. The current folder, or the file's, is searched first."""
    source, _, name = spec.rpartition(":")
    file = Path(source).expanduser().resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{source}: no such file")
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    with blamed_on(f"{spec}: cannot import {source}"):
        module = _import_file(file) if file else importlib.import_module(source)
    function: Any = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if not callable(function):
        raise InputError(f"{spec}: {source} has no function {name}")
    if isinstance(function, type):
        raise InputError(f"{spec}: is a class; name a function, or an instance with its weights loaded")
    return function


def load_pretrained(kind: Any, checkpoint: str) -> Any:
    """A transformers network from a hub name or a folder, on the GPU if PyTorch has one."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    with blamed_on(f"{checkpoint}: cannot load the network", where=False):
        network, report = kind.from_pretrained(checkpoint, dtype=torch.float32, output_loading_info=True)
    # transformers fills in absent weights at random, and only warns.
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{checkpoint}: is not a whole {kind.__name__}: it lacks {missing[0]}")
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def weights_digest(network: Any) -> str:
    """The SHA-256 of the names and values of a PyTorch module's tensors."""
    import torch

    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _import_file(file: Path) -> Any:
    # Named after its whole path, since two rival models may each come in a model.py.
    name = f"_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Python's cache of bytecode would hide a change that keeps the file's size, within the same second.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
