"""Make samples: draw an edit, check it, and draw it again a few times before rejecting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyp_jax.benchmark.variants import draw_moves, sample_seed
from polyp_jax.data.holes import sham_polyp
from polyp_jax.editing.change import Change, Edit
from polyp_jax.editing.checks import OUT_OF_VIEW
from polyp_jax.editing.editor import Editor
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.storage.manifest import Sample, Settings

DRAWS = 3


@dataclass(frozen=True)
class Order:
    """A source frame, and the variants that are wanted of it."""

    id: str
    stem: str
    scene: Scene
    variants: Sequence[str]
    settings: Settings


@dataclass(frozen=True)
class Outcome:
    """A sample, with its pixels if it is kept."""

    sample: Sample
    edit: Edit | None = None


@dataclass(frozen=True)
class _Draft:
    """One try at a sample. Every try has the same amount of edit, so rejection cannot favour small edits."""

    order: Order
    variant: str
    faults: tuple[str, ...] = ()  # of the earlier tries

    def seed(self, draw: int) -> int:
        return sample_seed(self.order.settings.seed, self.order.stem, self.order.scene, self.variant, draw)

    @property
    def sample(self) -> Sample:
        return Sample(self.order.id, self.variant, self.seed(len(self.faults)), redraws=self.faults)

    def plan(self) -> Change:
        scene, seed = self.order.scene, self.sample.seed
        scene.check_editable()
        if self.variant == "healthy":
            return Change(scene, seed, remove=scene.mask)
        if self.variant != "sham":
            turns = self.faults.count(OUT_OF_VIEW)
            return Change(scene, seed, moves=draw_moves(scene, self.variant, self.seed(0), turns))
        sham = sham_polyp(scene.mask, scene.tissue, np.random.default_rng(self.seed(0)))
        if not sham.any():
            raise CannotEdit("the polyp leaves no room for a hole on healthy tissue")
        return Change(scene, seed, remove=sham)

    def refused(self, reason: CannotEdit) -> Outcome:
        return Outcome(replace(self.sample, verdict="rejected", reason=str(reason)))


def make_samples(editor: Editor, orders: Sequence[Order]) -> Iterator[Outcome]:
    """One variant at a time, for all the frames that want it."""
    for variant in dict.fromkeys(name for order in orders for name in order.variants):
        drafts = [_Draft(order, variant) for order in orders if variant in order.variants]
        if variant == "real":
            yield from (Outcome(each.sample, Edit(each.order.scene.image, each.order.scene.mask)) for each in drafts)
        else:
            yield from _until_sound(editor, drafts)


def _until_sound(editor: Editor, drafts: Sequence[_Draft]) -> Iterator[Outcome]:
    planned, again = [], []
    for draft in drafts:
        try:
            planned.append((draft, draft.plan()))
        except CannotEdit as reason:
            yield draft.refused(reason)
    for (draft, change), edit in zip(planned, editor.make([change for _, change in planned]), strict=True):
        if isinstance(edit, CannotEdit):
            yield draft.refused(edit)
            continue
        area = change.remove if draft.variant == "sham" and change.remove is not None else edit.mask
        sample = replace(draft.sample, transform=edit.moves, area_ratio=float(area.sum() / change.scene.mask.sum()))
        if not (edit.fault and draft.order.settings.checks):
            yield Outcome(sample, edit)
        elif len(draft.faults) + 1 < DRAWS:
            again.append(replace(draft, faults=(*draft.faults, edit.fault)))
        else:
            yield Outcome(replace(sample, verdict="rejected", reason=edit.fault))
    if again:
        yield from _until_sound(editor, again)
