"""The several things that "Dice" means in the polyp literature."""

import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.segmentation.scores import (
    FALSE_ALARM_SCORES,
    HD95,
    LESION_RECALL,
    OVERLAP_SCORES,
    STRUCTURE_SCORES,
    VIDEO_SCORES,
    scores_on_request,
)
from polyp_metrics.stats.scores import Score

DEFINITIONS = {
    "default": "each image at the threshold, then the mean over images",
    "pranet": "min-max each map; the mean over images, then over the 256 thresholds k/255",
    "soft": "min-max each map; (2 sum(pg) + 1) / (sum(p) + sum(g) + 1) for each image, then the mean",
    "max": "min-max each map; the mean over images, at the best of the 256 thresholds k/255",
    "pooled": "all pixels of all images together, at the threshold",
    "vps": "min-max each map; the mean over each clip's inner frames, then over clips, at the best threshold k/255",
}
# What a result, or its row for an image, holds beside the scores.
_OTHER_KEYS = ("n", "n_polyp", "n_healthy", "n_missing", "mean_over_groups", "name", "group", "tp", "fp", "fn", "tn")


@plain_numbers
@dataclass(frozen=True)
class Protocol:
    """How to score. `structure=False` skips weighted F, S, E and MAE, which take most of the time.

    `extra_scores` adds your own. Each is computed for each image at the threshold, and then averaged.
    docs/segmentation.md explains the other options.
    """

    name: str = "default"
    threshold: float = 0.5
    structure: bool = True
    hd95: bool = False
    _: KW_ONLY
    extra_scores: Sequence[Score] = ()
    also: Sequence[str] = ()
    """More scores, by name: f2, nsd, boundary_iou, lesion_recall, ece, brier, or all."""
    tolerance: float = 2
    """How many pixels apart two outlines may be, for NSD."""
    lesion_iou: float = 0.5
    """The lowest IoU at which a lesion is found. With 0, any overlap is enough."""
    empty: float | None = None
    """What an empty truth with an empty prediction scores, 0 or 1. None leaves empty truths out of the means."""
    sizes: Sequence[float] = ()
    """Also score by polyp size. These shares of the frame divide the sizes."""
    classes: bool = False
    """Also give Dice and IoU for each class of the masks, and their confusion."""

    def __post_init__(self) -> None:
        if self.name not in DEFINITIONS:
            raise InputError(f"unknown protocol {self.name!r}; choose from {', '.join(DEFINITIONS)}")
        if not 0 < self.threshold <= 1:
            raise InputError(f"the threshold must be above 0 and at most 1, not {self.threshold}")
        if not 0 <= self.tolerance < math.inf:
            raise InputError(f"the tolerance must be 0 pixels or more, not {self.tolerance}")
        if not 0 <= self.lesion_iou <= 1:
            raise InputError(f"the IoU of a lesion must be from 0 to 1, not {self.lesion_iou}")
        if self.empty not in (None, 0, 1):
            raise InputError(f"an empty truth with an empty prediction scores 0 or 1, not {self.empty!r}")
        if self.empty is not None and self.name == "pooled":
            raise InputError("the pooled protocol gives no score to single frames, so it takes no score for empty ones")
        if not all(low < high for low, high in pairwise((0, *self.sizes, 1))):
            raise InputError(f"the sizes must be rising shares of the frame between 0 and 1, not {list(self.sizes)}")
        object.__setattr__(self, "sizes", tuple(self.sizes))
        object.__setattr__(self, "also", _requested(self.also))
        object.__setattr__(self, "extra_scores", tuple(self.extra_scores))
        taken = ("clip", "n_clips") * self.by_clip + ("classes", "class_dice", "class_iou") * self.classes
        keys = [*_OTHER_KEYS, *taken, *(key for name in self.keys for key in (name, f"{name}_ci", f"n_{name}"))]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"the result would have the key {repeated[0]!r} twice; give your score another name")

    @property
    def min_max(self) -> bool:
        """Whether each map is stretched to span 0 to 1. Only overlap and structure scores use the stretched map."""
        return self.name in ("pranet", "soft", "max", "vps")

    @property
    def best_threshold(self) -> bool:
        """Whether Dice is the peak of its mean curve."""
        return self.name in ("max", "vps")

    @property
    def by_clip(self) -> bool:
        return self.name == "vps"

    @property
    def map_scores(self) -> tuple[Score, ...]:
        """The scores that are computed from a `SoftMap`."""
        return STRUCTURE_SCORES * self.structure + VIDEO_SCORES * self.by_clip

    @property
    def optional_scores(self) -> tuple[Score, ...]:
        """The scores that were asked for. The result says how many images each of them covers."""
        requested = scores_on_request(self.tolerance, self.lesion_iou)
        return (HD95,) * self.hd95 + tuple(requested[name] for name in self.also) + tuple(self.extra_scores)

    @property
    def scores(self) -> tuple[Score, ...]:
        return OVERLAP_SCORES + self.map_scores + self.optional_scores + FALSE_ALARM_SCORES

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(score.name for score in self.scores)

    def describe(self) -> dict[str, Any]:
        """The `protocol` entry of a result."""
        extra = {score.name: score.describe() for score in self.extra_scores}
        healthy = "scored under fpr and alarm_rate" + (", and pooled" if self.name == "pooled" else " only")
        if self.empty is not None:
            healthy = f"scored {self.empty:g} if the prediction is empty at the threshold, and otherwise 0"
        return {
            "name": self.name,
            "dice": DEFINITIONS[self.name],
            "threshold": self.threshold,
            "min_max": self.min_max,
            "fpr": "the share of negative pixels at or above the threshold, never after min-max",
            "polyp_free_frames": healthy,
            **({"empty": self.empty} if self.empty is not None else {}),
            **({"nsd_tolerance": self.tolerance} if "nsd" in self.also else {}),
            **({"lesion_iou": self.lesion_iou} if LESION_RECALL in self.also else {}),
            **({"extra_scores": extra} if extra else {}),
        }


def _requested(also: Sequence[str]) -> tuple[str, ...]:
    """Names in any order, letter case or grouping, such as "NSD, boundary-iou", as the keys of their scores."""
    text = also if isinstance(also, str) else ",".join(also)
    names, known = re.findall(r"[^\s,;]+", text.lower().replace("-", "_")), scores_on_request()
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise InputError(f"unknown score {unknown[0]!r}; choose from {', '.join(known)}, or all")
    return tuple(name for name in known if name in names or "all" in names)
