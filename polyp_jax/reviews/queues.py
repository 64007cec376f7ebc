"""Which samples a rater is shown, and in what order."""

import hashlib
from collections.abc import Collection

from polyp_metrics.storage.manifest import Manifest, Sample


def curation_queue(manifest: Manifest) -> list[Sample]:
    """Every kept edit, frame by frame."""
    return [sample for sample in manifest.kept if sample.variant != "real"]


def blind_queue(manifest: Manifest, rater: str, frames: int | None = None, seen: Collection[str] = ()) -> list[Sample]:
    """Each frame once, as it is or as one of its edits, at even odds; seeing both would give the answer away.

    All raters get the same samples, so that their agreement can be measured, each in an order of their own.
    Frames whose ids are in `seen` are left out.
    """

    def sort_key(*words: str) -> int:
        return int.from_bytes(hashlib.sha256(repr((manifest.settings.seed, *words)).encode()).digest(), "big")

    # Unless some real frames have no polyp either, a missing polyp would say "edited". The sham shows a fill instead.
    hide_removals = all(source.polyps for source in manifest.sources)
    kept: dict[str, dict[str, Sample]] = {}
    for sample in manifest.kept:
        if not (hide_removals and manifest.definitions[sample.variant].removes_polyp):
            kept.setdefault(sample.id, {})[sample.variant] = sample
    distinct = {source.sha256: source.id for source in reversed(manifest.sources)}.values()
    queue = []
    for name in sorted(distinct, key=lambda name: sort_key("chosen", name))[:frames]:
        edits = sorted(set(kept[name]) - {"real"}, key=lambda variant: sort_key(name, variant))
        queue.append(kept[name][edits[0] if edits and sort_key("edited", name) % 2 else "real"])
    unseen = [sample for sample in queue if sample.id not in seen]
    return sorted(unseen, key=lambda sample: sort_key("order", rater.casefold(), sample.id))
