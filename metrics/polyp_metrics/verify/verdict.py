"""The outcome of scoring the same inputs here and with other tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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


def conclude(
    protocol: Mapping[str, Any], columns: Mapping[str, Scores], n: int, notes: Sequence[str], problems: Sequence[str]
) -> Verdict:
    summary = {"agree": not problems, "n": n, "tolerance": TOLERANCE}
    return Verdict(Result(protocol, summary, columns, tuple(notes), {"disagreements": list(problems)}))


def differences(ours: Scores, theirs: Scores, peer: str) -> list[str]:
    """The scores that both define and that differ, in words."""
    return [
        f"{key} is {mine:.12g} here and {other:.12g} in {peer}"
        for key, other in theirs.items()
        if (mine := ours[key]) is not None and other is not None and not abs(mine - other) <= TOLERANCE
    ]
