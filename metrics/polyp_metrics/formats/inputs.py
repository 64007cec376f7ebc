"""Pair the videos or data sets of the truth with those of the predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.alignment import align_frames, note_better_offset
from polyp_metrics.formats.annotations import Annotations, Pair, no_objects
from polyp_metrics.formats.layout import open_annotations, video_name
from polyp_metrics.formats.names import class_labels
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.pairing import pair_by_name, without_video_suffixes
from polyp_metrics.formats.records import AnnotationFiles, Groups, already_read
from polyp_metrics.formats.scaling import common_scale


class Inputs:
    """The truth and one method's predictions. Iterating reads their pairs one at a time, and adds to `notes`."""

    def __init__(self, truth: Path | str, predictions: Path | str, options: ReadOptions) -> None:
        self.options, self.notes = options, Notes()
        self.truth = open_annotations(Path(truth), options)
        self.predictions = open_annotations(Path(predictions), options, self.truth)
        self.masks = options.masks or False
        if not self.truth.groups:
            raise InputError(f"{truth}: lists no frames")

    def __iter__(self) -> Iterator[Pair]:
        truths, predictions = _name_groups(self.truth, self.predictions)
        total = 0
        if unknown := [name for name in self.options.lengths if name not in truths and name not in predictions]:
            raise InputError(f"--frames names {abridge(unknown)}, but the videos are {abridge(list(truths))}")
        for name in self._names_to_score(truths, predictions):
            truth = truths[name]() if name in truths else None
            predicted = predictions[name]() if name in predictions else no_objects(str(self.predictions.path))
            pair = self._align(name, truth, predicted)
            total += len(pair.truth) + len(pair.predicted) + (pair.truth.timeline.length or 0)
            yield pair
        if not total:
            raise InputError(
                f"{self.truth.path} and {self.predictions.path}: both are empty, so there is nothing to score"
            )

    def protocol(self) -> dict[str, Any]:
        """How the files were read. Complete once the pairs have been."""
        options = vars(self.options) | {"masks": self.masks}
        return {"truth_format": self.truth.format, "prediction_format": self.predictions.format, "reading": options}

    def _names_to_score(self, truths: Groups, predictions: Groups) -> list[str]:
        truth_path, path, options = self.truth.path, self.predictions.path, self.options
        pairing = pair_by_name(truths, predictions)
        missing, extra = pairing.missing, list(pairing.extra)
        if extra and not pairing.found:
            raise InputError(
                f"{truth_path} and {path}: no names pair. The truth has {abridge(missing)}; "
                f"the predictions have {abridge(extra)}"
            )
        # One file for all videos has no way to list a video in which nothing was found.
        implied = self.predictions.sparse and (path.is_file() or self.predictions.format == "YOLO")
        if missing and not implied and options.missing == "error":
            raise InputError(
                f"{path}: has no predictions for {abridge(missing)}; see --missing empty and --missing skip"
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

    def _align(self, name: str, truth: Annotations | None, predicted: Annotations) -> Pair:
        options, notes = self.options, self.notes
        if name in options.lengths:
            options = replace(options, n_frames=options.lengths[name], lengths={})
        if truth is None:
            truth = no_objects(str(self.truth.path), predicted.timeline)
        if unread := abridge(list(dict.fromkeys(truth.unread + predicted.unread))):
            notes.add(f"read as one video, without the columns {unread}; if one names the video, call it video.", name)
        truth, predicted = align_frames(name, truth, predicted, self.predictions.sparse, options, notes)
        if not len(predicted):
            notes.add("there are no predictions.", name)
        if not len(truth):
            notes.add("the truth has no objects.", name)
        sides = [side for side in (truth, predicted) if len(side)]
        use_masks = options.masks
        if use_masks is None:
            use_masks = bool(sides) and all(side.masks is not None for side in sides)
            if not use_masks and any(side.masks is not None for side in sides):
                notes.add("only one side has masks, so their bounding boxes were scored.", name)
        for side in sides:
            if use_masks and side.masks is None:
                raise InputError(f"{side.source}: has boxes but no masks; leave out --masks")
        self.masks |= use_masks
        if not use_masks:
            truth, predicted = replace(truth, masks=None), replace(predicted, masks=None)
        truth, predicted = (_rename_classes(side, options.class_names) for side in (truth, predicted))
        pair = Pair(name, *common_scale(name, truth, predicted, options, notes))
        note_better_offset(pair, options.frame_offset, notes)
        return pair


def _rename_classes(side: Annotations, names: Mapping[str, str]) -> Annotations:
    return replace(side, labels=class_labels(side.labels, names)) if names and side.labels is not None else side


def _name_groups(truth: AnnotationFiles, predictions: AnnotationFiles) -> tuple[Groups, Groups]:
    """Give a name to a group that has none: that of the other side's only group, or else of its file or folder."""
    truths, predicted = without_video_suffixes(truth.groups), without_video_suffixes(predictions.groups)
    if len(truths) == len(predicted) == 1 and ("" in truths or "" in predicted):
        name = next(iter(truths)) or video_name(truth.path)
        return {name: truths.popitem()[1]}, {name: predicted.popitem()[1]}
    if list(predicted) == [""] and video_name(predictions.path) not in truths:
        flat = predicted[""]()
        if flat.timeline.names is not None or (predictions.sparse and not len(flat)):
            loaded = {name or video_name(truth.path): read() for name, read in truths.items()}
            return already_read(loaded), already_read(_split_by_name(flat, loaded))
    shared = video_name(truth.path) if "" in truths and "" in predicted else None
    for groups, files in ((truths, truth), (predicted, predictions)):
        if "" in groups:
            name = shared or video_name(files.path)
            if name in groups:
                raise InputError(f"{files.path}: holds frames both directly and in a folder of the same name")
            groups[name] = groups.pop("")
    return truths, predicted


def _split_by_name(flat: Annotations, truths: Mapping[str, Annotations]) -> dict[str, Annotations]:
    """Divide a flat set of predictions among the groups of the truth that hold their images."""
    owners: dict[str, list[str]] = {}
    for group, truth in truths.items():
        for name in truth.timeline.names or ():
            owners.setdefault(name, []).append(group)
    members: dict[str, list[int]] = {}
    for position, name in enumerate(flat.timeline.names or ()):
        groups = owners.get(name, ["images outside the truth"])
        if len(groups) > 1:
            raise InputError(f"{flat.source}: the image {name} could be in {abridge(groups)}; name its folder too")
        members.setdefault(groups[0], []).append(position)
    parts = {}
    for group, positions in members.items():
        timeline = flat.timeline.only(np.array(positions))
        assert timeline.numbers is not None
        parts[group] = replace(flat.take(np.isin(flat.frames, timeline.numbers)), timeline=timeline)
    return parts
