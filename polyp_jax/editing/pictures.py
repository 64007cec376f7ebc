"""Faults of the whole picture, as real procedures show them. Each is a function of (image, view, level, seed).

Only pixels in `view` change, and the border does not bleed into it. Sizes are shares of the view's width, so a level
means the same on any scope. One seed gives the same direction or pattern at every level.
"""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.pixels import REFERENCE_SIDE, Image, Mask, Plane, blur_within, bounding_box, distance_to, resize
from polyp_jax.data.view import clear_of_rim
from polyp_jax.editing.light import LUMINANCE, Light, luminance, smooth_noise, to_levels, to_light, whiteness
from polyp_metrics.errors import InputError
from polyp_metrics.storage.variants import AMOUNTS

PictureEdit = Callable[[Image, Mask, int, int], Image]

_HIGHLIGHT = 2.5  # times white: the light that is assumed in a clipped highlight
_LARGEST_HIGHLIGHT = 0.04  # of the view; a wider patch of white is overexposed tissue
_STANDS_OUT = (30, 70)  # levels above the tissue around it, between which white comes to count as a highlight
_BLACK = 24  # levels; a brighter border is not the video's black
_SPILL = 0.3  # of the light that a full channel cannot hold, which the other channels get
_GREY, _LIGHT_PER_LEVEL = 0.18, 0.00327  # mid grey, and the slope of sRGB there
_DARK_NOISE = 0.004  # the light whose shot noise equals the sensor's own noise
_SUBPIXELS = 8


def defocus(image: Image, view: Mask, level: int, seed: int) -> Image:
    """A lens out of focus spreads each point over a disc."""
    radius = _amount("defocus", level) / 200 * _width(view)
    return _blurred(image, view, _kernel(radius, lambda x, y: np.hypot(x, y) <= radius))


