"""Images that reach an accumulator twice, as when a sampler pads the workers' shares to one length."""

import zlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from polyp_metrics.segmentation.truth import Truth


@dataclass(frozen=True)
class Identity:
    """A name alone does not tell an image, since callers may number each batch afresh, or name the patient."""

    place: tuple[str, str]
    name: str
    truth: int
    """A checksum of the true mask."""
    overlap: Hashable
    """The pixel counts of an image with a polyp, and otherwise None."""


def checksum(truth: Truth) -> int:
    """The area and every fourth row tell masks apart, at a quarter of the cost."""
    return zlib.crc32(np.packbits(truth.mask[::4]).data, truth.area)


def repeated(known: Sequence[Identity], added: Sequence[Identity]) -> list[bool]:
    """Whether each of `added` is among `known`. Its prediction may differ a little, as it does from batch to batch."""
    ours, theirs = (Counter((each.place, each.name) for each in side) for side in (known, added))
    truths = {(each.place, each.name): each.truth for each in known}
    keys = ((each.place, each.name) for each in added)
    return [
        bool(each.name) and ours[key] == theirs[key] == 1 and truths[key] == each.truth
        for each, key in zip(added, keys, strict=True)
    ]


def repeat_notes(kept: Sequence[Identity], dropped: int, merged: bool) -> list[str]:
    notes = [f"{dropped} images were in more than one merged accumulator, and were counted once."] * bool(dropped)
    alike = Counter(each for each in kept if each.overlap and (each.name or merged))
    if count := alike.total() - len(alike):
        notes.append(
            f"{count} images have the same mask and counts as an earlier one, and were counted again. If they are "
            "padding, mark them with `valid`, or give each image a name before you merge."
        )
    return notes
