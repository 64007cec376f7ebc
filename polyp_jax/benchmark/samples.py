"""Make samples: draw an edit, check it, and draw it again a few times before rejecting it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyp_jax.benchmark.variants import draw_moves, sample_seed
from polyp_jax.data.holes import sham_hole
from polyp_jax.data.pixels import Image, Mask
from polyp_jax.editing.checks import OUT_OF_VIEW, find_fault
from polyp_jax.editing.editor import Edit, Editor, Placement
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.storage.manifest import PolypMove, Sample, Settings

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
    """A sample with its pixels. `hole` is what the background stage filled."""

    sample: Sample
    edit: Edit | None = None
    hole: Mask | None = None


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

    def plan(self) -> tuple[Mask, tuple[PolypMove, ...]]:
        """The hole to fill, and the moves to make."""
        scene = self.order.scene
        scene.check_editable()
        if self.variant == "healthy":
            return scene.hole, ()
        if self.variant != "sham":
            return scene.hole, draw_moves(scene, self.variant, self.seed(0), self.faults.count(OUT_OF_VIEW))
        hole = sham_hole(scene.mask, scene.tissue, np.random.default_rng(self.seed(0)))
        if not hole.any():
            raise CannotEdit("the polyp leaves no room for a hole on healthy tissue")
        return hole, ()


def make_samples(editor: Editor, orders: Sequence[Order]) -> Iterator[Outcome]:
    """Each polyp is removed once, for all its variants, unless a sample has to be drawn again."""
    for order in orders:
        if "real" in order.variants:
            yield Outcome(_Draft(order, "real").sample, Edit(order.scene.image, order.scene.mask))
    backgrounds = {}
    removals = [_Draft(order, "healthy") for order in orders if set(order.variants) - {"real", "sham"}]
    for order, outcome in _until_sound(editor, removals, {}):
        if outcome.edit:
            backgrounds[order.id] = outcome.edit.image
        if "healthy" in order.variants:
            yield outcome
    for variant in dict.fromkeys(name for order in orders for name in order.variants):
        if variant not in ("real", "healthy"):
            drafts = [_Draft(order, variant) for order in orders if variant in order.variants]
            yield from (outcome for _, outcome in _until_sound(editor, drafts, backgrounds))


def _until_sound(
    editor: Editor, drafts: Sequence[_Draft], backgrounds: Mapping[str, Image]
) -> Iterator[tuple[Order, Outcome]]:
    """A rejected outcome keeps its last pixels, if it has any: a poor fill can still serve where a polyp covers it."""
    while drafts:
        tried, drafts = _try(editor, drafts, backgrounds), []
        for draft, outcome in tried:
            reason = outcome.sample.reason
            if reason and outcome.edit and len(draft.faults) + 1 < DRAWS:
                drafts.append(replace(draft, faults=(*draft.faults, reason)))
            else:
                yield draft.order, outcome
        backgrounds = {}  # the fault may be the shared fill's


def _try(editor: Editor, drafts: Sequence[_Draft], backgrounds: Mapping[str, Image]) -> list[tuple[_Draft, Outcome]]:
    results, possible, plans = [], {}, {}
    for draft in drafts:
        try:
            plans[draft.order.id], possible[draft.order.id] = draft.plan(), draft
        except CannotEdit as error:
            results.append((draft, Outcome(replace(draft.sample, verdict="rejected", reason=str(error)))))
    scenes = {key: draft.order.scene for key, draft in possible.items()}
    seeds = {key: draft.sample.seed for key, draft in possible.items()}

    moved = [key for key, (_, moves) in plans.items() if moves]
    fills = {key: backgrounds[key] for key in moved if key in backgrounds}
    new = [key for key in plans if key not in fills]
    painted = editor.backgrounds([scenes[k] for k in new], [seeds[k] for k in new], [plans[k][0] for k in new])
    fills |= zip(new, painted, strict=True)
    placed = editor.place([Placement(scenes[key], fills[key], plans[key][1], seeds[key]) for key in moved])
    edits = dict(zip(moved, placed, strict=True))

    for key, draft in possible.items():
        scene, (hole, moves) = scenes[key], plans[key]
        edit = edits.get(key) or Edit(fills[key], scene.mask & (draft.variant == "sham"))
        ratio = hole.sum() / scene.hole.sum() if draft.variant == "sham" else edit.mask.sum() / scene.mask.sum()
        sample = replace(draft.sample, transform=moves, area_ratio=float(ratio))
        if draft.order.settings.checks and (fault := find_fault(scene, edit.image, hole, edit.mask, moves)):
            sample = replace(sample, verdict="rejected", reason=fault)
        results.append((draft, Outcome(sample, edit, hole)))
    return results
