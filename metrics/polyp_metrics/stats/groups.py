"""What tracking and detection results share: intervals, paired comparisons, and a table with a row for each group."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polyp_metrics.stats.resampling import Estimate, Statistic, bootstrap, compare, span_of
from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.results import Result


def interval_entries(counts: np.ndarray, statistics: Mapping[str, Statistic], seed: int) -> dict[str, Any]:
    return {
        f"{key}_ci": bootstrap(counts, statistic, seed=seed, span=span_of(key)).interval
        for key, statistic in statistics.items()
    }


def comparison_entries(
    first: np.ndarray, second: np.ndarray, statistics: Mapping[str, Statistic], n: int, seed: int
) -> dict[str, Any]:
    outcomes = {key: compare(first, second, statistic, seed=seed) for key, statistic in statistics.items()}
    return {
        key: {
            "n": n,
            "first": outcome.first,
            "second": outcome.second,
            "difference": outcome.difference.value,
            "difference_ci": outcome.difference.interval,
            "p_value": outcome.p_value,
        }
        for key, outcome in outcomes.items()
    }


def group_table(result: Result, headings: Mapping[str, str], group_heading: str, title: str) -> Table:
    """A row for each group and one for all of them. With one group, that row carries its name."""

    def row(name: str, scores: Mapping[str, Any]) -> list[Cell]:
        return [name, *(Estimate(scores[k], scores[f"{k}_ci"]) if f"{k}_ci" in scores else scores[k] for k in headings)]

    rows = [row(name, scores) for name, scores in result.groups.items()] if len(result.groups) > 1 else []
    rows.append(row("Combined" if rows else next(iter(result.groups)), result.summary))
    # A rate of false alarms is often below 0.001, and must not be printed as 0.
    small = any(0 < (scores.get("fp_per_frame") or 0) < 0.005 for scores in [result.summary, *result.groups.values()])
    return Table(
        [group_heading, *headings.values()], rows, title, digits=5 if small and "fp_per_frame" in headings else 3
    )


def comparison_tables(result: Result, headings: Mapping[str, str]) -> list[Table]:
    """The paired comparison, if the result holds one."""
    if (comparison := result.details.get("comparison")) is None:
        return []
    unit = result.protocol["resampled_by"]
    rows: list[list[Cell]] = [
        [headings[key], e["n"], e["first"], e["second"], Estimate(e["difference"], e["difference_ci"]), e["p_value"]]
        for key, e in comparison["summary"].items()
    ]
    title = f"Paired comparison by {unit}: A is {comparison['first']}, B is {comparison['second']}"
    return [Table(["Score", "n", "A", "B", "A - B", "p"], rows, title, digits=4)]
