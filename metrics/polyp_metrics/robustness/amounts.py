"""How many samples a benchmark kept, and how large their edits really were."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyp_metrics.robustness.clusters import Key
from polyp_metrics.storage.manifest import Manifest, PolypMove, Sample


def scale_changes(manifest: Manifest) -> dict[Key, float]:
    """For each edit that resized its polyp, the change in width and height: -0.2 is 20% smaller."""
    return {key: move.scale - 1 for key, move in _edit_moves(manifest).items() if move.scale != 1}


def kept_counts(manifest: Manifest) -> list[dict[str, Any]]:
    """One entry for each edited variant and kind of polyp. The amounts are means over the kept samples."""
    cut = {source.id: source.cut for source in manifest.sources}
    groups = {
        (variant, polyps): [s for s in manifest.samples if s.variant == variant and cut.get(s.id) == (polyps == "cut")]
        for variant in manifest.definitions
        if variant != "real"
        for polyps in ("whole", "cut")
    }
    return [
        {"variant": variant, "polyps": polyps, "n": len(samples), **_realised(samples)}
        for (variant, polyps), samples in groups.items()
        if samples
    ]


def rejections(manifest: Manifest) -> list[dict[str, Any]]:
    counts = Counter((sample.variant, sample.reason) for sample in manifest.samples if sample.verdict != "kept")
    return [{"variant": variant, "reason": reason, "n": n} for (variant, reason), n in counts.items()]


def empty_variants(manifest: Manifest) -> dict[str, list[str]]:
    """Each variant whose samples were all rejected, with the reasons, the most common first."""
    kept = {sample.variant for sample in manifest.kept}
    reasons: dict[str, Counter[str]] = {}
    for sample in manifest.samples:
        if sample.variant not in kept:
            reasons.setdefault(sample.variant, Counter())[sample.reason or "no reason recorded"] += 1
    return {variant: [reason for reason, _ in counts.most_common()] for variant, counts in reasons.items()}


def _main_move(sample: Sample) -> PolypMove:
    """A frame with several polyps is described by the one with the largest box."""
    return max(sample.transform, key=lambda move: move.box[2] * move.box[3])


def _edit_moves(manifest: Manifest) -> dict[Key, PolypMove]:
    edits = manifest.with_role("edit")
    return {(s.variant, s.id): _main_move(s) for s in manifest.kept if s.variant in edits and s.transform}


def _realised(samples: Sequence[Sample]) -> dict[str, Any]:
    kept = [sample for sample in samples if sample.verdict == "kept"]
    moves = [_main_move(sample) for sample in kept if sample.transform]
    return {
        "kept": len(kept),
        "redrawn": sum(bool(sample.redraws) for sample in kept),
        "scale_change": _mean([abs(move.scale - 1) for move in moves]),
        "enlarged": _mean([move.scale > 1 for move in moves if move.scale != 1]),
        "shift": _mean([np.hypot(*move.shift) for move in moves]),
        "area_ratio": _mean([sample.area_ratio for sample in kept if sample.area_ratio is not None]),
    }


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
