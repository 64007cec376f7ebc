"""The endoscope's field of view: the screen less its border, panels, bars, text and insets.

Three facts hold on any processor's screen. What the processor draws has flat colours and straight, level edges,
which tissue never has. The view is convex. And it is round or its own mirror image, unless something cuts it.
"""

from itertools import product

import cv2
import numpy as np

from polyp_jax.data.pixels import Image, Mask, erode, unit

_WORKING_SIDE = 400  # px, about; the view is found on a grid of this size
_BRIGHTEST_BLACK = 40  # analogue recorders leave the border at up to about 25
_NOISE = 10  # levels by which a flat colour may vary
_THICKEST_PRINT = 15  # px at 512 px; anything thinner than this is not tissue
_RIM = 4  # px at 512 px over which the picture fades into the border


def field_of_view(image: Image, polyp: Mask) -> Mask:
    """Where an edit may paint. The polyp tells which picture is meant, on a screen with several."""
    step = max(1, round(max(polyp.shape) / _WORKING_SIDE))
    # Averaging would merge lines of text into blocks as solid as tissue.
    view = _view_of(image[::step].take(np.arange(0, polyp.shape[1], step), axis=1), polyp[::step, ::step].copy())
    return view if step == 1 else _enlarged(view, image, step)


def clear_of_rim(view: Mask) -> Mask:
    """The view less its rim, whose darkened pixels would tint a fill."""
    return erode(view, max(1.5, _RIM * unit(view)))


