"""Bring the classes of both sides to the same names, and refuse class numbers that look one apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.census import distinct_classes
from polyp_metrics.formats.names import class_labels
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.reader import AnnotationFiles


@dataclass
class ClassMap:
    truth: AnnotationFiles
    predictions: AnnotationFiles
    options: ReadOptions
    true_classes: set[str] = field(default_factory=set)
    """As the files have them, like `predicted_classes`."""
    predicted_classes: set[str] = field(default_factory=set)

    def rename(self, truth: Annotations, predicted: Annotations) -> tuple[Annotations, Annotations]:
        """Each side's own renames come first, then what the files say, and then the renames for both sides."""
        options = self.options
        if self.truth.format != self.predictions.format:
            self.true_classes |= distinct_classes(truth)
            self.predicted_classes |= distinct_classes(predicted)
        to_truth = self.predictions.class_numbers
        if self.truth.format == "YOLO" and not to_truth:  # Its labels are numbers, and other files may use the names.
            to_truth = {name: number for number, name in self.truth.class_names.items() if not name.isdigit()}
        ours = {self._number(old): new for old, new in _as_text(options.gt_classes).items()}
        both = _as_text(options.class_names)
        both = {self._number(old): new for old, new in both.items()} | both
        return _renamed(truth, ours, both), _renamed(predicted, _as_text(options.pred_classes), to_truth, both)

    def check(self) -> None:
        """A detector that counts classes from 0 where the truth counts from 1, or the reverse, names each wrongly."""
        options, proven = self.options, self.predictions.class_numbers
        listed = self.truth.class_names.keys() if proven or self.truth.format == "YOLO" else ()
        ours, theirs = _numbers({*listed} or self.true_classes), _numbers(self.predicted_classes)
        outside = theirs - ours
        if options.pred_classes or options.gt_classes or len(ours) < 2 or not outside or not ours & theirs:
            return
        if {str(number) for number in outside} <= (proven or _as_text(options.class_names)).keys():
            return
        for shift in (1, -1):
            if {number + shift for number in theirs} <= ours:
                renames = ",".join(f"{number - shift}={number}" for number in sorted(ours)[:20])
                raise InputError(
                    f"{self.predictions.path}: has the classes {abridge(sorted(theirs))}, but the truth has "
                    f"{abridge(sorted(ours))}. If they are counted from another start, pass --pred-class {renames}. "
                    f"To score them as they are, pass --pred-class {min(outside)}={min(outside)}"
                )

    def _number(self, name: str) -> str:
        """A user may rename a class of YOLO truth by the name that its data set gives it."""
        names = self.truth.class_names if self.truth.format == "YOLO" and not name.isdigit() else {}
        return next((number for number, known in names.items() if known.lower() == name.lower()), name)


def _as_text(renames: Mapping[str, str]) -> dict[str, str]:
    """From Python, a class may be given as a number."""
    return {str(old): str(new) for old, new in renames.items()}


def _renamed(side: Annotations, *renames: Mapping[str, str]) -> Annotations:
    if side.labels is None or not len(side) or not any(renames):
        return side
    distinct, rows = np.unique(side.labels, return_inverse=True)
    for names in renames:
        distinct = class_labels(distinct, names)
    return replace(side, labels=distinct[rows])


def _numbers(classes: set[str]) -> set[int]:
    return {int(name) for name in classes} if all(name.isdecimal() and len(name) < 9 for name in classes) else set()
