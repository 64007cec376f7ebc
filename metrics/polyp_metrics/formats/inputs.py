"""Pair the videos or data sets of the truth with those of the predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.alignment import align_frames
from polyp_metrics.formats.annotations import Annotations, Pair, no_objects
from polyp_metrics.formats.census import Census
from polyp_metrics.formats.class_map import ClassMap
from polyp_metrics.formats.doubts import Readings, note_better_offset
from polyp_metrics.formats.first_frame import offset_of_formats
from polyp_metrics.formats.folder_names import training_and_test_parts
from polyp_metrics.formats.grouping import name_groups
from polyp_metrics.formats.layout import open_annotations
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.pairing import pair_by_name
from polyp_metrics.formats.reader import AnnotationFiles, Groups, Side
from polyp_metrics.formats.scaling import common_scale, paint_outlines, with_image_sizes


@dataclass(frozen=True)
class OpenedTruth:
    """A truth that keeps each group once it is read, so that several methods can be scored against it."""

    files: AnnotationFiles
    notes: Notes


def read_once(truth: Path | str, options: ReadOptions, *, tracking: bool = False) -> OpenedTruth:
    side = Side(options, Notes(), None, tracking)
    files = open_annotations(Path(truth), side)
    return OpenedTruth(replace(files, groups={name: cache(read) for name, read in files.groups.items()}), side.notes)


class Inputs:
    """The truth and one method's predictions. Iterating reads their pairs one at a time, and adds to `notes`.

    Some faults show only in all pairs together, so the iteration may raise after the last one.
    """

    def __init__(
        self, truth: Path | str | OpenedTruth, predictions: Path | str, options: ReadOptions, *, tracking: bool = False
    ) -> None:
        self.options, self.notes, self.tracking = options, Notes(), tracking
        side = Side(options, self.notes, None, tracking)
        if not isinstance(truth, OpenedTruth):
            truth = OpenedTruth(open_annotations(Path(truth), side), Notes())
        self.truth, self._shared_notes = truth.files, truth.notes
        self.predictions = open_annotations(Path(predictions), replace(side, truth=self.truth))
        if _blank_files_are_frames(self.truth, self.predictions):
            self.truth = open_annotations(self.truth.path, replace(side, options=replace(options, gt_format="yolo")))
        self.masks = options.masks or False
        if not self.truth.groups:
            raise InputError(f"{self.truth.path}: lists no frames")
        self._classes, self._readings = ClassMap(self.truth, self.predictions, options), Readings()
        self._read = Census(), Census()

    def __iter__(self) -> Iterator[Pair]:
        truths, predictions = name_groups(self.truth, self.predictions, self.options, self.notes)
        total, self._read = 0, (Census(), Census())
        if unknown := [name for name in self.options.lengths if name not in truths and name not in predictions]:
            raise InputError(f"--frames names {abridge(unknown)}, but the videos are {abridge(list(truths))}")
        offset = self.options.frame_offset or offset_of_formats(
            (self.truth, self.predictions), (truths, predictions), self.options, self.notes
        )
        for name in self._names_to_score(truths, predictions):
            predicted = predictions[name]() if name in predictions else no_objects(str(self.predictions.path))
            truth = truths[name]() if name in truths else no_objects(str(self.truth.path), predicted.timeline)
            sides = self._classes.rename(truth, predicted)
            pair = self._align(name, *sides, offset)
            if not self.tracking:
                self._classes.add(pair)
            for census, side, groups in zip(self._read, sides, (truths, predictions), strict=True):
                if name in groups:
                    census.add(side, pair.truth.timeline.video)
            total += len(pair.truth) + len(pair.predicted) + (pair.truth.timeline.length or 0)
            yield pair
        self.notes.include(self._shared_notes)
        self._readings.check()
        if not self.tracking:
            self._classes.check(self.notes)
        if not total:
            raise InputError(
                f"{self.truth.path} and {self.predictions.path}: both are empty, so there is nothing to score"
            )

    def protocol(self) -> dict[str, Any]:
        """How the files were read. Complete once the pairs have been."""
        formats = self.truth.format, self.predictions.format
        return {
            "truth_format": formats[0],
            "prediction_format": formats[1],
            "reading": vars(self.options) | {"masks": self.masks},
            "read": {"truth": self._read[0].entry(formats[0]), "predictions": self._read[1].entry(formats[1])},
        }

    def _names_to_score(self, truths: Groups, predictions: Groups) -> list[str]:
        truth_path, path, options = self.truth.path, self.predictions.path, self.options
        pairing = pair_by_name(truths, predictions)
        missing, extra = pairing.missing, list(pairing.extra)
        advice = (
            f". The files were read as {self.truth.format} and {self.predictions.format}; for another reading, see "
            "--gt-format, --pred-format, --gt-columns and --pred-columns"
        )
        if extra and not pairing.found:
            raise InputError(
                f"{truth_path} and {path}: no names pair. The truth has {abridge(missing)}; "
                f"the predictions have {abridge(extra)}{advice}"
            )
        # One file for all videos has no way to list a video in which nothing was found.
        implied = self.predictions.sparse and (path.is_file() or self.predictions.one_file_a_frame)
        parts = training_and_test_parts({part for name in truths for part in name.split("/")})
        if parts and pairing.found and any(parts[0] in name.split("/") for name in missing):
            implied, advice = False, f". {truth_path} holds training and test parts; give the folder of one part"
        if missing and not implied and options.missing == "error":
            raise InputError(
                f"{path}: has no predictions for {abridge(missing)}; see --missing empty and --missing skip{advice}"
            )
        if extra and options.unannotated == "error":
            raise InputError(
                f"{truth_path}: has no truth for {abridge(extra)}; see --unannotated empty and --unannotated skip"
            )
        skip_missing, skip_extra = options.missing == "skip" and not implied, options.unannotated == "skip"
        for name in missing:
            self.notes.add(
                f"missing from the predictions, and {'skipped' if skip_missing else 'scored as empty'}.", name
            )
        for name in extra:
            self.notes.add(f"missing from the truth, and {'skipped' if skip_extra else 'scored as polyp-free'}.", name)
        return sorted([*pairing.found, *([] if skip_missing else missing), *([] if skip_extra else extra)])

    def _align(self, name: str, truth: Annotations, predicted: Annotations, offset: int) -> Pair:
        options, notes = replace(self.options, frame_offset=offset), self.notes
        if name in options.lengths:
            options = replace(options, n_frames=options.lengths[name], lengths={})
        truth, predicted = align_frames(name, truth, predicted, self.predictions.sparse, options, notes)
        if not len(predicted):
            notes.add("there are no predictions.", name)
        if not len(truth):
            notes.add("the truth has no objects.", name)
        if options.untracked == "skip" and predicted.ids is not None:
            notes.add("{n} predictions have no track id, and were left out.", name, int((predicted.ids < 0).sum()))
            predicted = predicted.take(predicted.ids >= 0)
        if self.predictions.format != "YOLO" or options.frame_size or options.masks or options.pred_columns:
            truth = with_image_sizes(truth, predicted, options, notes)
        truth, predicted = self._boxes_or_masks(
            name, *(paint_outlines(s, truth, predicted, options) for s in (truth, predicted))
        )
        pair = Pair(name, *common_scale(name, truth, predicted, options, notes))
        if predicted.rival_boxes is not None:
            rival = common_scale(name, truth, replace(predicted, boxes=predicted.rival_boxes), options, Notes())[1]
            self._readings.add(pair.truth, pair.predicted, rival)
        note_better_offset(pair, options.frame_offset, notes)
        return pair

    def _boxes_or_masks(self, name: str, truth: Annotations, predicted: Annotations) -> tuple[Annotations, Annotations]:
        sides = [side for side in (truth, predicted) if len(side)]
        use_masks = self.options.masks
        if use_masks is None:
            use_masks = bool(sides) and all(side.masks is not None for side in sides)
            if not use_masks and any(side.masks is not None for side in sides):
                self.notes.add("only one side has masks, so their bounding boxes were scored.", name)
        for side in sides:
            if use_masks and side.masks is None:
                raise InputError(f"{side.source}: has boxes but no masks; leave out --masks")
        self.masks |= use_masks
        return (truth, predicted) if use_masks else (replace(truth, masks=None), replace(predicted, masks=None))


def _blank_files_are_frames(truth: AnnotationFiles, predictions: AnnotationFiles) -> bool:
    """A folder of empty files may list polyp-free videos or polyp-free frames. The predictions' names tell which."""
    if not truth.blank or truth.one_file_a_frame or truth.path.is_file() or truth.groups.keys() & predictions.groups:
        return False
    return any(not truth.groups.keys().isdisjoint(read().timeline.names or ()) for read in predictions.groups.values())
