"""What a score is. Tables, intervals, comparisons and drops all read this declaration."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from polyp_metrics.errors import InputError
from polyp_metrics.storage.results import defined


@dataclass(frozen=True)
class Score:
    """A score's name, how it is computed, its range and its direction.

    A score of masks is computed from one image's pixel counts, `tp`, `fp`, `fn` and `tn`:

        def f2(image):
            return 5 * image.tp / (5 * image.tp + 4 * image.fn + image.fp) if image.has_polyp else None

        F2 = Score("f2", f2, label="F2")
    """

    name: str
    """The key in results and in JSON."""
    compute: Callable[[Any], Any]
    """From counts to a value. It returns None or NaN where the score is undefined."""
    _: KW_ONLY
    label: str = ""
    """The heading in tables. The default is the name."""
    range: tuple[float, float] = (0, 1)
    """The lowest and the highest possible value. An interval is never widened beyond them."""
    higher_is_better: bool = True
    binary: bool = False
    """Whether each image scores 0 or 1. If all images then agree, the interval is the exact binomial one."""
    undefined_note: str = "for which it is undefined"
    """How a note describes the frames that have no value: "HD95 leaves out 3 of 60 polyp frames, ..."."""

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise InputError(f"a score's name may hold only letters, digits and underscores, not {self.name!r}")
        if not self.range[0] < self.range[1]:
            raise InputError(f"the range of {self.name} must be (lowest, highest), not {self.range}")
        object.__setattr__(self, "label", self.label or self.name)

    def value(self, counts: Any) -> float | None:
        """The score of one image as a plain number, or None where it is undefined."""
        value = defined(self.compute(counts))
        if value is not None and not self.range[0] - 1e-6 <= value <= self.range[1] + 1e-6:
            raise InputError(f"the score {self.name} gave {value:g}, outside its range of {self.range}; see `range`")
        return value

    def drop(self, before: float, after: float) -> float:
        """How much worse `after` is than `before`."""
        return before - after if self.higher_is_better else after - before

    @property
    def drop_range(self) -> tuple[float, float]:
        """The values that a drop, or any other difference of two scores, can take."""
        low, high = self.range
        return low - high, high - low

    def describe(self) -> dict[str, Any]:
        """What a result stores about the score, so that it can be shown without this declaration."""
        return {"label": self.label, "range": self.range, "higher_is_better": self.higher_is_better}
