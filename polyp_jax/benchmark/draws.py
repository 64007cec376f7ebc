"""The loop that makes edits: plan each one, make it, check it, and draw it again if it fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from polyp_jax.data.pixels import Mask
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.editor import Editor, check_request
from polyp_jax.editing.geometry import Shift, scaled, shifted
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.storage.variants import Variant


@dataclass(frozen=True)
class Draw:
    """One try at an edit of one frame. Its methods ask the editor for a change to the polyps."""

    scene: Scene
    seeds: tuple[int, ...]  # one for each try that is allowed
    faults: tuple[str, ...] = ()  # the check that each earlier try failed
    _: KW_ONLY
    id: str = ""  # the frame's, in a benchmark
    background: int = 0  # the seed of the one fill that the frame's edits share

    @property
    def seed(self) -> int:
        """It differs from try to try. Use it for noise."""
        return self.seeds[len(self.faults)]

    def rng(self) -> np.random.Generator:
        """The same on every try. Use it for the amount of the edit, so that rejection cannot favour small ones."""
        return np.random.default_rng(self.seeds[0])

    @plain_numbers
    def scale(self, factor: float, *fallbacks: float) -> Change:
        """The next factor is tried if one would show the side of a polyp that the view's edge cuts off."""
        check_request(False, factor, None, self.seed)
        self.scene.check_editable()
        return Change(self.scene, self.seed, moves=scaled(self.scene, [float(each) for each in (factor, *fallbacks)]))

    @plain_numbers
    def shift(self, shift: Shift, *fallbacks: Shift) -> Change:
        """Right and down, as shares of each polyp's box. `fallbacks` are as for `scale`."""
        check_request(False, None, shift, self.seed)
        self.scene.check_editable()
        shifts = [(float(right), float(down)) for right, down in (shift, *fallbacks)]
        return Change(self.scene, self.seed, moves=shifted(self.scene, shifts))

    def remove(self, region: Mask) -> Change:
        """Paint healthy tissue over the region."""
        self.scene.check_editable()
        return Change(self.scene, self.seed, remove=region)


Plan = Callable[[Draw], Change | Edit]
"""Returns a change for the editor to make and check, or a finished edit. It raises `CannotEdit` to reject the frame."""


@dataclass(frozen=True)
class Recipe:
    """A variant, and the function that makes it. See docs/extending.md.

    Recipes that are `seeded_as` the same name get the same seeds, so the levels of a ladder differ in strength alone.
    `notes` are shown in every report.
    """

    variant: Variant
    plan: Plan
    _: KW_ONLY
    seeded_as: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """The last try at an edit, and what came of it. `change` is what the editor was asked for, if anything."""

    draw: Draw
    edit: Edit | CannotEdit
    change: Change | None = None


def make_edits(editor: Editor, plan: Plan, draws: Sequence[Draw]) -> Iterator[Outcome]:
    """One outcome for each draw, in any order. An edit that fails a check is drawn again while it has seeds left."""
    outcomes, changes = [], []
    for draw in draws:
        try:
            planned = plan(draw)
        except CannotEdit as reason:
            outcomes.append(Outcome(draw, reason))
            continue
        if isinstance(planned, Change):
            changes.append((draw, planned))
        else:
            outcomes.append(Outcome(draw, planned))
    edits = editor.make([change for _, change in changes]) if changes else []
    outcomes += [Outcome(draw, edit, change) for (draw, change), edit in zip(changes, edits, strict=True)]

    again = []
    for outcome in outcomes:
        draw, edit = outcome.draw, outcome.edit
        if isinstance(edit, Edit) and edit.fault and len(draw.faults) + 1 < len(draw.seeds):
            again.append(replace(draw, faults=(*draw.faults, edit.fault)))
        else:
            yield outcome
    if again:
        yield from make_edits(editor, plan, again)
