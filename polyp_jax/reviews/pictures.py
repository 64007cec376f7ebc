"""A sample's picture and outline, as the page gets them."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.storage.manifest import hole_path, image_path, mask_path
from polyp_metrics.storage.variants import Variant


def plain_png(bench: Path, variant: Variant, name: str) -> bytes:
    """Encoded afresh and uncompressed: no name, date or metadata, and a length that only the frame's size decides."""
    buffer = io.BytesIO()
    Image.fromarray(read_frame(image_path(bench, variant.name, name))).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


def outline_svg(bench: Path, variant: Variant, name: str) -> str:
    """The polyp, or what was filled. The line stays thin at any zoom, so it does not hide the seam under it."""
    polyp = mask_path(bench, "real" if variant.removes_polyp else variant.name, name)
    mask = read_mask(hole_path(bench, variant.name, name) if variant.region == "hole" else polyp)
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    path = "".join(f"M{' '.join(map(str, contour.ravel()))}Z" for contour in contours)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-0.5 -0.5 {mask.shape[1]} {mask.shape[0]}">'
        f'<path d="{path}" fill="none" stroke="#00ff50" stroke-width="1.5" vector-effect="non-scaling-stroke"/></svg>'
    )
