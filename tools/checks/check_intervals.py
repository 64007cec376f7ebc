"""How often the 95% interval covers the truth, when real per-frame drops and differences are drawn again.

    python tools/checks/check_intervals.py STUDY DATA/polyps/test MAPS MAPS2 ... --clusters DATA/polyps/sequences.csv

STUDY is the --out folder of `polyp-jax run`. Each MAPS is one method's predictions for the test frames. Every set of
drops or differences is a population, whose mean is the truth. Exits with 1 if any coverage is under 93%.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import skew

from polyp_metrics import score_robustness, score_segmentation
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.segmentation import Protocol
from polyp_metrics.segmentation.scores import DICE, FPR
from polyp_metrics.stats.resampling import Estimate, bootstrap, mean_of_counts
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import compare_score
from polyp_metrics.stats.tables import Table

SIZES = (10, 16, 30, 60)


@dataclass(frozen=True)
class Population:
    kind: str
    score: Score
    rows: np.ndarray  # (clusters, two methods, [sum, frames])

    def estimate(self, rows: np.ndarray) -> Estimate:
        """As the report does for a drop, and as `--compare` and `table` do for two methods."""
        if self.kind.startswith("Drop"):
            return bootstrap(rows[:, 0] - rows[:, 1] * [1, 0], mean_of_counts, span=self.score.drop_range)
        return compare_score(self.score, rows[:, 0], rows[:, 1], mean_of_counts).difference

    def coverage(self, n: int, trials: int) -> float:
        first, second = mean_of_counts(self.rows.sum(axis=0))
        draws = np.random.default_rng(n).integers(len(self.rows), size=(trials, n))
        low, high = np.array([self.estimate(self.rows[draw]).interval for draw in draws]).T
        return float(np.mean((low <= first - second) & (first - second <= high)))


def by_cluster(pairs: dict[str, tuple[float, float]], clusters: dict[str, str]) -> np.ndarray:
    sums: dict[str, np.ndarray] = {}
    for frame, (first, second) in pairs.items():
        key = clusters.get(frame, frame)
        sums[key] = sums.get(key, 0) + np.array([[first, 1], [second, 1]])
    return np.array(list(sums.values()))


def drops(study: Path) -> Iterator[Population]:
    folders = {path.name: path for path in sorted((study / "predictions").iterdir()) if path.is_dir()}
    for pixels in score_robustness(study / "benchmark", folders).pixels.values():
        for variant, edited in pixels.items():
            pairs = {name: (pixels["real"][name].dice, each.dice) for name, each in edited.items() if each.has_polyp}
            if variant != "real" and pairs:
                yield Population("Drop in Dice under an edit", DICE, by_cluster(pairs, {}))
            for step in (10, 16, 25) if variant == "control" else ():
                lost = pairs | {name: (pairs[name][0], 0) for name in list(pairs)[::step]}
                yield Population("Drop under `control`, with 4% to 10% of polyps lost", DICE, by_cluster(lost, {}))


def differences(truth: Path, folders: list[Path], clusters: Path | None) -> Iterator[Population]:
    results = [score_segmentation(truth, folder, Protocol(structure=False), missing="skip") for folder in folders]
    for first, second in combinations([{row["name"]: row for row in r.details["images"]} for r in results], 2):
        shared = [name for name in first if name in second]
        for score in (DICE, FPR):
            pairs = {name: (first[name][score.name], second[name][score.name]) for name in shared}
            for group in ("", "Kvasir", "CVC-ClinicDB"):
                if own := {name: pair for name, pair in pairs.items() if name.startswith(group)}:
                    yield Population(f"Difference in {score.label}", score, by_cluster(own, {}))
            if clusters and score is DICE:
                videos = read_clusters(clusters, shared)
                yield Population("Difference in Dice, videos and single frames", score, by_cluster(pairs, videos))
                filmed = {name: pair for name, pair in pairs.items() if videos[name] != name}
                yield Population("Difference in Dice, videos only", score, by_cluster(filmed, videos))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("maps", type=Path, nargs="+")
    parser.add_argument("--clusters", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    kinds: dict[str, list[Population]] = {}
    for population in (*drops(options.study), *differences(options.truth, options.maps, options.clusters)):
        kinds.setdefault(population.kind, []).append(population)
    rows = []
    for kind, members in kinds.items():
        skews = [abs(skew(np.diff(each.rows[..., 0] / each.rows[..., 1])[:, 0])) for each in members]
        lowest = [min(each.coverage(n, options.trials) for each in members) for n in SIZES]
        rows.append([kind, len(members), max(skews), *lowest])
    header = ["Kind", "Populations", "Largest skew", *map(str, SIZES)]
    print(Table(header, rows, "The lowest coverage, by the number of clusters", [0, 0, 1, 3, 3, 3, 3]).to_markdown())
    sys.exit(any(min(row[3:]) < 0.93 for row in rows))


if __name__ == "__main__":
    main()
