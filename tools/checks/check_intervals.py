"""How often the 95% interval covers the truth, when real per-frame drops and differences are drawn again.

    python tools/checks/check_intervals.py STUDY DATA/polyps/test MAPS MAPS2 ... --clusters DATA/polyps/sequences.csv \
        --tracks DATA/mot17/gt DATA/mot17/pred

STUDY is the --out folder of `polyp-jax run`. Each MAPS is one method's predictions. Every set of scores, drops or
differences is a population, whose own value is the truth. Exits with 1 if any coverage is under 93%.

To choose a constant of `stats/limits.py`, give it training frames. Test frames are only for checking the choice.
"""

import argparse
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from populations import Population, detectors, drops, segmenters, trackers

from polyp_metrics.stats import limits
from polyp_metrics.stats.resampling import RESAMPLES, bootstrap
from polyp_metrics.stats.summaries import compare_score
from polyp_metrics.stats.tables import Table

SIZES = (10, 16, 30, 60)


def covers(population: Population, draw: np.ndarray, truth: float, resamples: int) -> bool:
    """As `--intervals` does for one method, the report for a drop, and `--compare` and `table` for two methods."""
    score, rows, statistic = population.score, population.rows[draw], population.statistic
    if rows.shape[1] == 1:
        found = bootstrap(rows[:, 0], statistic, span=score.range, resamples=resamples)
    elif population.kind.startswith("Drop"):
        found = bootstrap(rows[:, 0] - rows[:, 1] * [1, 0], statistic, span=score.drop_range, resamples=resamples)
    else:
        found = compare_score(score, rows[:, 0], rows[:, 1], statistic, resamples=resamples).difference
    return found.interval is None or found.interval[0] <= truth <= found.interval[1]  # No interval, no verdict.


def coverage(population: Population, n: int, trials: int) -> float:
    first, *second = population.statistic(population.rows.sum(axis=0))
    truth, draws = first - sum(second), np.random.default_rng(n).integers(len(population.rows), size=(trials, n))
    # The bootstrap is the slow rule, and it can only widen an interval. So it is run only where the others miss.
    with patch.object(limits, "bca_limits", lambda value, *_: (value, value)):
        missed = [draw for draw in draws if not covers(population, draw, truth, 1)]
    return 1 - sum(not covers(population, draw, truth, RESAMPLES) for draw in missed) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("maps", type=Path, nargs="+")
    parser.add_argument("--clusters", type=Path)
    parser.add_argument("--tracks", type=Path, nargs=2, metavar=("GT", "PRED"))
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    kinds: dict[str, list[Population]] = {}
    for population in (
        *drops(options.study),
        *segmenters(options.truth, options.maps, options.clusters),
        *detectors(options.truth, options.maps[:2]),
        *(trackers(*options.tracks) if options.tracks else ()),
    ):
        kinds.setdefault(population.kind, []).append(population)
    rows = [
        [kind, len(members), *(min(coverage(each, n, options.trials) for each in members) for n in SIZES)]
        for kind, members in kinds.items()
    ]
    header = ["Kind", "Populations", *map(str, SIZES)]
    print(Table(header, rows, "The lowest coverage, by the number of clusters", [0, 0, 3, 3, 3, 3]).to_markdown())
    sys.exit(any(min(row[2:]) < 0.93 for row in rows))


if __name__ == "__main__":
    main()
