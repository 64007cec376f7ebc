"""The outcome of scoring the same inputs here and with other tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.results import Result

OURS = "polyp-metrics"
TOLERANCE = 1e-9

Scores = Mapping[str, float | None]


@dataclass(frozen=True)
class Verdict:
    """`result.groups` holds each tool's scores, and `result.notes` the differences of convention that were met."""

    result: Result

    @property
    def disagreement(self) -> str | None:
        """The first difference that no convention explains."""
        return next(iter(self.result.details["disagreements"]), None)

    def table(self) -> Table:
        columns = self.result.groups
        rows: list[list[Cell]] = [[key, *(scores.get(key, "") for scores in columns.values())] for key in columns[OURS]]
        return Table(["Score", *columns], rows, f"Protocol {self.result.protocol['name']}", digits=9)


def make_verdict(
    protocol: Mapping[str, Any], columns: Mapping[str, Scores], n: int, notes: Sequence[str], problems: Sequence[str]
) -> Verdict:
    summary = {"agree": not problems, "n": n, "tolerance": TOLERANCE}
    return Verdict(Result(protocol, summary, columns, tuple(notes), {"disagreements": list(problems)}))


def describe_gap(ours: float | np.ndarray | None, theirs: float | np.ndarray | None) -> str | None:
    """Both values in words, or None if they agree. Of two curves, the values where they differ most."""
    if ours is None or theirs is None:
        return None if ours is theirs else f"{ours} here and {theirs}"
    one, other = np.ravel(ours), np.ravel(theirs)
    worst = np.argmax(np.abs(one - other))
    return None if abs(one[worst] - other[worst]) <= TOLERANCE else f"{one[worst]:.12g} here and {other[worst]:.12g}"


def differences(ours: Scores, theirs: Scores, peer: str) -> list[str]:
    """The scores that both define and that differ, in words."""
    shared = [key for key in theirs if ours[key] is not None and theirs[key] is not None]
    return [f"{key} is {gap} in {peer}" for key in shared if (gap := describe_gap(ours[key], theirs[key]))]
