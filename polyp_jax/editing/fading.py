"""Fade a polyp towards the tissue around it, as a flat lesion is. It keeps its place, its outline and its grain."""

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import fitted_margin
from polyp_jax.data.pixels import Image, Mask, blur_within, dilate, erode
from polyp_jax.editing.light import Light, luminance, shine, to_levels, to_light, whiteness
from polyp_jax.editing.scene import CannotEdit, Scene

_GRAIN = 3.0  # px at 512 px; finer detail is kept
_FLOOR = 0.003  # light that is added before a logarithm
_PALE = 0.5  # of blue light; what has more is overexposed, or is an instrument
_LUMEN = (0.15, 0.4)  # of the polyp's light: what is darker lies far behind it, and is not the tissue around it


def faded(scene: Scene, share: float) -> Image:
    """`share` of the difference in colour and shading goes, in the polyp and in the shadow that it casts."""
    scene.check_editable()
    polyp, margin = scene.mask & scene.view, fitted_margin(scene.mask) * scene.unit
    light = to_light(scene.image) + np.float32(_FLOOR)
    matt = (scene.tissue | polyp) & ~dilate(whiteness(scene.image) > 0, 2 * scene.unit)
    base = _without_grain(scene, light, matt)
    wall = np.interp(luminance(base) / np.median(luminance(base)[polyp]), _LUMEN, (0, 1)).astype(np.float32)
    zone = dilate(polyp, margin)
    known = matt & ~zone & (wall > 0.5) & (base[..., 2] < _PALE)
    if not known.any():
        raise CannotEdit("the polyp has no lit tissue around it to fade towards")
    around = smooth_fill(np.log(base), known)
    reach = blur_within(dilate(polyp, margin / 2).astype(np.float32), scene.view, margin / 5) * zone
    inside = cv2.GaussianBlur(erode(polyp, scene.unit).astype(np.float32), (0, 0), 1.5 * scene.unit)
    weight = (
        share * reach * np.maximum(wall, inside * np.sqrt(wall)) * (1 - shine(light, np.maximum(base, np.exp(around))))
    )
    # Overexposed tissue has no colour to change. The edit eases off towards it, or it would stand out as a patch.
    weight *= np.clip(1 - 2.5 * cv2.blur(whiteness(scene.image), (round(4 * margin) | 1,) * 2) ** 1.5, 0, 1)
    difference = around - np.log(base)
    # A polyp that stands against the lumen keeps that much of its own shading, or it would look cut from paper.
    shading = difference.mean(-1) - difference[polyp].mean()
    difference -= (shading * min(1, 2 * np.mean(wall[zone & scene.view & ~polyp] < 0.5)))[..., None].astype(np.float32)
    edited = light * np.exp(weight[..., None] * difference) - np.float32(_FLOOR)
    return np.where((zone & scene.view & ~scene.text)[..., None], to_levels(edited), scene.image)


def _without_grain(scene: Scene, light: Light, matt: Mask) -> Light:
    """A median keeps the step at the outline, so that the step fades too, and leaves no halo."""
    plain = to_levels(smooth_fill(light, matt))
    return to_light(cv2.medianBlur(plain, 2 * max(1, round(_GRAIN * scene.unit)) + 1)) + np.float32(_FLOOR)
