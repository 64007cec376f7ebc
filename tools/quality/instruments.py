"""Ways to measure an editor that a pretty but wrong edit cannot pass. Distances are in pixels at 512 px."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from polyp_jax import Edit, Editor
from polyp_jax.data.pixels import Image, Mask, Plane, bounding_box, dilate, distance_to, resize, unit
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.quality.crops import CROP_SIDE, to_square

TRIPS = (({"scale": 1.25}, {"scale": 0.8}), ({"shift": (0.2, 0.0)}, {"shift": (-0.2, 0.0)}))
RING = (2, 24)
DISC = 16
TELEA_MARGIN = 20


def there_and_back(editor: Editor, scene: Scene) -> Iterator[tuple[Edit, Edit]]:
    """The two edits of each trip, whatever the checks say of them.

    A polyp that meets the view's edge on the way cannot come back whole under any editor, so that trip is left out.
    """
    for there, back in TRIPS:
        try:
            first = editor.edit(scene.image, scene.mask, **there, seed=1)
            second = editor.edit(first.image, first.mask, **back, seed=2)
        except CannotEdit:
            continue
        if not any(move.cut for move in (*first.moves, *second.moves)):
            yield first, second


def ring_correlation(scene: Scene, image: Image) -> float:
    """How well the folds and vessels around the polyp follow the source's: a difference of Gaussians, 2 and 8 px."""
    distance = distance_to(_at_512(scene.mask) > 0.5)
    ring = (distance > RING[0]) & (distance <= RING[1]) & (_at_512(scene.tissue) > 0.99)
    before, after = ((_blur(grey, 2) - _blur(grey, 8))[ring] for grey in map(_grey, (scene.image, image)))
    return float(np.corrcoef(before, after)[0, 1])


def disc_on_fold(scene: Scene) -> Mask | None:
    """A disc on the strongest fold that has healthy tissue all around it. The median takes highlights out."""
    healthy = np.pad(_at_512(scene.tissue & ~scene.mask) > 0.5, 1)
    room = distance_to(~healthy)[1:-1, 1:-1] > DISC + TELEA_MARGIN + 4
    if not room.any():
        return None
    folds = _blur(_gradient(cv2.medianBlur(_grey(scene.image).astype(np.uint8), 15).astype(np.float32)), 6)
    row, column = (np.add(np.unravel_index((folds * room).argmax(), room.shape), 0.5) * scene.unit - 0.5).tolist()
    rows, columns = np.indices(scene.mask.shape)
    return np.hypot(rows - row, columns - column) <= DISC * scene.unit


def known_truth(truth: Image, filled: Image, disc: Mask) -> tuple[float, float]:
    """In the disc: the share of the edges' strength that the fill keeps, and its error over that of Telea's fill."""
    inside = _at_512(disc) > 0.5
    kept, real = (np.quantile(_gradient(_grey(each))[inside], 0.9) for each in (filled, truth))
    telea = cv2.inpaint(truth, dilate(disc, TELEA_MARGIN * unit(disc)).view(np.uint8), 5, cv2.INPAINT_TELEA)
    ours, theirs = (cv2.absdiff(each, truth)[disc].mean() for each in (filled, telea))
    return float(kept / real), float(ours / theirs)


def probe_auc(real: np.ndarray, edited: np.ndarray, sources: Sequence[str]) -> float:
    """How well logistic regression tells the two apart, on source frames that it has not seen. 0.5 is chance.

    It is the best of three strengths of regularisation, so a badly set probe cannot make an editor look good.
    """
    features, labels = np.concatenate([real, edited]), np.repeat([0, 1], len(real))
    split = {"groups": [*sources, *sources], "cv": GroupKFold(5), "method": "decision_function"}
    probes = (make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=2000)) for c in (0.01, 0.1, 1.0))
    return max(roc_auc_score(labels, cross_val_predict(probe, features, labels, **split)) for probe in probes)


def fill_and_tissue(scene: Scene, healthy: Image) -> tuple[Image, Image]:
    """Two squares of one side: on the middle of the removed polyp, and at random on the source's healthy tissue."""
    x, y, width, height = bounding_box(dilate(scene.mask, TELEA_MARGIN * scene.unit) & scene.view)
    side, rng = min(max(width, height), *scene.mask.shape), np.random.default_rng(int(scene.mask.sum()))
    while True:
        polyp, view = (
            cv2.blur(each.astype(np.float32), (side, side), anchor=(0, 0))[:-side, :-side]
            for each in (scene.mask, scene.view)
        )
        if len(places := np.argwhere((polyp < 1e-5) & (view > 0.95))) or side < 8:
            break
        side = int(0.9 * side)
    middle = np.clip([y + (height - side) // 2, x + (width - side) // 2], 0, np.subtract(scene.mask.shape, side))
    fill, tissue = (
        to_square(image[top : top + side, left : left + side], CROP_SIDE)
        for image, (top, left) in ((healthy, middle), (scene.image, rng.choice(places)))
    )
    return fill, tissue


def _at_512(array: np.ndarray) -> np.ndarray:
    return resize(array.astype(np.float32), *(round(side / unit(array)) for side in array.shape[1::-1]))


def _grey(image: Image) -> Plane:
    return cv2.cvtColor(_at_512(image), cv2.COLOR_RGB2GRAY)


def _blur(plane: Plane, sigma: float) -> Plane:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _gradient(grey: Plane) -> Plane:
    return np.hypot(*np.gradient(_blur(grey, 2)))
