"""What `bench_quality.py` measures of one editor on one frame."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from instruments import disc_on_fold, fill_and_tissue, known_truth, ring_correlation, there_and_back

from polyp_jax import Edit, Editor
from polyp_jax.adapters.segmenters import ModelUnderTest
from polyp_jax.data.pixels import Image, Mask
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_metrics.formats.images import read_frame, read_mask
from polyp_metrics.quality import crop_around
from polyp_metrics.segmentation.overlap import confusion
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import Source, image_path, mask_path

MOVED = ("size-30", "position-20")
VARIANTS = ("real", "healthy", "sham", "control", *MOVED)
FOUND = 0.5  # the Dice from which a polyp counts as found

Edits = dict[str, Edit]  # by variant; a rejected one is missing
Values = Iterator[tuple[str, float]]  # each with the name of its row in the table


@dataclass(frozen=True)
class Scores:
    dataset: str
    polyp_share: float
    values: dict[str, list[float]]
    features: dict[str, list[list[float]]]  # of a real crop and an edited one, by variant


def frame_scores(
    editor: Editor,
    bench: Path,
    source: Source,
    segmenters: Sequence[ModelUnderTest],
    extract: Callable[[list[Image]], np.ndarray],
) -> Scores:
    """The scores are saved beside the benchmark folder, so that a run continues where it stopped."""
    if not (path := bench.with_name("scores") / f"{source.id}.json").exists():
        edits, values = _read_edits(bench, source.id), defaultdict(list)
        scene = Scene(edits["real"].image, edits["real"].mask)
        for name, value in _values(editor, scene, edits, segmenters):
            values[name].append(float(value))
        features = {variant: extract(list(pair)).tolist() for variant, pair in _crops(scene, edits)}
        write_atomic(path, msgspec.json.encode(Scores(source.dataset, source.polyp_share, values, features)))
    return msgspec.json.decode(path.read_bytes(), type=Scores)


def _read_edits(bench: Path, frame: str) -> Edits:
    return {
        variant: Edit(
            read_frame(image_path(bench, variant, frame)),
            read_mask(mask_path(bench, variant, frame)),
            hole=read_mask(bench / "sham" / "holes" / f"{frame}.png") if variant == "sham" else None,
        )
        for variant in VARIANTS
        if image_path(bench, variant, frame).exists()
    }


def _values(editor: Editor, scene: Scene, edits: Edits, segmenters: Sequence[ModelUnderTest]) -> Values:
    trips = list(there_and_back(editor, scene))
    returned = [back.image for _, back in trips]
    for edit in chain(*trips):
        yield "There and back: edits with a fill, %", 100 * (edit.hole is not None)
    for model in segmenters:
        yield from _costs(model, scene, edits, returned)
    for image in returned:
        yield "There and back: ring correlation", ring_correlation(scene, image)
    if (disc := disc_on_fold(scene)) is not None:
        with suppress(CannotEdit):
            edges, error = known_truth(scene.image, editor.edit(scene.image, disc, remove=True).image, disc)
            yield from (("Known truth: edge strength kept", edges), ("Known truth: error over Telea's", error))
    for variant in VARIANTS[1:]:
        yield f"Kept, %: {'size and position' if variant in MOVED else variant}", 100 * (variant in edits)


def _costs(model: ModelUnderTest, scene: Scene, edits: Edits, returned: list[Image]) -> Values:
    def marked(image: Image, mask: Mask) -> Mask:
        return model.segment(image, mask) > 127

    def lost(image: Image, mask: Mask) -> float:
        return 100 * (dice - DICE.value(confusion(mask, marked(image, mask))))

    before = marked(scene.image, scene.mask)
    dice = DICE.value(confusion(scene.mask, before))
    if control := edits.get("control"):
        yield f"Control: points lost, {model.name}", lost(control.image, control.mask)
    if model.prompted:
        return
    for image in returned:
        yield f"There and back: points lost, {model.name}", lost(image, scene.mask)
    if healthy := edits.get("healthy"):
        after = marked(healthy.image, healthy.mask)
        yield f"Healthy frames with any mark, %, {model.name}", 100 * after.any()
        if dice >= FOUND:
            yield f"Removed polyp still marked, %, {model.name}", 100 * after[scene.mask].mean()
    if sham := edits.get("sham"):
        alarms = [int(each[sham.hole].any()) for each in (marked(sham.image, sham.mask), before)]
        yield f"Sham: more alarms than untouched, points, {model.name}", 100 * (alarms[0] - alarms[1])


def _crops(scene: Scene, edits: Edits) -> Iterator[tuple[str, Sequence[Image]]]:
    for variant, edit in edits.items():
        if variant == "healthy":
            yield variant, fill_and_tissue(scene, edit.image)[::-1]
        elif variant in MOVED or variant == "sham":
            around = edit.hole if variant == "sham" else scene.mask | edit.mask
            yield variant, [crop_around(image, around) for image in (scene.image, edit.image)]
