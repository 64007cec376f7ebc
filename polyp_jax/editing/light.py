"""From a frame's levels to linear light and back. Lenses, lamps and sensors act on light, not on levels."""

import cv2
import numpy as np
from jaxtyping import Float32

from polyp_jax.data.pixels import Image, Plane

Light = Float32[np.ndarray, "height width 3"]  # from 0, with white at 1

_STEPS = 2**16 - 1
_LEVELS = np.arange(256) / 255
_LIGHT_OF_LEVEL = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)  # sRGB
_LEVEL_OF_STEP = np.rint(np.interp(np.arange(_STEPS + 1) / _STEPS, _LIGHT_OF_LEVEL, np.arange(256))).astype(np.uint8)
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def to_light(image: Image) -> Light:
    return cv2.LUT(image, _LIGHT_OF_LEVEL.astype(np.float32))


def to_levels(light: Light) -> Image:
    return _LEVEL_OF_STEP.take((np.clip(light, 0, 1) * _STEPS + 0.5).astype(np.uint16))


def luminance(light: Light) -> Plane:
    return cv2.transform(light, LUMINANCE[None])


def whiteness(image: Image) -> Plane:
    """1 in a highlight that the sensor clipped, falling to 0 where any channel is clearly under white."""
    red, green, blue = cv2.split(image)
    return np.clip((np.minimum(np.minimum(red, green), blue).astype(np.float32) - 215) / 35, 0, 1)


def shine(light: Light, matt: Light) -> Plane:
    """How much of each pixel is the lamp's reflection, from 0 to 1. `matt` is the tissue without its highlights."""
    blue, ground = light[..., 2], 1.3 * matt[..., 2] + 0.02  # Tissue has little blue of its own.
    return np.clip((blue - ground) / 0.2, 0, 1)


def smooth_noise(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> Plane:
    """A random field with a standard deviation of about 1, whose bumps are `size` pixels across."""
    if size <= 1:
        return rng.standard_normal(shape, np.float32)
    coarse = rng.standard_normal([int(side / size) + 2 for side in shape], np.float32)
    field = cv2.resize(coarse, None, fx=size, fy=size, interpolation=cv2.INTER_CUBIC)
    return field[: shape[0], : shape[1]] / np.float32(0.86)  # Cubic interpolation leaves 0.86 of the deviation.
