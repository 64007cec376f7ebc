"""The several things that "Dice" means in the polyp literature."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from polyp_metrics.errors import InputError
from polyp_metrics.segmentation.scores import FALSE_ALARM_SCORES, HD95, OVERLAP_SCORES, STRUCTURE_SCORES
from polyp_metrics.stats.scores import Score

DEFINITIONS = {
    "default": "each image at the threshold, then the mean over images",
    "pranet": "min-max each map; the mean over images, then over the 256 thresholds k/255",
    "soft": "min-max each map; (2 sum(pg) + 1) / (sum(p) + sum(g) + 1) for each image, then the mean",
    "max": "min-max each map; the mean over images, at the best of the 256 thresholds k/255",
    "pooled": "all pixels of all images together, at the threshold",
}
# What a result, or its row for an image, holds beside the scores.
_OTHER_KEYS = ("n", "n_polyp", "n_healthy", "n_missing", "mean_over_groups", "name", "group", "tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class Protocol:
    """How to score. `structure=False` skips weighted F, S, E and MAE, which take most of the time.

    `extra_scores` adds your own. Each is computed for each image at the threshold, and then averaged.
    """

    name: str = "default"
    threshold: float = 0.5
    structure: bool = True
    hd95: bool = False
    extra_scores: Sequence[Score] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if self.name not in DEFINITIONS:
            raise InputError(f"unknown protocol {self.name!r}; choose from {', '.join(DEFINITIONS)}")
        if not 0 < self.threshold <= 1:
            raise InputError(f"the threshold must be above 0 and at most 1, not {self.threshold}")
        object.__setattr__(self, "extra_scores", tuple(self.extra_scores))
        keys = [*_OTHER_KEYS, *(key for name in self.keys for key in (name, f"{name}_ci", f"n_{name}"))]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"the result would have the key {repeated[0]!r} twice; give your score another name")

    @property
    def min_max(self) -> bool:
        """Whether each map is stretched to span 0 to 1. FPR and HD95 never use the stretched map."""
        return self.name in ("pranet", "soft", "max")

    @property
    def optional_scores(self) -> tuple[Score, ...]:
        """The scores that were asked for. The result says how many images each of them covers."""
        return (HD95,) * self.hd95 + tuple(self.extra_scores)

    @property
    def scores(self) -> tuple[Score, ...]:
        return OVERLAP_SCORES + STRUCTURE_SCORES * self.structure + self.optional_scores + FALSE_ALARM_SCORES

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(score.name for score in self.scores)

    def describe(self) -> dict[str, Any]:
        """The `protocol` entry of a result."""
        extra = {score.name: score.describe() for score in self.extra_scores}
        return {
            "name": self.name,
            "dice": DEFINITIONS[self.name],
            "threshold": self.threshold,
            "min_max": self.min_max,
            "fpr": "the share of negative pixels at or above the threshold, never after min-max",
            "polyp_free_frames": "scored under fpr and alarm_rate"
            + (", and pooled" if self.name == "pooled" else " only"),
            **({"extra_scores": extra} if extra else {}),
        }
