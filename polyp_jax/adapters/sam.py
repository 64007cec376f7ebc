"""Segment Anything and SAM 2, prompted with one box for each polyp of the true mask, as in Polyp-E."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from polyp_jax.adapters.maps import Map, bilinear, map_of_logits
from polyp_jax.data.pixels import Image, Mask
from polyp_metrics.errors import InputError
from polyp_metrics.interop.plugins import blamed_on, load_pretrained, require_extra, weights_digest

Boxes = list[list[int]]
Logits = Callable[[Image, Boxes], np.ndarray]  # for each box, at the frame's size

DEFAULT_CHECKPOINTS = {"sam": "facebook/sam-vit-base", "sam2": "facebook/sam2.1-hiera-tiny"}
_SAM2_DEFAULTS: dict[str, Any] = {
    "size": {"height": 1024, "width": 1024},
    "resample": 2,
    "rescale_factor": 1 / 255,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
_FILTERS = {2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_SPECK = 1e-4  # of the frame's pixels: 5 x 5 at 512 px


def polyp_boxes(mask: Mask) -> Boxes:
    """Left, top, right and bottom pixel of each connected region. A speck beside a larger region is not a polyp."""
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    least = min(_SPECK * mask.size, stats[:, cv2.CC_STAT_AREA].max(initial=0))
    return [[x, y, x + width - 1, y + height - 1] for x, y, width, height, area in stats.tolist() if area >= least]


def load_sam(checkpoint: str) -> tuple[Callable[[Image, Mask], Map], str]:
    """A function of a frame and its true mask, and the digest of the weights."""
    require_extra("sam", "SAM", "torch", "transformers")
    import torch

    network = _load_network(checkpoint)
    # Each checkpoint brings its own preprocessing, since fine-tuned ones do not all keep the original's.
    with blamed_on(f"{checkpoint}: cannot load the preprocessing", where=False):
        logits_of = (_sam if network.config.model_type == "sam" else _sam2)(network, checkpoint)

    def segment(image: Image, mask: Mask) -> Map:
        if not (boxes := polyp_boxes(mask)):
            return np.zeros(mask.shape, np.uint8)
        with blamed_on("it raised"), torch.inference_mode():
            logits = logits_of(image, boxes)
        return map_of_logits(logits.max(0), image)

    return segment, weights_digest(network)


def _load_network(checkpoint: str) -> Any:
    import transformers

    # SAM 2's checkpoints are for video too, and transformers warns of every part that a still frame does not use.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with blamed_on(f"{checkpoint}: cannot load the network", where=False):
            kind = transformers.AutoConfig.from_pretrained(checkpoint).model_type
        if kind not in ("sam", "sam2", "sam2_video"):
            raise InputError(f"{checkpoint}: holds a {kind} model, not SAM or SAM 2; load it in a FILE.py:name")
        return load_pretrained(transformers.SamModel if kind == "sam" else transformers.Sam2Model, checkpoint)
    finally:
        transformers.logging.set_verbosity(verbosity)


def _coarse_logits(network: Any, pixels: Any, prompts: Any) -> Any:
    pixels, prompts = (each.float().to(network.device) for each in (pixels, prompts))
    return network(pixel_values=pixels, input_boxes=prompts, multimask_output=False).pred_masks.cpu()


def _sam(network: Any, checkpoint: str) -> Logits:
    import PIL.Image
    from transformers import SamProcessor

    processor = SamProcessor.from_pretrained(checkpoint)

    def logits(image: Image, boxes: Boxes) -> np.ndarray:
        inputs = processor(images=PIL.Image.fromarray(image), input_boxes=[boxes], return_tensors="pt")
        coarse = _coarse_logits(network, inputs["pixel_values"], inputs["input_boxes"])
        sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
        return processor.post_process_masks(coarse, *sizes, binarize=False)[0][:, 0].numpy()

    return logits


def _sam2(network: Any, checkpoint: str) -> Logits:
    """The steps of `Sam2Processor`, which cannot be imported without torchvision. It stretches the frame."""
    import torch
    from transformers.image_processing_base import ImageProcessingMixin

    stored = ImageProcessingMixin.get_image_processor_dict(checkpoint)[0]
    settings = _SAM2_DEFAULTS | {key: value for key, value in stored.items() if value is not None}
    size, mode = (settings["size"]["height"], settings["size"]["width"]), _FILTERS[settings["resample"]]
    factor = settings["rescale_factor"] if settings.get("do_rescale", True) else 1
    statistics = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0, 1)
    mean, std = (torch.tensor(each).reshape(-1, 1, 1) for each in statistics)

    def logits(image: Image, boxes: Boxes) -> np.ndarray:
        levels = torch.from_numpy(image.copy()).permute(2, 0, 1)[None]
        pixels = (factor * torch.nn.functional.interpolate(levels, size, mode=mode, antialias=True) - mean) / std
        prompts = torch.from_numpy(np.array([boxes]) * np.tile(np.divide(size, image.shape[:2])[::-1], 2))
        coarse = _coarse_logits(network, pixels, prompts)[0, :, 0].numpy()
        return np.stack([bilinear(each, image.shape[:2]) for each in coarse])

    return logits
