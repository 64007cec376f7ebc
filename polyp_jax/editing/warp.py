"""The `warp` editor bends the tissue along with the polyp. It makes up no pixel, and refuses what would need one."""

from collections.abc import Sequence

from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.flow import SCALES, carry
from polyp_jax.editing.scene import CannotEdit

_MOST_STRETCH = 3.0


class Warp:
    name, digest, batch_size = "warp", "warp", 1
    waived: tuple[str, ...] = ()
    notes: tuple[str, ...] = (
        "These edits come from the warp editor, which bends the real tissue along with the polyp and makes up no "
        "pixel. It cannot remove a polyp, and it refuses a move that would stretch the tissue too far.",
    )

    def make(self, changes: Sequence[Change]) -> list[Edit | CannotEdit]:
        return [_warp(change) for change in changes]


def _warp(change: Change) -> Edit | CannotEdit:
    if change.remove is not None:
        return CannotEdit("the warp editor makes up no pixel, so it cannot fill a hole")
    if not all(SCALES[0] <= move.scale <= SCALES[1] for move in change.moves):
        return CannotEdit(f"the warp editor keeps to scales from {SCALES[0]} to {SCALES[1]}")
    carried = carry(change.scene, change.moves, _MOST_STRETCH)
    if carried.torn.any():
        return CannotEdit("there is too little tissue beside the polyp for the warp editor to stretch")
    return Edit(carried.image, carried.mask, change.moves)
