"""Pictures for the report: one frame in every variant, and each segmenter's worst failures."""

import io
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from polyp_metrics.formats.datasets import read_image_and_mask
from polyp_metrics.formats.predictions import read_prediction
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.robustness.drops import SampleScores, values_of
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.segmentation.overlap import binarise
from polyp_metrics.segmentation.scores import DICE, FPR
from polyp_metrics.storage.manifest import image_path, mask_path

TRUTH_COLOUR = (0, 255, 80)
PREDICTION_COLOUR = (0, 110, 255)
_LONG_SIDE = 320
_WORST_DROPS = 6
_WORST_ALARMS = 3


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    caption: str


@dataclass(frozen=True)
class Failure:
    """A source frame beside the edit of it that a segmenter got wrong."""

    id: str
    source: Picture
    edit: Picture


def example_edits(result: RobustnessResult) -> tuple[str, list[Picture]]:
    """The frame of median polyp size among those with the most variants, so that it is not picked for its looks."""
    kept = result.manifest.kept
    counts = Counter(sample.id for sample in kept)
    most = max(counts.values())
    fullest = sorted((s.polyp_share, s.id) for s in result.manifest.sources if counts[s.id] == most)
    frame = fullest[len(fullest) // 2][1]
    present = {sample.variant for sample in kept if sample.id == frame}
    variants = [variant for variant in result.manifest.definitions if variant in present]
    return frame, [Picture(_jpeg(_shrink(_read(result, variant, frame)[0])), variant) for variant in variants]


def worst_failures(result: RobustnessResult, name: str) -> list[Failure]:
    """The largest drops, one for each frame, and then the largest false alarms where the polyp was removed."""
    pixels, variants = result.pixels[name], result.manifest.definitions
    dice = SampleScores.of(DICE, pixels, variants)
    drops = [(drop, frame, v) for v in dice.with_role("edit") for frame, drop in dice.drops(v).items() if drop > 0]
    worst_of_frame = {frame: (drop, frame, variant) for drop, frame, variant in sorted(drops)}
    removals = [variant.name for variant in variants.values() if variant.removes_polyp]
    alarms = [(fpr, frame, v) for v in removals for frame, fpr in values_of(FPR, pixels, v).items() if fpr]
    chosen = sorted(worst_of_frame.values(), reverse=True)[:_WORST_DROPS] + sorted(alarms, reverse=True)[:_WORST_ALARMS]

    def failure(worst: tuple[float, str, str]) -> Failure:
        _, frame, variant = worst
        return Failure(frame, _scored(result, name, "real", frame), _scored(result, name, variant, frame))

    return map_in_threads(failure, chosen)


def outlined(image: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A thumbnail with both outlines."""
    picture = _shrink(image)
    for mask, colour, width in ((truth, TRUTH_COLOUR, 3), (predicted, PREDICTION_COLOUR, 2)):
        # Traced at full size, so that a speck too small for the thumbnail is still drawn.
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        scaled = [((contour + 0.5) * picture.shape[1] / image.shape[1]).astype(np.int32) for contour in contours]
        cv2.drawContours(picture, scaled, -1, colour, width, cv2.LINE_AA)
    return picture


def _scored(result: RobustnessResult, name: str, variant: str, frame: str) -> Picture:
    image, truth = _read(result, variant, frame)
    folder, counts = result.folders[name], result.pixels[name][variant][frame]
    levels, _ = read_prediction(folder.files[variant, frame], truth, folder.scale)
    picture = outlined(image, truth, binarise(levels, result.scores.protocol["threshold"]))
    score = f"Dice {counts.value(DICE):.3f}" if counts.has_polyp else f"FPR {counts.value(FPR):.4f}"
    return Picture(_jpeg(picture), f"{variant}: {score}")


def _read(result: RobustnessResult, variant: str, frame: str) -> tuple[np.ndarray, np.ndarray]:
    return read_image_and_mask(image_path(result.bench, variant, frame), mask_path(result.bench, variant, frame))


def _shrink(image: np.ndarray) -> np.ndarray:
    factor = _LONG_SIDE / max(image.shape[:2])
    size = max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)


def _jpeg(picture: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=85, subsampling=0)  # Subsampling would smear the outlines.
    return buffer.getvalue()
