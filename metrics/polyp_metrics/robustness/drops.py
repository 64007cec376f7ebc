"""One segmenter's values of one score on every sample, and how much worse they are on each variant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from polyp_metrics.robustness.clusters import Values
from polyp_metrics.robustness.counts import Key, Pixels
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.variants import Role, Variant


@dataclass(frozen=True)
class SampleScores:
    """`values` is by variant and then by id. It leaves out the samples on which the score is undefined."""

    score: Score
    values: Mapping[str, Values]
    variants: Mapping[str, Variant]

    @classmethod
    def of(cls, score: Score, pixels: Pixels, variants: Mapping[str, Variant]) -> Self:
        return cls(score, {name: values_of(score, pixels, name) for name in variants if name in pixels}, variants)

    def only(self, ids: Collection[str]) -> Self:
        values = {variant: {id: own[id] for id in own if id in ids} for variant, own in self.values.items()}
        return replace(self, values=values)

    def with_role(self, role: Role) -> list[str]:
        """The variants of this role that kept a sample."""
        return [name for name in self.values if self.variants[name].role == role]

    def drops(self, variant: str, net: bool = False) -> Values:
        """How much worse each frame scores than on `real`, or with `net`, than on the variant's control."""
        baseline = self.variants[variant].control if net else "real"
        before, after = self.values.get(baseline or "", {}), self.values.get(variant, {})
        return {id: self.score.drop(before[id], after[id]) for id in after if id in before}

    def edit_drops(self, net: bool = False) -> list[Values]:
        """The drops of all edits. If one lacks its control there are no net drops, as their mean would leave it out."""
        edits = self.with_role("edit")
        if net and not all(self.variants[edit].control in self.values for edit in edits):
            return []
        return [self.drops(edit, net) for edit in edits]

    def sample_drops(self, keys: Collection[Key], net: bool = False) -> dict[Key, float]:
        """The drops of chosen samples of any variants."""
        drops = {variant: self.drops(variant, net) for variant in {variant for variant, _ in keys}}
        return {(variant, id): drops[variant][id] for variant, id in keys if id in drops[variant]}


def values_of(score: Score, pixels: Pixels, variant: str) -> Values:
    return {id: value for id, counts in pixels.get(variant, {}).items() if (value := counts.value(score)) is not None}


def key_of(score: Score, key: str) -> str:
    """The key in report.json: `drop` is the drop in Dice, and `drop_iou` is the drop in IoU."""
    return key if score is DICE else f"{key}_{score.name}"
