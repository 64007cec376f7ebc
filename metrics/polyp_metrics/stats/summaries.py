"""What all kinds of result share: the entries for intervals and comparisons, and the tables that show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.stats.resampling import METHOD, RESAMPLES, Comparison, Estimate, Statistic, bootstrap, compare
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.results import Result, defined

COMPARISON_HEADINGS = ("Score", "n", "A", "B", "A - B", "p")
_ENOUGH_CLUSTERS = 60  # Below this, much of an interval's width is the allowance for unseen failures.


@dataclass(frozen=True, eq=False)
class Resampler:
    """Resamples the `n` videos or images of one method, or of two methods together."""

    resampled_by: str
    n: int
    rows: Sequence[np.ndarray]
    """For each method, the rows that are drawn and summed."""
    counts_of: Callable[[np.ndarray], Any]
    """Turns summed rows into the counts that the scores are computed from."""
    scores: Sequence[Score]
    seed: int

    def intervals(self) -> dict[str, Any]:
        """The `<name>_ci` entries of the first method."""
        rows, seed = self.rows[0], self.seed
        return {
            f"{score.name}_ci": bootstrap(rows, self.statistic(score), seed=seed, span=score.range).interval
            for score in self.scores
        }

    def comparison(self) -> dict[str, Any]:
        return {score.name: comparison_entry(self.compare(score), self.n) for score in self.scores}

    def compare(self, score: Score, resamples: int = RESAMPLES) -> Comparison:
        first, second = self.rows
        return compare_score(score, first, second, self.statistic(score), seed=self.seed, resamples=resamples)

    def describe(self) -> dict[str, Any]:
        return {"intervals": METHOD, "resampled_by": self.resampled_by, "resamples": RESAMPLES, "seed": self.seed}

    def statistic(self, score: Score) -> Statistic:
        return lambda sums: score.compute(self.counts_of(sums))


def compare_score(
    score: Score, first: np.ndarray, second: np.ndarray, statistic: Statistic, **options: Any
) -> Comparison:
    """`compare` within the score's range. A method that fails on a cluster falls from the top of the range to 0."""
    failure = defined(score.range[1] - max(score.range[0], 0)) if score.higher_is_better else None
    return compare(first, second, statistic, span=score.drop_range, failure=failure or None, **options)


def describe_intervals(cluster_of: Mapping[str, int], clustered: bool, seed: int) -> dict[str, Any]:
    """How frames were resampled. `clustered` says that the user grouped them."""
    unit, count = "cluster" if clustered else "frame", len(set(cluster_of.values()))
    return {"method": METHOD, "resamples": RESAMPLES, "seed": seed, "unit": unit, "units": count}


def few_clusters_notes(cluster_of: Mapping[str, int], clustered: bool) -> list[str]:
    if (count := len(set(cluster_of.values()))) >= _ENOUGH_CLUSTERS:
        return []
    return [f"Independent {'clusters' if clustered else 'frames'}: only {count}, so the intervals are rough."]


def comparison_entry(comparison: Comparison, n: int) -> dict[str, Any]:
    return {
        "n": n,
        "first": comparison.first,
        "second": comparison.second,
        "difference": comparison.difference.value,
        "difference_ci": comparison.difference.interval,
        "p_value": comparison.p_value,
    }


def with_comparison(
    result: Result, first: Path | str, second: Path | str, entries: Mapping[str, Any], second_notes: Iterable[str] = ()
) -> Result:
    """The first method's result with `details["comparison"]`, and with the notes that only the second method has."""
    notes = (*result.notes, *(f"{second}: {note}" for note in second_notes if note not in result.notes))
    comparison = {"first": str(first), "second": str(second), **entries}
    return replace(result, notes=notes, details={**result.details, "comparison": comparison})


def count_entries(counts: Mapping[str, Any]) -> dict[str, int | None]:
    """Each count as a plain int, or None where it is unknown (NaN)."""
    return {name: None if np.isnan(count) else int(count) for name, count in counts.items()}


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def headings_of(scores: Iterable[Score]) -> dict[str, str]:
    return {score.name: score.label for score in scores}


def score_cells(entries: Mapping[str, Any], keys: Iterable[str]) -> list[Cell]:
    """The cell of each key, with its interval if the result has one."""
    return [Estimate(entries[key], entries[f"{key}_ci"]) if f"{key}_ci" in entries else entries[key] for key in keys]


def comparison_cells(label: str, entry: Mapping[str, Any]) -> list[Cell]:
    """One row under `COMPARISON_HEADINGS`."""
    return [label, *score_cells(entry, ("n", "first", "second", "difference", "p_value"))]


def group_table(result: Result, headings: Mapping[str, str], group_heading: str, title: str, rate: Score) -> Table:
    """A row for each group and one for all of them. With one group, that row carries its name.

    `rate` is the rate of false alarms. It is often below 0.001, and the table then has more digits.
    """
    rows = list(result.groups.items()) if len(result.groups) > 1 else []
    rows.append(("Combined" if rows else next(iter(result.groups)), result.summary))
    small = any(0 < (entries[rate.name] or 0) < 0.005 for _, entries in rows)
    cells = [[name, *score_cells(entries, headings)] for name, entries in rows]
    return Table([group_heading, *headings.values()], cells, title, digits=5 if small else 3)


def comparison_tables(result: Result, scores: Iterable[Score]) -> list[Table]:
    """The paired comparison, if the result holds one."""
    if (comparison := result.details.get("comparison")) is None:
        return []
    headings, methods = headings_of(scores), f"A is {comparison['first']}, B is {comparison['second']}"
    rows = [comparison_cells(headings[key], entry) for key, entry in comparison["summary"].items()]
    return [Table(COMPARISON_HEADINGS, rows, f"Paired comparison by {result.protocol['resampled_by']}: {methods}", 4)]
