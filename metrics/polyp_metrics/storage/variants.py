"""A variant: one kind of edit at one level, with all that a report needs to know about it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

Role = Literal["real", "control", "edit", "alarm"]


@dataclass(frozen=True)
class Variant:
    """`description` says what was done to the frame, as in "the polyp removed".

    `role` says what the report measures: the drop on an `edit`, the editor's own harm on a `control`, and false alarms
    on an `alarm`. An edit's net drop is taken from the variant that it is `compared_with`, which has the same artefacts
    but not the edit. `region` is what is scored: the whole frame, or only the hole that was filled on healthy tissue.
    """

    kind: str
    level: int | float | str | None = None
    description: str = "an edited frame"
    _: KW_ONLY
    role: Role = "edit"
    compared_with: str = "real"
    region: Literal["frame", "hole"] = "frame"

    @property
    def name(self) -> str:
        """The name of its folder, and its key in a report."""
        return self.kind if self.level is None else f"{self.kind}-{self.level}"

    @property
    def control(self) -> str | None:
        """The variant that its net drop is taken from. A control's own net drop is 0, and `real` has none."""
        return {"real": None, "control": self.name}.get(self.role, self.compared_with)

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


def variants_from_names(names: Iterable[str]) -> dict[str, Variant]:
    """What the names in a version 1 manifest meant. Any other name was an edit, compared with `control`."""
    return {name: PAPER_VARIANTS.get(name, _edit(name)) for name in ("real", *names)}
