"""What a frame's name says beyond itself: its number, its video, and which other names mean the same frame."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.names import IMAGE_SUFFIXES
from polyp_metrics.formats.timeline import MAX_FRAME

_VIDEO_TYPES = "avi|mkv|mov|mp4|mpe?g|webm|wmv"
_VIDEO_SUFFIX = re.compile(rf"(?<=.)\.({_VIDEO_TYPES})$", re.IGNORECASE)
_AFTER_VIDEO = re.compile(rf"([-_.]({_VIDEO_TYPES}))?([-_. ](frame|image|img))?[-_. ]*$", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<![0-9])([0-9]+)[^0-9]*$")
_TAG = r"(?:mask|gt|label|seg|segmentation|bbox|pred|prediction|predicted|prob|output|out|image|img|leftImg8bit)"
_IMAGE_TYPE = r"(?:jpe?g|png|tiff?|bmp)"

TAGS = re.compile(rf"^{_TAG}[-_. ]|(?:[-_. ]{_TAG}){{1,2}}$", re.IGNORECASE)
"""What data sets and scripts add to a frame's name for its mask, its boxes or its prediction."""
ROBOFLOW = re.compile(rf"(?:_{_IMAGE_TYPE})*\.rf\.[0-9a-z]+$", re.IGNORECASE)
LEFTOVER = re.compile(rf"(?:_|\.{_IMAGE_TYPE})$", re.IGNORECASE)
"""A stray `_` in PolypGen, or the frame's own suffix, as in `12.jpg.json`."""


def is_image_file(name: str) -> bool:
    return "." + name.rpartition(".")[2].lower() in IMAGE_SUFFIXES and "." in name


def is_video_file(name: str) -> bool:
    return bool(_VIDEO_SUFFIX.search(name))


def without_video_suffix(name: str) -> str:
    return _VIDEO_SUFFIX.sub("", name)


def frame_numbers(names: Sequence[str], source: str) -> np.ndarray:
    """The last number in each name, which gives the frames of a video their order."""
    seen: dict[int, str] = {}
    for name in names:
        match = _LAST_NUMBER.search(_original(name)[-40:])
        if match is None or int(match[1]) > MAX_FRAME:
            raise InputError(f"{source}: the name {name!r} does not end in a frame number from 0 to {MAX_FRAME:,}")
        if (number := int(match[1])) in seen:
            raise InputError(f"{source}: {seen[number]!r} and {name!r} are both frame {number} of one video")
        seen[number] = name
    return np.fromiter(seen, np.int64, len(seen))


def clip_numbers(names: Sequence[str]) -> np.ndarray:
    """`frame_numbers`, or the positions from 1 where they start again, as they do in each part of a case of SUN."""
    try:
        return frame_numbers(names, "")
    except InputError:
        return np.arange(1, len(names) + 1)


def video_of(name: str) -> str:
    """What comes before the frame's number: `clip` for `clip_12`, as Ultralytics names the frames of `clip.mp4`."""
    name = _original(name)
    match = _LAST_NUMBER.search(name)
    return name[: match.start()].rstrip("-_. ") if match else name


def bare_video(video: str) -> str:
    """`clip` for `clip_frame` and for Roboflow's `clip_mp4`."""
    return _AFTER_VIDEO.sub("", video, count=1)


def same_frames(known: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """For the `names` that are not `known`, the one known name that is the same but for zeros, a tag or a hash.

    Ultralytics writes the stem 0012 as 12, PolypGen adds `_mask`, and Roboflow adds `_jpg.rf.<hash>`.
    """
    ours, theirs = set(known), set(names)
    if theirs <= ours:
        return {}
    plain = {name: _plain(name) for name in ours | theirs}
    counts = Counter(plain[name] for name in ours), Counter(plain[name] for name in theirs)
    free = {plain[name]: name for name in ours - theirs if counts[0][plain[name]] == counts[1][plain[name]] == 1}
    return {name: free[plain[name]] for name in names if name not in ours and plain[name] in free}


def _original(name: str) -> str:
    return ROBOFLOW.sub("", name) if ".rf." in name else name


def _plain(name: str) -> str:
    name = _original(LEFTOVER.sub("", TAGS.sub("", _original(LEFTOVER.sub("", name)))))
    name = name.replace(".", "-").replace(" ", "-")  # Roboflow writes both as dashes.
    return name.lstrip("0") if name.isdigit() else name
