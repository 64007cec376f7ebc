"""Edit polyps in colonoscopy frames, and measure what the edits cost a segmenter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyp_jax.adapters.detectors import load_detector as load_detector
    from polyp_jax.adapters.segmenters import load_segmenter as load_segmenter
    from polyp_jax.benchmark.augmentation import augment as augment
    from polyp_jax.benchmark.builder import build as build
    from polyp_jax.benchmark.clips.maker import clips as clips
    from polyp_jax.benchmark.draws import Draw as Draw
    from polyp_jax.benchmark.draws import Recipe as Recipe
    from polyp_jax.benchmark.predictor import predict as predict
    from polyp_jax.benchmark.sweeps import sweep as sweep
    from polyp_jax.editing.change import Edit as Edit
    from polyp_jax.editing.editor import Editor as Editor
    from polyp_jax.editing.scene import CannotEdit as CannotEdit
    from polyp_jax.editing.single import edit as edit
    from polyp_jax.reviews.realism import score_review as score_review
    from polyp_jax.reviews.server import review as review
    from polyp_jax.study import demo as demo
    from polyp_jax.study import run as run
    from polyp_jax.training.trainer import train as train
    from polyp_metrics.storage.variants import Variant as Variant

__version__ = "0.1.0"

# Imported on first use, so that `polyp-jax --help` does not wait for JAX.
_MODULES = {
    "CannotEdit": ".editing.scene",
    "Draw": ".benchmark.draws",
    "Edit": ".editing.change",
    "Editor": ".editing.editor",
    "Recipe": ".benchmark.draws",
    "Variant": "polyp_metrics.storage.variants",
    "augment": ".benchmark.augmentation",
    "build": ".benchmark.builder",
    "clips": ".benchmark.clips.maker",
    "demo": ".study",
    "edit": ".editing.single",
    "load_detector": ".adapters.detectors",
    "load_segmenter": ".adapters.segmenters",
    "predict": ".benchmark.predictor",
    "review": ".reviews.server",
    "run": ".study",
    "score_review": ".reviews.realism",
    "sweep": ".benchmark.sweeps",
    "train": ".training.trainer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