def _view_of(image: Image, polyp: Mask) -> Mask:
    view = window = np.zeros(polyp.shape, bool)
    level, upright = _steps(image), _steps(cv2.transpose(image))  # the second stays transposed
    scale, border = unit(image), [np.zeros(3, np.uint8)]
    while True:  # A bar may span only what a side panel leaves, and either may hide another colour of border.
        contrast, border = _contrast_with_border(image, polyp, border)
        lit = _opened(contrast > _NOISE, _THICKEST_PRINT * scale)
        pane = _main_band(lit, level, polyp), _main_band(_transposed(lit), upright, _transposed(polyp))
        if lit[pane].shape == lit.shape:
            break
        image, polyp, level, window = (each[pane] for each in (image, polyp, level, window))
        upright = upright[pane[::-1]]
    insets = _corner_insets(lit, level, upright, polyp) | _cold_boxes(image, polyp)
    tissue = _opened(lit & ~insets, _THICKEST_PRINT * scale)
    if tissue.any():
        outline = _completed(_main_hull(tissue, polyp), contrast)
        # The outline cuts across small dents and takes in JPEG's ringing, so near it each pixel must be lit itself.
        core = cv2.erode(outline.view(np.uint8), _square(2 * _RIM * scale)).view(bool)
        clearly_lit = contrast > (cv2.dilate(contrast, _square(3)) // 3).clip(_NOISE, 4 * _NOISE)
        window[:] = _opened((core | outline & clearly_lit) & ~insets, 3)
    return view


def _contrast_with_border(image: Image, polyp: Mask, known: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """How far each pixel is from black and from each flat colour that fills a corner; and those colours."""
    contrast, tried, border = _largest_channel(image), known[:1], known[:1]
    side = max(1, min(polyp.shape) // 50)
    for corner in product([np.s_[:side], np.s_[-side:]], repeat=2):
        colour = np.median(image[corner], axis=(0, 1)).astype(int)
        if any(np.abs(colour - other).max() <= 2 for other in tried):
            continue
        tried.append(colour)
        flat = np.tile(colour.astype(np.uint8), (1, polyp.shape[1], 1)).repeat(len(polyp), axis=0)
        black = colour.max() <= _BRIGHTEST_BLACK and colour[0] - colour[2] <= _NOISE / 2  # dark tissue is still red
        distance = _largest_channel(cv2.subtract(image, flat) if black else cv2.absdiff(image, flat))
        if black or any(np.abs(colour - other).max() <= _NOISE for other in known) or _is_backdrop(distance, polyp):
            contrast = np.minimum(contrast, distance)
            border.append(colour)
    return contrast, border


def _is_backdrop(distance: np.ndarray, polyp: Mask) -> bool:
    """Whether a colour is flat, ends sharply and keeps to the sides. Glare is flat too, but fades out."""
    near = _opened(distance <= _NOISE, 5)
    edge = near > cv2.erode(near.view(np.uint8), _square(3))
    height, width = near.shape
    middle = np.s_[height // 3 : height - height // 3, width // 3 : width - width // 3]
    return bool(
        edge.any()
        and (distance[near] <= _NOISE / 2).mean() > 0.7
        and (cv2.dilate(distance, _square(11))[edge] > 3 * _NOISE).mean() > 0.7
        and near[middle].sum() < 0.75 * (~polyp[middle]).sum()
    )


def _steps(image: Image) -> Mask:
    """Where the colour jumps from the row above, by much more than it changes just before or after."""
    padded = cv2.copyMakeBorder(image, 3, 2, 0, 0, cv2.BORDER_REPLICATE)
    jump = _largest_channel(cv2.absdiff(padded[1:], padded[:-1]))
    return jump[2:-2] // 2 > np.maximum(np.minimum(jump[:-4], jump[4:]), _NOISE // 4)


def _beside(lit: Mask) -> Mask:
    """Whether a pixel or the one above it is lit."""
    beside = lit.copy()
    beside[1:] |= lit[:-1]
    return beside


def _is_line(steps: np.ndarray, lit: np.ndarray, shortest: float) -> np.ndarray:
    """From counts along a straight line: it is a step nearly wherever it is lit, so no tissue crosses it."""
    return (steps >= max(16, shortest)) & (steps >= 0.85 * lit)


def _main_band(lit: Mask, steps: Mask, polyp: Mask) -> slice:
    """Of the bands between lines that span the picture, the one with the most tissue and polyp."""
    beside = _beside(lit)
    lines = _is_line(_row_counts(steps & beside), _row_counts(beside), 0.15 * lit.shape[1])
    starts = np.union1d([0], np.flatnonzero(lines))
    worth = _row_counts(lit) / lit.size + _row_counts(lit & polyp) / max(1, np.count_nonzero(polyp))
    best = np.add.reduceat(worth, starts).argmax()
    start, stop = starts[best], np.append(starts, len(lit))[best + 1]
    return slice(start, stop) if stop - start > len(lit) / 4 else slice(None)


def _corner_insets(lit: Mask, level: Mask, upright: Mask, polyp: Mask) -> Mask:
    """Boxes that cover a corner of the view, whatever they show: a scope guide, a thumbnail, or black."""
    insets = np.zeros_like(lit)
    lines = _lines_from_sides(lit, level).items(), _lines_from_sides(_transposed(lit), upright).items()
    for (left, across), (top, down) in product(*lines):
        for y, x in zip(*np.divmod(np.flatnonzero(across & _transposed(down)), lit.shape[1]), strict=True):
            box = np.s_[:y] if top else np.s_[y:], np.s_[:x] if left else np.s_[x:]
            insets[box] |= np.count_nonzero(polyp[box]) <= np.count_nonzero(polyp) / 2
    return insets


def _lines_from_sides(lit: Mask, steps: Mask) -> dict[bool, Mask]:
    """The points that a level line reaches from the left side (True) and from the right side (False)."""
    beside, shortest = _beside(lit), 0.06 * lit.shape[1]
    rows = np.flatnonzero(_row_counts(steps & beside) >= shortest)
    reached = {True: np.zeros_like(lit), False: np.zeros_like(lit)}
    for left, ends in reached.items():
        part = rows, np.s_[: lit.shape[1] * 3 // 5] if left else np.s_[: lit.shape[1] * 2 // 5 : -1]
        ends[part] = _is_line((steps[part] & beside[part]).cumsum(axis=1), beside[part].cumsum(axis=1), shortest)
    return reached


def _cold_boxes(image: Image, polyp: Mask) -> Mask:
    """Green or blue boxes anywhere in the view: a scope guide, or a message."""
    red, green, blue = cv2.split(image)
    cold = (cv2.max(green, blue) // 2 > red.clip(35)).view(np.uint8)
    boxes = np.zeros(polyp.shape, bool)
    for contour in cv2.findContours(cold, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        box = np.s_[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
        # A pool of blue dye is as cold, but is not a rectangle, or holds the polyp.
        if max(0.85 * width * height, 0.005 * red.size) < cv2.contourArea(contour) < 0.25 * red.size:
            boxes[box] |= polyp[box].sum() <= polyp.sum() / 2
    return boxes


def _main_hull(lit: Mask, polyp: Mask) -> np.ndarray:
    """The convex hull of the largest lit region and those that hold a polyp; not of a thumbnail or a logo."""
    regions, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    *others, largest = sorted(regions, key=cv2.contourArea)
    held = [each for each in others if (polyp & cv2.fillPoly(np.zeros(lit.shape, np.uint8), [each], 1)).any()]
    return cv2.convexHull(np.concatenate([largest, *held]))[:, 0]


def _completed(hull: np.ndarray, contrast: np.ndarray) -> Mask:
    """Fill the hull, and carry it on wherever it ends in the dark: there it follows the lumen, not the view."""
    sides = np.roll(hull, -1, axis=0) - hull
    out = sides[:, ::-1] * [1, -1] / np.hypot(*sides.T).clip(1)[:, None]
    points = hull + np.linspace(0, 1, 9)[:, None, None] * sides
    last = np.array(contrast.shape[::-1]) - 1
    x, y = np.rint(points - 3 * out).astype(int).clip(0, last).T
    seen = (contrast[y, x] > 2 * _NOISE).mean(axis=1) > 0.7
    free = seen & ((points > 0) & (points < last)).all(axis=2).any(axis=0)  # and not along the pane's own edge
    directions = np.unique(np.arctan2(*sides[free & (np.hypot(*sides.T) > 6)].T) // np.radians(10))
    whole = _ellipse_through(points[:, free].reshape(-1, 2)) if len(directions) >= 12 else None  # an octagon has 8
    outline = np.zeros(contrast.shape, np.uint8)
    cv2.fillConvexPoly(outline, _with_mirror_images(hull) if whole is None else whole, 1)
    # Where the tissue ends sharply, the view does end.
    for start, side, away in zip(hull[seen], sides[seen], out[seen] * last.sum(), strict=True):
        ends = start - side, start + 2 * side
        cv2.fillConvexPoly(outline, np.rint([*ends, ends[1] + away, ends[0] + away]).astype(np.int32), 0)
    return cv2.fillConvexPoly(outline, hull, 1).view(bool)


def _ellipse_through(points: np.ndarray) -> np.ndarray | None:
    """The outline of a round view, if the points lie on one and go far enough round to be sure of it."""
    x, y = points.T
    terms = np.column_stack([y**2, x, y, np.ones_like(x)])
    fit = np.linalg.lstsq(terms, -(x**2), rcond=None)[0]
    if fit[0] < 0.25:
        return None
    centre = -fit[1:3] / [2, 2 * fit[0]]
    stretch = np.array([1, np.sqrt(fit[0])])
    radii = np.hypot(*((points - centre) * stretch).T)
    radius = np.median(radii)
    if np.percentile(np.abs(radii - radius), 90) > 0.01 * radius or np.ptp(points * stretch, axis=0).min() < radius:
        return None
    angles = np.linspace(0, 2 * np.pi, 90)
    return np.rint(centre + radius / stretch * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.int32)


def _with_mirror_images(hull: np.ndarray) -> np.ndarray:
    opposite = hull.min(axis=0) + hull.max(axis=0) - hull
    return cv2.convexHull(np.concatenate([np.where([x, y], opposite, hull) for x in (0, 1) for y in (0, 1)]))


def _enlarged(view: Mask, image: Image, step: int) -> Mask:
    """Between grid points that disagree, each pixel follows the one that is nearest to it in colour."""
    height, width = image.shape[:2]
    large = np.ascontiguousarray(view.repeat(step, axis=1)[:, :width].repeat(step, axis=0)[:height])
    mixed = cv2.morphologyEx(view.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8), anchor=(0, 0))
    top, left = (step * each for each in np.divmod(np.flatnonzero(mixed.view(bool)), view.shape[1]))

    def around(offsets: np.ndarray) -> np.ndarray:
        rows, columns = np.minimum(top + offsets[:, None], height - 1), np.minimum(left + offsets[:, None], width - 1)
        return (rows[:, None] * width + columns).reshape(len(offsets) ** 2, -1)

    pixels, points = around(np.arange(step)), around(np.array([0, step]))
    ours, theirs = (image.reshape(-1, 3).take(each, axis=0).astype(np.int16) for each in (pixels, points))
    distance = sum(np.abs(ours[..., channel] - theirs[:, None, :, channel]) for channel in range(3))
    inside = large.take(points)[:, None]
    large.put(pixels, np.where(inside, distance, 999).min(axis=0) < np.where(inside, 999, distance).min(axis=0))
    return large


def _row_counts(mask: Mask) -> np.ndarray:
    return cv2.reduce(mask.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0]


def _transposed(mask: Mask) -> Mask:
    return cv2.transpose(mask.view(np.uint8)).view(bool)


def _largest_channel(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


def _opened(mask: Mask, side: float) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _square(side)).view(bool)


def _square(side: float) -> np.ndarray:
    return np.ones((2 * max(1, int(side / 2)) + 1,) * 2, np.uint8)
