"""Networks that turn frames into the features that the Fréchet distance and KID compare."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import (
    blamed_on,
    import_function,
    load_pretrained,
    names_function,
    require_extra,
    weights_digest,
)
from polyp_metrics.quality.crops import to_square
from polyp_metrics.quality.similarity import as_frame

Embed = Callable[[list[np.ndarray]], Any]
"""Maps n uint8 RGB frames, of any sizes, to an array of shape (n, d)."""

BATCH = 16
_DINOV2, _DINOV2_SIDE = "facebook/dinov2-small", 224
_IMAGENET_MEAN, _IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_FID_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"  # pt_inception-2015-12-05


@dataclass(frozen=True)
class Extractor:
    """Call it with a list of uint8 RGB frames for their features, of shape (n, d)."""

    name: str
    embed: Embed
    sha256: str | None = None  # of the weights

    @property
    def gives_fid(self) -> bool:
        """Only the standard Inception weights make a Fréchet distance an FID."""
        return self.sha256 == _FID_SHA256

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        if not len(images):
            raise InputError("features need at least one frame")
        return self.join([self._batch(images[start : start + BATCH]) for start in range(0, len(images), BATCH)])

    def join(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        if len(widths := {batch.shape[1] for batch in batches}) > 1:
            raise InputError(f"{self.name}: returned {min(widths)} features for some frames, {max(widths)} for others")
        return np.concatenate(batches)

    def _batch(self, images: Sequence[np.ndarray]) -> np.ndarray:
        frames = [as_frame(image) for image in images]
        with blamed_on(f"{self.name} failed"):
            output = self.embed(frames)
        features = as_numpy(output, f"the output of {self.name}")
        if features.ndim != 2 or len(features) != len(frames) or not features.size:
            raise InputError(f"{self.name}: returned shape {features.shape}, not ({len(frames)}, d)")
        if not np.isfinite(features).all():
            raise InputError(f"{self.name}: returned NaN or infinity")
        return features.copy()  # A runtime may write its next output into the same buffer.


def load_extractor(
    features: str | Embed | Extractor = "dinov2", weights: str | os.PathLike[str] | None = None
) -> Extractor:
    """`features` is `dinov2`, `inception`, `module:function`, or a function from a list of frames to (n, d).

    `weights` is a hub name or a folder for `dinov2` (facebook/dinov2-small by default), and a file or
    `hf://OWNER/REPO/FILE` for `inception`.
    """
    if features == "dinov2":
        return _dinov2(os.fspath(weights or _DINOV2))
    if features == "inception":
        if weights is None:
            raise InputError("inception needs --weights: pt_inception-2015-12-05-6726825d.pth, or hf://OWNER/REPO/FILE")
        require_extra("quality", "Inception", "torch", "huggingface_hub")
        from polyp_metrics.quality.inception import load_inception

        return Extractor("inception", *load_inception(os.fspath(weights)))
    if weights is not None:
        raise InputError("--weights goes with the features dinov2 or inception")
    if isinstance(features, Extractor):
        return features
    if callable(features):
        return Extractor(getattr(features, "__name__", type(features).__name__), features)
    if not names_function(features):
        raise InputError(f"{features}: unknown features; use dinov2, inception, module:function or none")
    return Extractor(features, import_function(features))


def _dinov2(checkpoint: str) -> Extractor:
    require_extra("quality", "DINOv2", "torch", "transformers")
    import torch
    from transformers import Dinov2Model

    network = load_pretrained(Dinov2Model, checkpoint)

    def embed(images: list[np.ndarray]) -> Any:
        # The checkpoint's own processor keeps only the centre, which would cut off an edit near the edge.
        squares = np.stack([to_square(image, _DINOV2_SIDE) for image in images]) / np.float32(255)
        pixels = torch.from_numpy((squares - _IMAGENET_MEAN) / _IMAGENET_STD).permute(0, 3, 1, 2)
        with torch.inference_mode():
            return network(pixel_values=pixels.to(network.device)).pooler_output

    return Extractor(checkpoint, embed, weights_digest(network))
