"""Hide a part of a polyp behind a fold. The fold takes its colour and grain from the frame, and needs no network."""

import cv2
import numpy as np

from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import fitted_margin
from polyp_jax.data.pixels import Image, Mask, Pixels, Plane, dilate, distance_to, to_image, to_pixels
from polyp_jax.editing.change import Edit
from polyp_jax.editing.grain import with_grain
from polyp_jax.editing.ink import with_text, without_text
from polyp_jax.editing.light import smooth_noise, to_levels, to_light, whiteness
from polyp_jax.editing.scene import CannotEdit, Scene

_SPECK = 0.05  # of the largest region of a mask; a smaller one gets no fold of its own
_DIRECTIONS = 16
_PALE = 190  # levels of blue; what has more is a highlight or an instrument
_DIMMEST = 0.55  # of the polyp's level of red
_LEAST_WALL, _LEAST_LIT = 0.1, 0.75  # of the polyp's area, and of what lies on the side that the fold comes from
_GRAIN, _HIGHLIGHT = 10.0, 7.0  # px at 512 px
_SHADOW, _CREST = 0.6, 0.3  # the shares of the light that go behind the fold, and that its ridge gains


def hidden(scene: Scene, regions: Mask, share: float, seed: int) -> Edit:
    """A fold covers `share` of each of the `regions`. The new mask is what can still be seen of the polyps."""
    scene.check_editable()
    _, labels, stats, _ = cv2.connectedComponentsWithStats((regions & scene.view).view(np.uint8))
    areas, hole = stats[1:, cv2.CC_STAT_AREA], np.zeros_like(regions)
    bare, ink = without_text(scene)
    image = bare
    for label in np.flatnonzero(areas >= _SPECK * areas.max(initial=0)) + 1:
        image, covered = _behind_fold(scene, image, labels == label, share, np.random.default_rng([seed, label]))
        hole |= covered
    mask = scene.mask & ~hole
    if not (hole.any() and (mask & scene.view).any()):
        raise CannotEdit("the polyp is too small to hide a part of it")
    # Outlines are often drawn a little over the view's edge. That strip must not stay behind as a line.
    if (beyond := regions & ~scene.view).any():
        mask &= ~(beyond & (distance_to(hole) < distance_to(mask & scene.view)))
    return Edit(with_text(scene, image, ink | (image == bare).all(-1)), mask, hole=hole)


def _behind_fold(
    scene: Scene, image: Image, region: Mask, share: float, rng: np.random.Generator
) -> tuple[Image, Mask]:
    radius, margin = float(np.sqrt(region.sum() / np.pi)), fitted_margin(region) * scene.unit
    away, others = distance_to(region), scene.mask & ~region
    healthy = scene.tissue & ~dilate(scene.mask | region, margin / 2)
    plain = cv2.medianBlur(image, 2 * max(1, round(_HIGHLIGHT * scene.unit)) + 1)
    red = plain[..., 0]
    # What is much darker than the polyp lies far behind it, and cannot come in front.
    near = healthy & (red > _DIMMEST * np.median(red[region]))
    matt = near & (plain[..., 2] < _PALE)
    front = _front(red * matt, region, healthy & (away < margin + radius / 2), radius, rng)
    front -= np.float32(np.quantile(front[region], 1 - share))
    free = np.clip(distance_to(others, margin) / margin, 0, 1) if others.any() else np.ones_like(away)
    free *= scene.view
    # The fold is highest where it crosses the polyp, and runs out into the wall on both sides.
    height = _falling((away - margin / 2) / (margin + radius)) * free
    edge = np.clip(0.5 + front / (2.5 * max(scene.unit, 0.8)), 0, 1)
    reach = margin + 0.6 * radius * np.exp(-np.maximum(front, 0) / (0.4 * radius))
    cover = edge * np.maximum(_falling((away - margin / 2) / reach) * free, region)

    known = matt & (front > 0) & (cover < 0.5)
    pixels = to_pixels(image)
    wall = _mucosa(smooth_fill(to_pixels(plain), known if known.any() else matt), plain[matt])
    painted = pixels + cover[..., None] * (wall - pixels)
    zone = cover > 0
    grainy = with_grain(np.where(zone[..., None], wall, pixels), scene.donors & near & ~zone, zone, _GRAIN, rng)
    light = to_light(to_image(painted + cover[..., None] * (grainy - wall)))

    depth = np.abs(front) / (0.1 * radius + 3 * scene.unit)
    ridge = _CREST * depth * np.exp(1 - depth) / 2 + _CREST * np.exp(-depth / 3) - 0.45 * np.exp(-4 * depth)
    shade = height * (edge * ridge - (1 - edge) * _SHADOW * np.exp(-depth))
    shade *= 1 - whiteness(image) * (1 - cover)  # A dimmed highlight would be grey.
    # Light that has scattered in tissue is red, so shade is too.
    lit = to_levels(light * (1 + shade[..., None]) ** np.array([0.7, 1.05, 1.15], np.float32))
    return np.where(((height > 0) | zone)[..., None], lit, image), (cover > 0.5) & ~others


def _front(red: np.ndarray, region: Mask, around: Mask, radius: float, rng: np.random.Generator) -> Plane:
    """How far each pixel lies in front of the fold's curved crest, if that ran through the region's centre.

    The fold comes from the side with the most and the brightest tissue, which is the nearest to the scope.
    `red` is 0 where there is none that a fold can be made from.
    """
    centre = np.argwhere(region).mean(0)
    down, right = (np.argwhere(around) - centre).T
    turns = (np.arange(_DIRECTIONS) + rng.random()) * 2 * np.pi / _DIRECTIONS
    bearing, brightness = np.arctan2(down, right), red[around].astype(float)
    sides = {turn: brightness[np.cos(bearing - turn) > 0] for turn in turns}
    walled = [
        t for t, side in sides.items() if (side > 0).sum() > max(_LEAST_WALL * region.sum(), _LEAST_LIT * len(side))
    ]
    if not walled:
        raise CannotEdit("no side of the polyp has enough lit tissue to make a fold from")
    turn = max(walled, key=lambda turn: np.maximum(np.cos(bearing - turn), 0) ** 3 @ brightness**2)
    # Folds are rings around the lumen, so the crest curves around what lies behind it.
    bend = radius * rng.uniform(2.5, 5)
    rows, columns = np.ogrid[: region.shape[0], : region.shape[1]]
    ring = np.hypot(rows - centre[0] + bend * np.sin(turn), columns - centre[1] + bend * np.cos(turn)) - bend
    return ring.astype(np.float32) + np.float32(0.04 * radius) * smooth_noise(region.shape, 0.9 * radius, rng)


def _mucosa(wall: Pixels, tissue: np.ndarray) -> Pixels:
    """With more of the frame's usual hue, so that stool or a pale patch beside the fold does not colour all of it."""
    usual = np.median(tissue, axis=0).astype(np.float32) + 1
    tinted = (wall + 1).mean(-1, keepdims=True) * (usual / usual.mean()) - 1
    return np.minimum(0.4 * wall + 0.6 * tinted, 1)


def _falling(way: Plane) -> Plane:
    """Smoothly from 1 at 0 to 0 at 1."""
    way = np.clip(way, 0, 1)
    return 1 - way * way * (3 - 2 * way)
