"""Several methods, scored on the same truth. Each task fills this in, and the rest of the package only reads it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.stats.breakdowns import Part, Parts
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
    """The columns under one heading: a data set, all of them, or the frames with one value of an attribute."""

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
    incomplete: Sequence[str]
    """The methods that were not scored on some frames that another was scored on."""
    notes: Sequence[str] = ()
    figures: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """Further figures, by the stem of their file."""


def attribute_blocks(
    results: Mapping[str, Result],
    parts: Mapping[str, Parts[Part]],
    test_of: Callable[[Mapping[str, Part]], PairedTest],
) -> list[Block]:
    """A block for each value in the file of `--by`. `parts` and the argument of `test_of` are by method."""
    places = dict.fromkeys((column, value) for own in parts.values() for column in own for value in own[column])
    blocks = []
    for column, value in places:
        own = {name: each[column][value] for name, each in parts.items() if value in each[column]}
        entries = {name: results[name].details["by"][column][value] for name in own}
        blocks.append(Block(f"{column}: {value}", entries, test_of(own)))
    return blocks


def lacking(frames: Mapping[str, set[Any]]) -> list[str]:
    """The methods that lack some of the others' frames."""
    every = set().union(*frames.values())
    return [name for name, own in frames.items() if own != every]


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
