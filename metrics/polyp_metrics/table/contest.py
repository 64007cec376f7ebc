"""Several methods, scored on the same truth. Each task fills this in, and the rest of the package only reads it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.stats.resampling import Comparison
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.results import Result

Curves = Mapping[str, Mapping[str, Mapping[str, np.ndarray]]]
"""By data set, then by method, then by the name of an axis."""


@dataclass(frozen=True)
class Column:
    """A score, of all objects or of one class."""

    score: Score
    of_class: str = ""

    @property
    def key(self) -> str:
        return f"{self.score.name}:{self.of_class}" if self.of_class else self.score.name

    @property
    def label(self) -> str:
        return f"{self.score.label} {self.of_class}".strip()


PairedTest = Callable[[Column, str, str, int], tuple[Comparison, int] | None]
"""From a column, two methods and a number of resamples to their comparison and its number of clusters, if any."""


@dataclass(frozen=True)
class Block:
    """The columns under one heading: a data set, or all of them."""

    heading: str
    entries: Mapping[str, Mapping[str, Any]]
    """Each method's part of its own result."""
    test: PairedTest | None = None

    def cell(self, method: str, column: Column, suffix: str = "") -> Any:
        entries = self.entries.get(method, {})
        if column.of_class:
            entries = entries.get("classes", {}).get(column.of_class, {})
        return entries.get(column.score.name + suffix)


@dataclass(frozen=True)
class Plot:
    """One figure, with a panel for each data set. `x` and `y` are the name and the label of an axis."""

    file: str
    x: tuple[str, str]
    y: tuple[str, str]


@dataclass(frozen=True, eq=False)
class Contest:
    results: Mapping[str, Result]
    """What the single-method command gives for each method."""
    blocks: Sequence[Block]
    columns: Sequence[Column]
    title: str
    unit: str
    """What the paired tests take as independent."""
    curves: Curves
    plots: Sequence[Plot]
    notes: Sequence[str] = ()
    figures: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """Further figures, by the stem of their file."""


def choose_columns(
    wanted: Sequence[str], offered: Sequence[Column], layouts: Mapping[str, Sequence[str]]
) -> list[Column]:
    """The columns with these keys. The name of a layout stands for its keys, and no name means the layout "default"."""
    names = [name.strip() for name in re.split("[,;]", ",".join(wanted)) if name.strip()] or ["default"]
    keys = [key for name in names for key in layouts.get(name.lower(), [name])]
    known = {_plain(column.key): column for column in offered}
    if unknown := [key for key in keys if _plain(key) not in known]:
        choices = ", ".join([*layouts, *(column.key for column in offered)])
        raise InputError(f"--scores: these methods have no score {unknown[0]!r}; choose from {choices}")
    return [known[key] for key in dict.fromkeys(map(_plain, keys))]


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")
