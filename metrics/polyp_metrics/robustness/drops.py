"""One model's values of one score on every sample, and how much worse they are on each variant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from polyp_metrics.robustness.clusters import Key, Values
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.variants import Role, Variant

Drop = Literal["drop", "net_drop", "adjusted_drop"]
"""From `real`; from the variant's control; or from what the control's errors would score on the variant's truth."""

_ALLOWANCE = 0.1  # Carried errors are an estimate. On real masks, their cost was off by up to 5% of itself.


@dataclass(frozen=True)
class SampleScores:
    """`values` is by variant and then by id. It leaves out the samples on which the score is undefined.

    Where an edit changed the truth, `carried` holds what the errors on its baseline would score on the new truth. It is
    None for a score that has no such rule.
    """

    score: Score
    values: Mapping[str, Values]
    variants: Mapping[str, Variant]
    carried: Mapping[str, Values] | None = field(default=None, repr=False)

    @property
    def kinds_of_drop(self) -> tuple[Drop, ...]:
        return ("drop", "net_drop") if self.carried is None else ("drop", "net_drop", "adjusted_drop")

    def only(self, ids: Collection[str]) -> Self:
        values = {variant: {id: own[id] for id in own if id in ids} for variant, own in self.values.items()}
        return replace(self, values=values)

    def with_role(self, role: Role) -> list[str]:
        """The variants of this role that kept a sample."""
        return [name for name in self.values if self.variants[name].role == role]

    def baseline(self, variant: str) -> str:
        return baseline_of(self.variants[variant], self.values)

    def drops(self, variant: str, kind: Drop = "drop") -> Values:
        """How much worse each frame scores on the variant."""
        if kind == "adjusted_drop":
            before = self._adjusted(variant) if self.variants[variant].role == "edit" else {}
        else:
            before = self.values.get("real" if kind == "drop" else self.variants[variant].control or "", {})
        return self._drops_from(before, variant)

    def expected(self, variant: str) -> Values:
        """What each frame would score if the edit did no harm: the worse of its baseline and of the carried errors.

        An outline that is as many pixels off as before is no flaw, and neither is a score that has not fallen.
        """
        before, own, (low, high) = self.values[self.baseline(variant)], self.values[variant], self.score.range
        expected = {id: value for id, value in before.items() if id in own}
        for id, value in (self.carried or {}).get(variant, {}).items():
            if id in expected and self.score.drop(before[id], value) > 0:
                expected[id] = min(max(value + _ALLOWANCE * (value - before[id]), low), high)
        return expected

    def losses(self, variant: str) -> Values:
        """How much worse each frame scores than `expected`."""
        return self._drops_from(self.expected(variant), variant)

    def edit_drops(self, kind: Drop = "drop") -> list[Values]:
        """The drops of all edits. If one lacks its control there are no net drops, as their mean would leave it out."""
        edits = self.with_role("edit")
        if kind == "net_drop" and not all(self.variants[edit].control in self.values for edit in edits):
            return []
        return [self.drops(edit, kind) for edit in edits]

    def sample_drops(self, keys: Collection[Key], kind: Drop = "drop") -> dict[Key, float]:
        """The drops of chosen samples of any variants."""
        drops = {variant: self.drops(variant, kind) for variant in {variant for variant, _ in keys}}
        return {(variant, id): drops[variant][id] for variant, id in keys if id in drops[variant]}

    def _adjusted(self, variant: str) -> Values:
        before, carried = self.values[self.baseline(variant)], (self.carried or {}).get(variant, {})
        return {id: carried.get(id, value) for id, value in before.items()} if carried else before

    def _drops_from(self, before: Values, variant: str) -> Values:
        sign = 1 if self.score.higher_is_better else -1
        return {id: sign * (before[id] - value) for id, value in self.values.get(variant, {}).items() if id in before}


def baseline_of(variant: Variant, present: Collection[str]) -> str:
    """What a variant is judged against. That is `real` for a control, and for an edit whose control is not there."""
    return variant.compared_with if variant.role == "edit" and variant.compared_with in present else "real"
