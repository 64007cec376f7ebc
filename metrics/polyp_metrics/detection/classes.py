"""Which classes are scored, and the confusion between them."""

from collections.abc import Sequence

import numpy as np

from polyp_metrics.detection.matches import FALSE, HIT, Matches
from polyp_metrics.detection.ranking import Ranking
from polyp_metrics.errors import abridge
from polyp_metrics.formats.notes import Notes

_MOST_CLASSES = 2_000


def comparable_classes(groups: Sequence[Matches], notes: Notes) -> list[str]:
    """The classes to score, or none if the two sides do not use the same ones."""
    true = {label for group in groups for label in group.truth.labels[group.truth.counted[:, 0]].tolist()}
    predicted = {label for group in groups for label in group.predicted.labels.tolist()}
    both = true | predicted
    if "" in both or not true:
        if len(true - {""}) > 1:
            notes.add("some objects have no class, so classes were not scored.")
        return []
    if len(both) > _MOST_CLASSES:
        notes.add(f"there are over {_MOST_CLASSES:,} classes, so classes were not scored.")
        return []
    if predicted - true and not both <= {"AD", "HP"}:
        sides = f"the truth has the classes {abridge(sorted(true))} and the predictions {abridge(sorted(predicted))}"
        if not true & predicted:
            notes.add(f"{sides}, so classes were not scored; see --class.")
            return []
        notes.add(f"{sides}; if they name the same classes, see --class.")
    return sorted(both)


def confusion_matrix(ranking: Ranking, classes: Sequence[str]) -> np.ndarray:
    """Rows are true classes and columns predicted ones. The last row is "no polyp" and the last column "missed"."""
    predicted, n = ranking.predicted, len(classes)
    outcomes = predicted.class_outcomes[:, 0]
    rows = np.where(outcomes == HIT, predicted.labels, predicted.mistaken_for)
    columns = np.searchsorted(classes, predicted.labels)
    cells = np.where(rows == "", n, np.searchsorted(classes, rows)) * (n + 1) + columns
    matrix = np.bincount(cells[predicted.kept & (outcomes >= FALSE)], minlength=(n + 1) ** 2).reshape(n + 1, n + 1)
    true_counts = np.bincount(np.searchsorted(classes, ranking.truth.labels[ranking.truth.counted[:, 0]]), minlength=n)
    matrix[:n, n] = true_counts - matrix[:n].sum(1)
    return matrix
