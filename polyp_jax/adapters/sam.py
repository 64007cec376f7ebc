"""Segment Anything, prompted with one box for each polyp of the true mask, as in Polyp-E."""

from collections.abc import Callable

import cv2
import numpy as np

from polyp_jax.adapters.maps import Map, map_of_logits
from polyp_jax.data.pixels import Image, Mask
from polyp_metrics.interop.plugins import blamed_on, load_pretrained, require_extra, weights_digest

DEFAULT_CHECKPOINT = "facebook/sam-vit-base"
_SPECK = 1e-4  # of the frame's pixels: 5 x 5 at 512 px


def polyp_boxes(mask: Mask) -> list[list[int]]:
    """Left, top, right and bottom pixel of each connected region. A speck beside a larger region is not a polyp."""
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    least = min(_SPECK * mask.size, stats[:, cv2.CC_STAT_AREA].max(initial=0))
    return [[x, y, x + width - 1, y + height - 1] for x, y, width, height, area in stats.tolist() if area >= least]


def load_sam(checkpoint: str) -> tuple[Callable[[Image, Mask], Map], str]:
    """A function of a frame and its true mask, and the digest of the weights."""
    require_extra("sam", "SAM", "torch", "transformers")
    import PIL.Image
    import torch
    from transformers import SamModel, SamProcessor

    network = load_pretrained(SamModel, checkpoint)
    # Each checkpoint brings its own preprocessing, since fine-tuned ones do not all keep the original's.
    with blamed_on(f"{checkpoint}: cannot load the preprocessing", where=False):
        processor = SamProcessor.from_pretrained(checkpoint)

    def segment(image: Image, mask: Mask) -> Map:
        if not (boxes := polyp_boxes(mask)):
            return np.zeros(mask.shape, np.uint8)
        with blamed_on("it raised"), torch.inference_mode():
            inputs = processor(images=PIL.Image.fromarray(image), input_boxes=[boxes], return_tensors="pt")
            pixels, prompts = (inputs[key].to(network.device, torch.float32) for key in ("pixel_values", "input_boxes"))
            coarse = network(pixel_values=pixels, input_boxes=prompts, multimask_output=False).pred_masks.cpu()
            sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
            logits = processor.post_process_masks(coarse, *sizes, binarize=False)[0]
        return map_of_logits(logits.amax((0, 1)).numpy(), image)

    return segment, weights_digest(network)
