"""Notice test frames that a segmenter of ours was trained on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polyp_jax.adapters.segmenters import ModelUnderTest
from polyp_jax.data.fingerprints import find_copies, fingerprint_files
from polyp_jax.weights.folder import BUNDLED
from polyp_jax.weights.seen import read_seen
from polyp_metrics.errors import abridge
from polyp_metrics.robustness import RobustnessResult
from polyp_metrics.storage.manifest import image_path, read_manifest


def leak_notes(bench: Path, models: Sequence[ModelUnderTest]) -> list[str]:
    """Only a model folder records its training frames."""
    folders = {
        m.name: BUNDLED if m.source == "unet" else os.path.expanduser(m.source) for m in models if m.kind == "flax"
    }
    seen = {name: known for name, folder in folders.items() if (known := read_seen(folder))}
    if not seen:
        return []
    ids = [sample.id for sample in read_manifest(bench).kept if sample.variant == "real"]
    frames, notes = fingerprint_files([image_path(bench, "real", name) for name in ids]), []
    for model, known in seen.items():
        if copies := [name for name, copied in zip(ids, find_copies(frames, known), strict=True) if copied]:
            notes.append(
                f"{model} was trained on {len(copies)} of the {len(ids)} test frames, or on near duplicates of them, "
                f"so its scores there are too high: {abridge(copies, 5)}."
            )
    return notes


def with_leaks(result: RobustnessResult, models: Sequence[ModelUnderTest]) -> RobustnessResult:
    """A leak is among the cautions that a report shows first."""
    notes, scores = leak_notes(result.bench, models), result.scores
    details = {**scores.details, "cautions": [*notes, *scores.details["cautions"]]}
    return replace(result, scores=replace(scores, notes=(*notes, *scores.notes), details=details))
