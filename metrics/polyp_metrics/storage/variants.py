"""A variant: one kind of edit at one level, with all that a report needs to know about it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Literal

Role = Literal["real", "control", "edit", "alarm"]


@dataclass(frozen=True)
class Variant:
    """`description` says what was done to the frame, as in "the polyp removed".

    `role` says what the report measures: the drop on an `edit`, the editor's own harm on a `control`, and false alarms
    on an `alarm`. An edit's net drop is taken from the variant that it is `compared_with`, which has the same artefacts
    but not the edit. `region` is what is scored: the whole frame, or only the hole that was filled on healthy tissue.

    `label` names the level in a few words, as in "blur of 1% of the view". A level with a `caveat` is one that the
    editor does not make well, and the caveat is a sentence that says how. `digest` is the hash of a user's own
    function or frames, so that a benchmark never mixes two versions of them.
    """

    kind: str
    level: int | float | str | None = None
    description: str = "an edited frame"
    _: KW_ONLY
    role: Role = "edit"
    compared_with: str = "real"
    region: Literal["frame", "hole"] = "frame"
    label: str = field(default="", compare=False)
    caveat: str = field(default="", compare=False)
    digest: str = ""

    def __post_init__(self) -> None:
        if item := getattr(self.level, "item", None):  # A NumPy number cannot be stored.
            object.__setattr__(self, "level", item())

    @property
    def name(self) -> str:
        """The name of its folder, and its key in a report."""
        return self.kind if self.level is None else f"{self.kind}-{self.level}"

    @property
    def control(self) -> str | None:
        """The variant that its net drop is taken from. A control's own net drop is 0, and `real` has none."""
        return {"real": None, "control": self.name}.get(self.role, self.compared_with)

    @property
    def strength(self) -> float | None:
        """Its place on its kind's ladder, where 0 is no edit. Shrinking is negative, and a place has no strength."""
        if self.level is None or isinstance(self.level, str):
            return None
        return math.log2(self.level / 100) if self.kind == "scale" and self.level > 0 else self.level

    @property
    def removes_polyp(self) -> bool:
        return self.role == "alarm" and self.region == "frame"


_edit = partial(Variant, compared_with="control")
PAPER_VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("real", description="the frame as it was recorded", role="real"),
        Variant("healthy", description="the polyp removed", role="alarm"),
        Variant("sham", description="the same hole, filled on healthy tissue", role="alarm", region="hole"),
        Variant("control", description="the polyp put back in place through the whole editor", role="control"),
        *(_edit("size", level, f"the polyp made up to {level}% larger or smaller") for level in range(1, 91)),
        *(_edit("position", level, f"the polyp moved by up to {level}% of its box") for level in range(1, 101)),
    )
}

# Kind: what is done, the label of a level, and the amounts of levels 1 to 5.
_POLYP_LADDERS = {
    "fade": ("the polyp faded towards the tissue around it", "{}% of its contrast gone", (20, 35, 50, 65, 80)),
    "hide": ("the polyp partly hidden by a fold", "{}% hidden", (15, 30, 45, 60, 75)),
}
_PICTURE_LADDERS = {
    "defocus": ("the picture out of focus", "blur of {}% of the view", (1, 1.5, 2.5, 4, 6)),
    "motion": ("the picture smeared by the scope's movement", "smear of {}% of the view", (1.5, 3, 5, 8, 12)),
    "overexpose": ("the picture too bright", "{} times the light", (1.5, 2, 3, 4, 5)),
    "underexpose": ("the picture too dark", "1/{} of the light", (1.5, 2.5, 4, 8, 16)),
    "cast": ("the white balance wrong", "colours {}% out of balance", (15, 30, 50, 80, 120)),
    "glare": ("the lamp reflected by wet tissue", "glare on {}% of the view", (0.5, 1, 2, 4, 8)),
    "noise": ("sensor noise added", "noise of {} grey levels", (3, 5, 8, 12, 18)),
    "resolution": ("the picture at a lower resolution", "the view {} pixels wide", (256, 208, 160, 128, 96)),
    "compression": ("the picture compressed", "JPEG quality {}", (50, 30, 20, 14, 10)),
}
AMOUNTS: dict[str, tuple[float, ...]] = {kind: row[2] for kind, row in (_POLYP_LADDERS | _PICTURE_LADDERS).items()}
_PLACES = {"centre": "to the centre", "periphery": "to the periphery", "dark": "into the dark"}
_SMALLEST_UNFILLED = 69  # per cent; a polyp that shrinks further leaves a hole to fill
# Measured by tools/quality/bench_ladders.py. See docs/ladders.md.
_MOSTLY_PAINTED = (
    "The painted tissue beside the polyp is over twice the polyp's area, so a drop may be the paint's doing."
)
_SOFT = "The enlarged polyp keeps under 60% of its sharpness, so a drop may come from blur and not from size."
_CAVEATS = dict.fromkeys([*(f"scale-{size}" for size in range(30, 56)), "hide-4", "hide-5"], _MOSTLY_PAINTED)
_CAVEATS |= {f"scale-{size}": _SOFT for size in range(170, 201)}


def _ladders() -> Iterator[Variant]:
    for level, description in (
        ("fill", "the polyp pasted back in place, inside a painted ring"),
        ("move", "the polyp pasted in a place like its own, and its old place painted"),
        ("hide", "the fold that hides a polyp, drawn on healthy tissue"),
    ):
        yield Variant("control", level, description, role="control")
    for size in range(30, 201):
        label, control = f"{size}% of its size", "control" if size >= _SMALLEST_UNFILLED else "control-fill"
        yield Variant("scale", size, f"the polyp at {label}", compared_with=control, label=label)
    for place, label in _PLACES.items():
        yield Variant("relocate", place, f"the polyp moved {label}", compared_with="control-move", label=label)
    for kind, (done, pattern, amounts) in (_POLYP_LADDERS | _PICTURE_LADDERS).items():
        for step, amount in enumerate(amounts, start=1):
            label, control = pattern.format(amount), "control-hide" if kind == "hide" else "real"
            yield Variant(kind, step, f"{done}: {label}", compared_with=control, label=label)


LADDER_VARIANTS = {variant.name: replace(variant, caveat=_CAVEATS.get(variant.name, "")) for variant in _ladders()}
_SUITE_SCALES = (30, 50, 70, 150, 200)
FULL_SUITE = tuple(name for name, v in LADDER_VARIANTS.items() if v.kind != "scale" or v.level in _SUITE_SCALES)
"""What `--suite full` adds to the paper's variants."""


def variants_from_names(names: Iterable[str]) -> dict[str, Variant]:
    """What the names in a version 1 manifest meant. Any other name was an edit, compared with `control`."""
    return {name: PAPER_VARIANTS.get(name, _edit(name)) for name in ("real", *names)}
