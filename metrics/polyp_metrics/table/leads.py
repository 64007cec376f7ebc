"""Which method is best in each column, and whether its lead holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from polyp_metrics.stats.resampling import FEWEST_CLUSTERS, Comparison
from polyp_metrics.stats.summaries import comparison_entry
from polyp_metrics.stats.verdicts import beyond_noise, holm, resamples_for
from polyp_metrics.table.contest import Block, Column, Contest


@dataclass(frozen=True)
class Lead:
    best: str
    against: Mapping[str, tuple[Comparison, int]]
    """The best minus each other method, and the number of clusters behind that. Empty if no test could be made."""
    favoured: bool
    """Whether the best is also ahead on the frames that it shares with each other method."""
    adjusted_p: float | None = None

    @property
    def p_value(self) -> float | None:
        """A lead is a claim against every other method, so it is as weak as its weakest test."""
        found = [test.p_value if clusters >= FEWEST_CLUSTERS else None for test, clusters in self.against.values()]
        return max(filter(None, found)) if found and all(found) else None

    @property
    def holds(self) -> bool | None:
        """None if there is no verdict."""
        if self.adjusted_p is None:
            return None
        tests = self.against.values()
        return self.favoured and all(beyond_noise(test.difference, self.adjusted_p, n) for test, n in tests)

    def describe(self) -> dict[str, Any]:
        verdict = {"best": self.best, "holds": self.holds, "p_value": self.p_value, "adjusted_p_value": self.adjusted_p}
        return verdict | {"against": {name: comparison_entry(*test) for name, test in self.against.items()}}


Leads = Mapping[tuple[str, str], Lead]
"""By a block's heading and a column's key. A column in which fewer than two methods have a value has no lead."""


def find_leads(contest: Contest) -> Leads:
    """Holm's correction runs over all the columns of the table that can be tested."""
    resamples = resamples_for(len(contest.blocks) * len(contest.columns))
    leads = {
        (block.heading, column.key): lead
        for block in contest.blocks
        for column in contest.columns
        if (lead := _lead(block, column, list(contest.results), resamples))
    }
    adjusted = holm([lead.p_value for lead in leads.values()])
    return {place: replace(lead, adjusted_p=p) for (place, lead), p in zip(leads.items(), adjusted, strict=True)}


def _lead(block: Block, column: Column, methods: Sequence[str], resamples: int) -> Lead | None:
    sign = 1 if column.score.higher_is_better else -1
    values = {name: sign * value for name in methods if (value := block.cell(name, column)) is not None}
    if len(values) < 2:
        return None
    best = max(values, key=values.__getitem__)
    tests = {name: block.test(column, best, name, resamples) for name in values if name != best and block.test}
    against = {name: test for name, test in tests.items() if test} if all(tests.values()) else {}
    return Lead(best, against, all(sign * (test.difference.value or 0) > 0 for test, _ in against.values()))
