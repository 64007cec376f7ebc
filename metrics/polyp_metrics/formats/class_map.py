"""Bring the classes of both sides to the same names, and refuse class numbers that look one apart."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.census import distinct_classes
from polyp_metrics.formats.doubts import nearest_truth
from polyp_metrics.formats.names import class_labels
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.reader import AnnotationFiles

_MOST_MEETINGS = 1_000


@dataclass
class ClassMap:
    truth: AnnotationFiles
    predictions: AnnotationFiles
    options: ReadOptions
    true_classes: set[str] = field(default_factory=set)
    """As the files have them, like `predicted_classes`."""
    predicted_classes: set[str] = field(default_factory=set)
    meetings: Counter[tuple[str, str]] = field(default_factory=Counter)
    """For a sample of the predictions that lie on a true object, how often each true class meets each predicted one."""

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

    def add(self, pair: Pair) -> None:
        truth, predicted = pair.truth, pair.predicted
        wanted = _numbers(self.predicted_classes) and self.meetings.total() < _MOST_MEETINGS
        if wanted and len(self.true_classes) > 1 and truth.labels is not None and predicted.labels is not None:
            theirs, ours, iou = nearest_truth(truth.frames, truth.boxes, predicted.frames, predicted.boxes)
            labels = truth.labels[ours[iou >= 0.5]], predicted.labels[theirs[iou >= 0.5]]
            self.meetings.update(zip(*(class_labels(each, {}).tolist() for each in labels), strict=True))

    def check(self, notes: Notes) -> None:
        """A detector that counts classes from 0 where the truth counts from 1, or the reverse, names each wrongly."""
        options, proven = self.options, self.predictions.class_numbers
        listed = self.truth.class_names.keys() if proven or self.truth.format == "YOLO" else ()
        ours, theirs = _numbers({*listed} or self.true_classes), _numbers(self.predicted_classes)
        if options.pred_classes or options.gt_classes or len(ours) < 2 or not ours & theirs:
            return
        outside = theirs - ours
        if outside and set(map(str, outside)) <= (proven or _as_text(options.class_names)).keys():
            return
        for shift in (1, -1):
            if not {number + shift for number in theirs} <= ours:
                continue
            renames = ",".join(f"{number - shift}={number}" for number in sorted(ours)[:20])
            advice = f"If they are counted from another start, pass --pred-class {renames}"
            right, shifted = self._agreeing(0).total(), self._agreeing(shift)
            sign = f"{right} boxes have their polyp's class, but {shifted.total()} would with {shift:+} on each class"
            # A poor classifier may give a few polyps the next class. It will not do so in several classes and no other.
            if outside or (shifted.total() >= 3 + 10 * right and len(shifted) > 1):
                if outside:
                    sign = f"has the classes {abridge(sorted(theirs))}, but the truth has {abridge(sorted(ours))}"
                same = min(outside or theirs)
                raise InputError(
                    f"{self.predictions.path}: {sign}. {advice}. "
                    f"To score them as they are, pass --pred-class {same}={same}"
                )
            if shifted.total() > 10 * right:
                notes.add(f"{sign}. {advice}.")

    def _agreeing(self, shift: int) -> Counter[int]:
        """By class number, how many predictions would have their polyp's class with `shift` added to theirs."""
        names = self.truth.class_names
        numbers = dict(zip(class_labels(np.array(list(names.values()), str), {}).tolist(), names, strict=True))
        found = Counter[int]()
        for labels, count in self.meetings.items():
            ours, theirs = (_numbers({numbers.get(label, label)}) for label in labels)
            found.update({number: count for number in ours if number - shift in theirs})
        return found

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
