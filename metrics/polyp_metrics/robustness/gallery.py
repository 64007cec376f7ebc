"""Pictures for the report: one frame in every variant, and each segmenter's worst failures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

import cv2
import numpy as np

from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.formats.predictions import read_prediction
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.robustness.clusters import Key
from polyp_metrics.robustness.counts import sample_scores, values_of
from polyp_metrics.robustness.pictures import Failure, Picture, picture_of, shrink, trace, worst_losses
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.segmentation.overlap import binarise
from polyp_metrics.segmentation.scores import DICE, FPR
from polyp_metrics.storage.manifest import image_path, mask_path

TRUTH_COLOUR = (0, 255, 80)
PREDICTION_COLOUR = (0, 110, 255)
_THUMBNAIL = 320
_EXAMPLE = 480


def example_edits(result: RobustnessResult) -> tuple[str, list[Picture]]:
    """The frame of median polyp size among those with the most variants, so that it is not picked for its looks."""
    kept = result.manifest.kept
    counts = Counter(sample.id for sample in kept)
    most = max(counts.values())
    fullest = sorted((s.polyp_share, s.id) for s in result.manifest.sources if counts[s.id] == most)
    frame = fullest[len(fullest) // 2][1]
    present = {sample.variant for sample in kept if sample.id == frame}

    def example(variant: str) -> Picture:
        return picture_of(read_frame(image_path(result.bench, variant, frame)), variant, _EXAMPLE)

    return frame, map_in_threads(example, [variant for variant in result.manifest.definitions if variant in present])


def worst_failures(result: RobustnessResult) -> dict[str, list[Failure]]:
    """Each segmenter's worst samples, beside their source and their control."""

    @cache  # Segmenters often fail on the same frames.
    def plain(variant: str, frame: str) -> Picture:
        return picture_of(read_frame(image_path(result.bench, variant, frame)), variant)

    def failures(name: str) -> list[Failure]:
        scored = partial(_scored, result, name)
        return [
            Failure(
                frame, variant, [scored(plain(each, frame), frame) for each in _beside(result, name, variant, frame)]
            )
            for variant, frame in _worst_samples(result, name)
        ]

    return dict(zip(result.pixels, map_in_threads(failures, list(result.pixels)), strict=True))


def outlined(image: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A thumbnail with both outlines."""
    picture = shrink(image, _THUMBNAIL)
    for mask, colour, width in ((truth, TRUTH_COLOUR, 3), (predicted, PREDICTION_COLOUR, 2)):
        # Traced at full size, so that a speck too small for the thumbnail is still drawn.
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        scaled = [((contour + 0.5) * picture.shape[1] / image.shape[1]).astype(np.int32) for contour in contours]
        cv2.drawContours(picture, scaled, -1, colour, width, cv2.LINE_AA)
    return picture


def _worst_samples(result: RobustnessResult, name: str) -> Iterator[Key]:
    """The worst losses, and an alarm."""
    pixels, variants = result.pixels[name], result.manifest.definitions
    yield from worst_losses(sample_scores(DICE, pixels, variants), result.diagnoses[name])
    removals = [variant.name for variant in variants.values() if variant.removes_polyp]
    if alarms := [(fpr, v, frame) for v in removals for frame, fpr in values_of(FPR, pixels, v).items() if fpr]:
        yield max(alarms)[1:]


def _beside(result: RobustnessResult, name: str, variant: str, frame: str) -> Sequence[str]:
    """The source, the control if there is one, and the variant."""
    names = dict.fromkeys(("real", result.manifest.definitions[variant].compared_with, variant))
    return [each for each in names if frame in result.pixels[name].get(each, {})]


def _scored(result: RobustnessResult, name: str, picture: Picture, frame: str) -> Picture:
    variant = picture.caption
    truth = read_mask(mask_path(result.bench, variant, frame))
    folder, counts = result.folders[name], result.pixels[name][variant][frame]
    levels, _ = read_prediction(folder.files[variant, frame], truth, folder.scale)
    outlines = {"truth": trace(truth), "prediction": trace(binarise(levels, result.scores.protocol["threshold"]))}
    score = f"Dice {counts.value(DICE):.3f}" if counts.has_polyp else f"FPR {counts.value(FPR):.4f}"
    return Picture(picture.jpeg, picture.width, picture.height, f"{variant}: {score}", outlines)
