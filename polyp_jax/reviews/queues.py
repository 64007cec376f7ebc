"""Which samples a rater is shown, and in what order.

Each queue also holds the samples that the rater has `judged` before, so that every vote can be seen and changed.
"""

import hashlib
from collections.abc import Collection, Sequence

from polyp_jax.editing.pictures import PICTURE_EDITS
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import Manifest, Sample
from polyp_metrics.storage.votes import Mode, rater_key

Judged = Collection[tuple[str, str]]  # ids and variants


def shown_variants(manifest: Manifest, mode: Mode, asked: str | Sequence[str] | None = None) -> set[str]:
    """The edits to review: those `asked` for by name or by ladder, or else all that suit the mode."""
    edits = {name: variant for name, variant in manifest.definitions.items() if name != "real"}
    shown = set(edits) if asked is None else _named(manifest, asked) - {"real"}
    if mode == "curate":
        return shown
    # Unless some real frames have no polyp either, a missing polyp would say "edited". The sham shows a fill instead.
    if all(source.polyps for source in manifest.sources):
        shown = {name for name in shown if not edits[name].removes_polyp}
    # Blur or noise paints no tissue, and a full suite has so many such levels that they would crowd out what does.
    painted = {name for name in shown if edits[name].kind not in PICTURE_EDITS}
    return painted if painted and asked is None else shown


def curation_queue(manifest: Manifest, variants: set[str], frames: int | None, judged: Judged = ()) -> list[Sample]:
    """Every kept edit, frame by frame."""
    wanted = {source.id for source in manifest.sources[:frames]}
    return [s for s in manifest.kept if (s.id in wanted and s.variant in variants) or (s.id, s.variant) in judged]


def blind_queue(
    manifest: Manifest, rater: str, variants: set[str], frames: int | None = None, judged: Judged = ()
) -> list[Sample]:
    """Each frame once, as it is or as one of its edits, at even odds; seeing both would give the answer away.

    All raters get the same samples, so that their agreement can be measured, each in an order of their own.
    """

    def sort_key(*words: str) -> int:
        return int.from_bytes(hashlib.sha256(repr((manifest.settings.seed, *words)).encode()).digest(), "big")

    kept = {(sample.id, sample.variant): sample for sample in manifest.kept}
    edits = {source.id: [name for name in variants if (source.id, name) in kept] for source in manifest.sources}
    # A frame that could only ever be real is left out, since a rater would learn what such frames look like.
    removals = any(manifest.definitions[name].removes_polyp for names in edits.values() for name in names)
    fair = [source for source in manifest.sources if edits[source.id] or (removals and not source.polyps)]
    distinct = {source.sha256: source.id for source in reversed(fair)}.values()
    queue, seen = [kept[key] for key in judged if key in kept], {name for name, _ in judged}
    for name in set(sorted(distinct, key=lambda name: sort_key("chosen", name))[:frames]) - seen:
        edit = min(edits[name], key=lambda variant: sort_key(name, variant), default="real")
        queue.append(kept[name, edit if sort_key("edited", name) % 2 else "real"])
    who = rater_key(rater)
    return sorted(queue, key=lambda sample: (sort_key("order", who, sample.id), sort_key(sample.id, sample.variant)))


def _named(manifest: Manifest, asked: str | Sequence[str]) -> set[str]:
    named, known = set(), manifest.definitions
    for word in (asked if isinstance(asked, str) else ",".join(asked)).replace(",", " ").casefold().split():
        exact = {name for name in known if name.casefold() == word}
        if not (found := exact or {name for name in known if known[name].kind.casefold() == word}):
            kinds = ", ".join(dict.fromkeys(variant.kind for variant in known.values()))
            raise InputError(f"the benchmark has no variant or ladder {word!r}; its kinds are {kinds}")
        named |= found
    return named
