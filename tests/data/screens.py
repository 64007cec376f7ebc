"""Processors' screens, composed around a picture of tissue, so that the true view is known."""

import cv2
import numpy as np

SHAPES = ("octagon", "round", "cut round", "rectangle")
FAULTS = ("plain", "corner text", "bar", "panel", "backdrop", "thumbnail", "inset", "lumen", "everything")
COLOURS = [(64, 64, 64), (128, 128, 128), (10, 20, 70), (20, 25, 38), (40, 90, 90), (235, 235, 235), (150, 40, 40)]
WORDS = ["12/03/2019", "10:42:07", "ID: 480213", "CF-H190L", "EH:A5 CE:0", "AUTO +1", "Sex: F Age: 61", "1/60"]
FONTS = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX]


def shape_of(name, height, width, rng):
    y, x = np.abs(np.ogrid[-1 : 1 : height * 1j])[:, None], np.abs(np.ogrid[-1 : 1 : width * 1j])[None]
    if name == "octagon":
        return x + y < rng.uniform(1.45, 1.8)
    if name == "rectangle":
        return np.ones((height, width), bool)
    if name == "round":
        return x**2 + y**2 < 1
    return x**2 + np.linspace(-0.8, rng.uniform(0.7, 0.9), height)[:, None] ** 2 < 1


def write(image, left, top, lines, size, rng, colour=(255, 255, 255)):
    """Lines of text whose capitals are `size` pixels high."""
    font, thickness = int(rng.choice(FONTS)), max(1, round(size / 9))
    scale = cv2.getFontScaleFromHeight(font, round(size), thickness)
    for line in range(lines):
        origin = int(left), int(top + size * (1 + 1.5 * line))
        cv2.putText(image, rng.choice(WORDS), origin, font, scale, colour, thickness, cv2.LINE_AA)


def as_jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)[..., ::-1]


def with_lumen(picture, shape, rng):
    """A black lumen, centred near the view's edge."""
    height, width = shape.shape
    rows, columns = np.nonzero(shape > cv2.erode(shape.view(np.uint8), np.ones((3, 3)), borderValue=0))
    at, (y, x) = rng.integers(len(rows)), np.ogrid[:height, :width]
    distance = np.hypot(y - rows[at], x - columns[at]) / height - rng.uniform(0.15, 0.35)
    return (picture * np.clip(distance / rng.uniform(0.02, 0.25), 0, 1)[..., None]).astype(np.uint8)


def screen(tissue, shape, fault, seed, height=480):
    """The screen and its true view. `height` is the picture's, without margins and bars."""
    rng = np.random.default_rng([seed, SHAPES.index(shape), FAULTS.index(fault)])
    width, size = int(height * rng.uniform(1, 1.3)), height * rng.uniform(0.018, 0.035)
    picture, inside = cv2.resize(tissue, (width, height)), shape_of(shape, height, width, rng)
    colour, other = (COLOURS[index] for index in rng.permutation(len(COLOURS))[:2])

    def has(name):
        return fault in (name, "everything")

    if has("lumen"):
        picture = with_lumen(picture, inside, rng)
    margin = int(height * rng.choice([0, 0.02, 0.06]))
    side = int(width * rng.uniform(0.25, 0.55)) * (has("panel") or has("thumbnail") or fault == "backdrop")
    bar = int(height * rng.uniform(0.03, 0.09)) * has("bar")
    pads = (margin, bar or margin), (side + margin, margin)
    view = np.pad(inside, pads)
    image = np.full((*view.shape, 3), colour if fault == "backdrop" else rng.choice([0, 0, 8, 18]), np.uint8)
    if has("panel"):
        image[:, :side] = colour
    if side:
        write(image, size, size, 6, size, rng, (0, 0, 0) if min(colour) > 200 else (255, 255, 255))
    if has("corner text"):
        for left in (side + 2, view.shape[1] - 7 * size):
            for top in (2, view.shape[0] - bar - 8 * size):
                write(image, left, top, 5, size, rng)
    if has("thumbnail"):
        gap, top = int(rng.choice([0, 0.1]) * side), int(height * rng.uniform(0.45, 0.6))
        image[top : top + height // 3, 4 : side - gap] = cv2.resize(tissue[::-1], (side - gap - 4, height // 3))
    image[view] = picture[inside]
    if bar:
        image[-bar:] = np.linspace(1, rng.uniform(0.5, 1), bar)[:, None, None] * other
        write(image, width / 2, len(image) - 0.85 * bar, 1, 0.6 * bar, rng)
    if fault == "inset":
        high, wide = (int(each * rng.uniform(0.28, 0.4)) for each in view.shape)
        contents = [(0, 0, 0), (10, 170, 140), colour, cv2.resize(tissue[::-1, ::-1] // 3 * 2, (wide, high))]
        image[-high:, :wide], view[-high:, :wide] = contents[rng.integers(4)], False
        cv2.circle(image, (wide // 2, len(image) - high // 2), high // 4, (200, 200, 210), max(1, high // 20))
    turn = np.s_[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    return np.ascontiguousarray(as_jpeg(image[turn], int(rng.integers(70, 96)))), view[turn]