def motion(image: Image, view: Mask, level: int, seed: int) -> Image:
    """The scope moves along a straight line, in a random direction, while the shutter is open."""
    reach, angle = _amount("motion", level) / 200 * _width(view), np.random.default_rng(seed).uniform(0, np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    line = _kernel(reach, lambda x, y: (np.abs(x * cos + y * sin) <= reach) & (np.abs(y * cos - x * sin) <= 0.5))
    return _blurred(image, view, line)


def overexpose(image: Image, view: Mask, level: int, seed: int) -> Image:
    """Red fills first. Cameras then fade the colour to white, and do not let it turn yellow."""
    light = to_light(image) * np.float32(_amount("overexpose", level))
    red, green, blue = cv2.split(light)
    excess = np.maximum(np.maximum(np.maximum(red, green), blue) - 1, 0)
    paler = (1 - np.exp(-_SPILL * excess))[..., None]
    return _in_view(to_levels(light + paler * np.maximum(1 - light, 0)), image, view)


def underexpose(image: Image, view: Mask, level: int, seed: int) -> Image:
    """No light gives the video's black, which the border shows. It is often above 0, and the view gets no darker."""
    border = np.median(image[~view], axis=0) if not view.all() else np.zeros(3)
    black = np.minimum(to_light(image), to_light((border * (border.max() <= _BLACK)).astype(np.uint8)[None, None]))
    light = black + (_unclipped(image, view) - black) / np.float32(_amount("underexpose", level))
    return _in_view(to_levels(light), image, view)


def cast(image: Image, view: Mask, level: int, seed: int) -> Image:
    """The gains of the three channels are wrong, towards a random hue. Grey keeps its brightness."""
    hue = np.cos(np.random.default_rng(seed).uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3)
    gains = (1 + _amount("cast", level) / 100) ** (hue / np.ptp(hue))
    return _in_view(to_levels(_unclipped(image, view) * (gains / (gains @ LUMINANCE)).astype(np.float32)), image, view)


def glare(image: Image, view: Mask, level: int, seed: int) -> Image:
    """Wet tissue mirrors the lamp where it is near and faces the scope. The patches follow the tissue's own relief."""
    share, rng, width = _amount("glare", level) / 100, np.random.default_rng(seed), _width(view)
    if not view.any():
        return image.copy()
    light = to_light(image)
    grey = np.sqrt(np.minimum(luminance(light), 0.7))
    fine, coarse = (blur_within(grey, view, width * size) for size in (0.002, 0.012))
    # Tissue that is white already cannot show it.
    facing = np.minimum(_standard(np.minimum(fine, coarse), view), 1) - 3 * whiteness(image)
    facing += 0.35 * np.clip(_standard(fine - coarse, view), -2.5, 2.5)
    for size, weight in ((0.1, 0.45), (0.035, 0.35), (0.014, 0.3), (0.006, 0.22)):
        facing += weight * smooth_noise(view.shape, size * width, rng)
    above = facing - np.float32(np.quantile(facing[view], 1 - share))
    mirrored = np.clip(1 + above / 0.3, 0, 1.5) ** 3 * np.clip(coarse / 0.35, 0.25, 1)  # Far walls get little light.
    core, bloom = (blur_within(mirrored, view, width * size) for size in (0.0012, 0.02))
    lit = light * (1 + 0.4 * bloom[..., None]) + (0.4 * core + 0.06 * bloom)[..., None]
    highlights = light[view & (whiteness(image) > 0)]
    white = np.quantile(highlights, 0.8, axis=0).astype(np.float32) if len(highlights) else np.float32(1)  # the scope's
    return _in_view(to_levels(np.minimum(lit, np.maximum(light, white))), image, view)


def noise(image: Image, view: Mask, level: int, seed: int) -> Image:
    """Shot noise grows with the root of the light. Its colour is weaker and coarser, as after demosaicing."""
    rng, light, grain = np.random.default_rng(seed), to_light(image), _width(view) / REFERENCE_SIDE
    colour = cv2.merge([smooth_noise(view.shape, 2 * grain, rng) for _ in range(3)])
    field = 0.92 * smooth_noise(view.shape, grain, rng)[..., None] + 0.4 * colour
    spread = np.sqrt((light + _DARK_NOISE) / (_GREY + _DARK_NOISE)) * (_amount("noise", level) * _LIGHT_PER_LEVEL)
    return _in_view(to_levels(light + spread * field), image, view)


def resolution(image: Image, view: Mask, level: int, seed: int) -> Image:
    """A sensor with fewer pixels, enlarged for the screen. A view that has no more than those does not change."""
    factor, size = _amount("resolution", level) / _width(view), view.shape[::-1]
    if factor >= 1:
        return image.copy()

    def coarse(light: Light) -> Light:
        small = to_levels(resize(light, *(max(1, round(side * factor)) for side in size)))
        return to_light(cv2.resize(small, size, interpolation=cv2.INTER_CUBIC))

    return _without_border(coarse, to_light(image), image, view)


def compression(image: Image, view: Mask, level: int, seed: int) -> Image:
    """JPEG at the frame's own size, with colour at half resolution as in video."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(_amount("compression", level))]

    def compressed(light: Light) -> Light:
        _, data = cv2.imencode(".jpg", cv2.cvtColor(to_levels(light), cv2.COLOR_RGB2BGR), quality)
        return to_light(cv2.cvtColor(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB))

    return _without_border(compressed, to_light(image), image, view)


PICTURE_EDITS: dict[str, PictureEdit] = {
    edit.__name__: edit
    for edit in (defocus, motion, overexpose, underexpose, cast, glare, noise, resolution, compression)
}


def _amount(kind: str, level: int) -> float:
    if level not in range(1, len(AMOUNTS[kind]) + 1):
        raise InputError(f"the level of {kind} is 1 to {len(AMOUNTS[kind])}, not {level}")
    return AMOUNTS[kind][level - 1]


def _width(view: Mask) -> int:
    return max(1, *bounding_box(view)[2:])


def _in_view(edited: Image, image: Image, view: Mask) -> Image:
    return cv2.copyTo(edited, view.astype(np.uint8), image.copy())


def _unclipped(image: Image, view: Mask) -> Light:
    """A small highlight is brighter than the white that was recorded, so it stays bright if spread or dimmed."""
    side = round(_LARGEST_HIGHLIGHT * _width(view)) | 1
    red, green, blue = cv2.split(image)
    palest = np.minimum(np.minimum(red, green), blue) * view
    above = cv2.morphologyEx(palest, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8)).astype(np.float32)
    small = whiteness(image) * np.clip((above - _STANDS_OUT[0]) / (_STANDS_OUT[1] - _STANDS_OUT[0]), 0, 1)
    return to_light(image) * (1 + (_HIGHLIGHT - 1) * small)[..., None]


def _standard(values: Plane, view: Mask) -> Plane:
    return (values - values[view].mean()) / (values[view].std() + np.float32(1e-3))


def _kernel(reach: float, covers: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """The share of a shape that lies in each pixel."""
    side = 2 * int(np.ceil(reach)) + 1
    along = (np.arange(side * _SUBPIXELS) + 0.5) / _SUBPIXELS - side / 2
    kernel = resize(covers(along, along[:, None]).astype(np.float32), side, side)
    return kernel / kernel.sum() if kernel.any() else np.ones((1, 1), np.float32)


def _blurred(image: Image, view: Mask, kernel: np.ndarray) -> Image:
    return _without_border(lambda light: cv2.filter2D(light, -1, kernel), _unclipped(image, view), image, view)


def _without_border(spread: Callable[[Light], Light], light: Light, image: Image, view: Mask) -> Image:
    """Run an edit that mixes neighbouring pixels as if the tissue went on beyond the view, and keep the dark rim."""
    tissue = clear_of_rim(view)
    endless = smooth_fill(light, tissue if tissue.any() else view)
    edited, rim = spread(endless), view & ~tissue
    shade = (light[rim] @ LUMINANCE + 1e-3) / (endless[rim] @ LUMINANCE + 1e-3)
    if rim.any():  # One shade for each depth, or the rim would keep the tissue's sharp detail.
        depth = np.rint(distance_to(~view)[rim]).astype(int)
        edited[rim] *= np.minimum(ndimage.median(shade, depth, np.arange(depth.max() + 1)), 1)[depth, None]
    return _in_view(to_levels(edited), image, view)
