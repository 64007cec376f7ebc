"""Edit polyps in colonoscopy frames, and measure what the edits cost a segmenter."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyp_jax.adapters.segmenters import load_segmenter
    from polyp_jax.benchmark.augmentation import augment
    from polyp_jax.benchmark.builder import build
    from polyp_jax.benchmark.predictor import predict
    from polyp_jax.benchmark.sweeps import sweep
    from polyp_jax.editing.change import Edit
    from polyp_jax.editing.editor import Editor
    from polyp_jax.editing.single import edit
    from polyp_jax.reviews.realism import score_review
    from polyp_jax.reviews.server import review
    from polyp_jax.study import demo, run
    from polyp_jax.training.trainer import train

__version__ = "0.1.0"
__all__ = [
    "Edit",
    "Editor",
    "augment",
    "build",
    "demo",
    "edit",
    "load_segmenter",
    "predict",
    "review",
    "run",
    "score_review",
    "sweep",
    "train",
]

# Imported on first use, so that `polyp-jax --help` does not wait for JAX.
_HOMES = {
    "Edit": "editing.change",
    "Editor": "editing.editor",
    "augment": "benchmark.augmentation",
    "build": "benchmark.builder",
    "demo": "study",
    "edit": "editing.single",
    "load_segmenter": "adapters.segmenters",
    "predict": "benchmark.predictor",
    "review": "reviews.server",
    "run": "study",
    "score_review": "reviews.realism",
    "sweep": "benchmark.sweeps",
    "train": "training.trainer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
