"""What an editor is: wanted changes in, edited frames out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from polyp_jax.data.pixels import Image, Mask
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.storage.manifest import PolypMove


@dataclass(frozen=True)
class Change:
    """Replace the region `remove` with healthy tissue, or move each polyp. With both, the polyps go on that fill.

    `background` is the seed of a fill of all the polyps. Changes of one scene that name the same one share it: it is
    painted once, and each pastes its moved polyps on it. An editor that bends the tissue and paints nothing ignores it.
    """

    scene: Scene
    seed: int
    remove: Mask | None = None
    moves: tuple[PolypMove, ...] = ()
    background: int | None = None


@dataclass(frozen=True)
class Edit:
    """An edited frame, its mask, what was done to each polyp (nothing, for a removal), and any check it failed.

    `hole` marks the pixels that the editor made up. It is None when there are none.
    """

    image: Image
    mask: Mask
    moves: tuple[PolypMove, ...] = ()
    fault: str | None = None
    hole: Mask | None = None


class Method(Protocol):
    """A way of editing. `Editor` gives it the changes, and checks what comes back."""

    name: str
    digest: str  # of everything else that decides its pixels, such as its weights
    notes: tuple[str, ...]  # shown in every report
    batch_size: int  # how many changes it likes to get at once
    waived: tuple[str, ...]  # the checks that it fails by design

    def make(self, changes: Sequence[Change]) -> Sequence[Edit | CannotEdit]:
        """An edit for each change, or the reason why this method cannot make it well."""
