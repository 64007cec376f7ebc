"""Bring both sides to one coordinate system where their files state different frame sizes."""

from dataclasses import replace

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.options import ReadOptions

_ASPECT_TOLERANCE = 0.02


def with_image_sizes(truth: Annotations, predicted: Annotations, options: ReadOptions, notes: Notes) -> Annotations:
    """The truth with the sizes of the images beside it, for the frames in which either side has an object."""
    timeline = truth.timeline
    if timeline.measure is None or timeline.names is None or timeline.sizes is not None:
        return truth
    wanted = timeline.positions(np.union1d(truth.frames, predicted.frames))
    sizes = np.full((len(timeline.names), 2), np.nan)
    sizes[wanted] = np.array(timeline.measure([timeline.names[k] for k in wanted]), np.float64).reshape(-1, 2)
    if options.frame_size:
        other = np.isfinite(sizes).all(1) & (sizes != options.frame_size).any(1)
        notes.add("{n} images have another size than --frame-size, and their own was used.", count=int(other.sum()))
    return replace(truth, timeline=replace(timeline, sizes=sizes))


def paint_outlines(side: Annotations, truth: Annotations, predicted: Annotations, options: ReadOptions) -> Annotations:
    """One of the two sides, with its polygons in fractions of the frame made into masks."""
    if side.outlines is None or not len(side):
        return side
    sizes, masks = _required(side.frames, truth, predicted, options), []
    for row, (outline, (width, height)) in enumerate(zip(side.outlines, sizes, strict=True)):
        try:
            masks.append(rle.from_polygons([(outline * (width, height)).ravel().tolist()], int(height), int(width)))
        except ValueError as error:
            side.refuse(row, str(error))
    timeline = replace(side.timeline, relative=False)
    return replace(side, boxes=side.boxes * np.tile(sizes, 2), masks=rle.column(masks), timeline=timeline)


def common_scale(
    group: str, truth: Annotations, predicted: Annotations, options: ReadOptions, notes: Notes
) -> tuple[Annotations, Annotations]:
    """Both sides in the truth's pixels. They stay fractions of the frame only if both are, and no size is known."""
    if truth.timeline.relative:
        sizes = _first_known(truth.frames, truth, predicted, options)
        if np.isfinite(sizes).all() and (len(truth) or not predicted.timeline.relative):
            timeline = replace(truth.timeline, relative=False)
            truth = replace(truth, boxes=truth.boxes * np.tile(sizes, 2), timeline=timeline)
            notes.add("the truth's fractions of the frame were scaled to pixels.", group)
        elif len(predicted) and not predicted.timeline.relative:
            # Only frames with predictions need a size, and those may be the only ones that state it.
            sizes = _required(predicted.frames, truth, predicted, options)
            notes.add("the predictions were scaled to fractions of the frame, like the truth.", group)
            return truth, replace(predicted, boxes=predicted.boxes / np.tile(sizes, 2))
        else:
            return truth, predicted
    if not len(predicted) or predicted.timeline is truth.timeline:
        return truth, predicted
    if predicted.timeline.relative:
        sizes = _required(predicted.frames, truth, predicted, options)
        notes.add("the predictions' fractions of the frame were scaled to pixels.", group)
        return truth, replace(predicted, boxes=predicted.boxes * np.tile(sizes, 2))
    if predicted.masks is None and (
        predicted.timeline.sizes is None or predicted.timeline.sizes is truth.timeline.sizes
    ):
        return truth, predicted
    return truth, _rescale(group, truth, predicted, options, notes)


def _rescale(group: str, truth: Annotations, predicted: Annotations, options: ReadOptions, notes: Notes) -> Annotations:
    target = _first_known(predicted.frames, truth, predicted, options)
    stated = predicted.timeline.sizes_at(predicted.frames)
    if predicted.masks is not None:
        stated = np.array([mask["size"][::-1] for mask in predicted.masks], np.float64)
    factors = np.nan_to_num(target / stated, nan=1.0)
    rows = np.flatnonzero((factors != 1).any(1))
    if not len(rows):
        return predicted
    old, new = (f"{sizes[rows[0], 0]:g} x {sizes[rows[0], 1]:g}" for sizes in (stated, target))
    varied = "sizes such as " if np.ptp(factors[rows], axis=0).any() else ""
    notes.add(f"the predictions were rescaled from {varied}{old} to the truth's {new}.", group)
    if (np.abs(factors[:, 0] / factors[:, 1] - 1) > _ASPECT_TOLERANCE).any():
        notes.add(
            "the two sides differ in aspect ratio; the scores hold for a stretched frame, not a padded one.", group
        )
    masks = predicted.masks
    if masks is not None:
        masks = masks.copy()
        for row in rows:
            if not 1 <= target[row].min() <= target[row].prod() <= rle.MAX_PIXELS:
                raise InputError(f"{truth.source}: a frame is empty or over the limit of {rle.MAX_PIXELS:,} pixels")
            masks[row] = rle.resized(masks[row], int(target[row, 1]), int(target[row, 0]))
    return replace(predicted, boxes=predicted.boxes * np.tile(factors, 2), masks=masks, areas=None).checked()


def _first_known(frames: np.ndarray, truth: Annotations, predicted: Annotations, options: ReadOptions) -> np.ndarray:
    sizes = truth.timeline.sizes_at(frames)
    for fallback in (options.frame_size or np.nan, predicted.timeline.sizes_at(frames)):
        sizes = np.where(np.isnan(sizes), fallback, sizes)
    return sizes


def _required(frames: np.ndarray, truth: Annotations, predicted: Annotations, options: ReadOptions) -> np.ndarray:
    sizes = _first_known(frames, truth, predicted, options)
    if np.isnan(sizes).any():
        raise InputError(
            f"{truth.source} and {predicted.source}: fractions of the frame must be turned into pixels, "
            "but no file gives the frame's size; use --frame-size WIDTH HEIGHT"
        )
    return sizes
