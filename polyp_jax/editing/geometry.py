"""Where each polyp goes (Polyp-E, Eq. 2). A matrix maps pixel centres of the source to pixel centres of the edit."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from polyp_jax.data.pixels import Mask
from polyp_jax.editing.scene import SHORTEST_CUT, CannotEdit, Polyp, Scene
from polyp_metrics.storage.manifest import PolypMove

Shift = tuple[float, float]  # as shares of the polyp's box

_SLACK = 2.0  # px at 512 px that a cut side may come away from the edge; the boundary band repaints that much
_ANCHORS = 48


def scaled(scene: Scene, scales: Sequence[float]) -> tuple[PolypMove, ...]:
    """Scale each polyp about its box's centre, or a cut one about a point of its cut side.

    The first scale that leaves every cut side on the view's edge is taken.
    """
    for scale in scales:
        moves = [
            _least_exposing(scene, polyp, [_move(polyp, scale, anchor=at) for at in _anchors(polyp)])
            for polyp in scene.polyps
        ]
        if not exposes_cut(scene, moves):
            return _in_view(scene, moves)
    raise CannotEdit("the view's edge cuts the polyp on several sides, and this scale would expose a cut side")


def shifted(scene: Scene, shifts: Sequence[Shift]) -> tuple[PolypMove, ...]:
    """Shift each polyp by the first of `shifts` that does not pull its cut side away from the view's edge."""
    moves = []
    for polyp in scene.polyps:
        allowed = (move for shift in shifts if _stays_cut(scene, polyp, move := _move(polyp, shift=shift)))
        if (first := next(allowed, None)) is None:
            raise CannotEdit("the view's edge cuts the polyp, and this shift would expose the cut side")
        moves.append(first)
    return _in_view(scene, moves)


def nudged(scene: Scene) -> tuple[PolypMove, ...]:
    """Half a pixel right and down: no change of attribute, but resampled as a real edit is."""
    return translated(scene, 0.5, 0.5)


def translated(scene: Scene, right: float, down: float) -> tuple[PolypMove, ...]:
    """All the polyps by the same pixels."""
    return tuple(_move(polyp, shift=(right / polyp.box[2], down / polyp.box[3])) for polyp in scene.polyps)


def part_of(move: PolypMove, share: float) -> PolypMove:
    """The move, stopped after this share of its way."""
    (a, b, c), (d, e, f) = (np.eye(2, 3) + share * (np.array(move.matrix) - np.eye(2, 3))).tolist()
    return PolypMove(move.box, a, (share * move.shift[0], share * move.shift[1]), ((a, b, c), (d, e, f)), move.cut)


def exposes_cut(scene: Scene, moves: Sequence[PolypMove]) -> bool:
    """Whether a side that the view's edge cut comes to lie in mid-frame."""
    return not all(_stays_cut(scene, *pair) for pair in zip(scene.polyps, moves, strict=True))


def mirror_images(shift: Shift) -> list[Shift]:
    """The shift, then the seven others of the same length and within the same bounds."""
    across, down = shift
    return [(a * x, b * y) for x, y in ((across, down), (down, across)) for a in (1, -1) for b in (1, -1)]


def projections(shift: Shift) -> list[Shift]:
    """The shift, then what is left of it along directions that turn further and further from it."""
    turns = [sign * np.radians(degrees) for degrees in range(3, 85, 3) for sign in (1, -1)]
    along = [complex(*shift) * np.cos(turn) * np.exp(1j * turn) for turn in turns]
    return [shift, *((float(each.real), float(each.imag)) for each in along)]


def moved_masks(scene: Scene, moves: Sequence[PolypMove]) -> Iterator[Mask]:
    """Each polyp's new mask: a pixel is in it when it is in view and the nearest source pixel was."""
    for polyp, move in zip(scene.polyps, moves, strict=True):
        (scale, _, right), (_, _, down) = move.matrix
        (rows, row_inside), (columns, column_inside) = (
            _nearest_source(length, scale, offset)
            for length, offset in zip(scene.mask.shape, (down, right), strict=True)
        )
        yield (scene.labels == polyp.label)[rows].take(columns, 1) & row_inside[:, None] & column_inside & scene.view


def _in_view(scene: Scene, moves: Sequence[PolypMove]) -> tuple[PolypMove, ...]:
    if not any(mask.any() for mask in moved_masks(scene, moves)):
        raise CannotEdit("the edit would leave no pixel of the polyp in the field of view")
    return tuple(moves)


def _nearest_source(length: int, scale: float, offset: float) -> tuple[np.ndarray, np.ndarray]:
    # The 1e-6 decides exact ties, such as the half-pixel shift, the same way whatever the rounding.
    source = np.floor((np.arange(length) - offset) / scale + 0.5 + 1e-6).astype(int)
    return np.clip(source, 0, length - 1), (source >= 0) & (source < length)


def _move(polyp: Polyp, scale: float = 1.0, shift: Shift = (0.0, 0.0), anchor: Iterable[float] = (0, 0)) -> PolypMove:
    right, down = (
        float((1 - scale) * at + share * side) for at, share, side in zip(anchor, shift, polyp.box[2:], strict=True)
    )
    return PolypMove(polyp.box, scale, shift, ((scale, 0.0, right), (0.0, scale, down)), polyp.cut)


def _anchors(polyp: Polyp) -> np.ndarray:
    """The box's centre, or points of the cut side from its middle outwards."""
    if not polyp.cut:
        x, y, width, height = polyp.box
        return np.array([[x + (width - 1) / 2, y + (height - 1) / 2]])
    side = polyp.cut_side
    from_middle = np.argsort(np.linalg.norm(side - side.mean(0), axis=1), kind="stable")
    return side[from_middle[:: max(1, len(side) // _ANCHORS)]]


def _exposure(scene: Scene, polyp: Polyp, move: PolypMove) -> int:
    """How many pixels of the cut side the move brings into mid-frame."""
    if not polyp.cut:
        return 0
    matrix = np.array(move.matrix)
    before, after = polyp.cut_side, np.rint(polyp.cut_side @ matrix[:, :2].T + matrix[:, 2]).astype(int)
    in_frame = ((after >= 0) & (after < scene.mask.shape[::-1])).all(1)
    gained = scene.depth[*after[in_frame].T[::-1]] - scene.depth[*before[in_frame].T[::-1]]
    return int((gained > max(1.0, _SLACK * scene.unit)).sum())


def _least_exposing(scene: Scene, polyp: Polyp, moves: Sequence[PolypMove]) -> PolypMove:
    return min(moves, key=lambda move: _exposure(scene, polyp, move))


def _stays_cut(scene: Scene, polyp: Polyp, move: PolypMove) -> bool:
    return _exposure(scene, polyp, move) <= min(SHORTEST_CUT * scene.unit, len(polyp.cut_side) / 2)
