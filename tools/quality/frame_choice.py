"""The frames on which a tool measures."""

import argparse
import hashlib
import shutil
from collections import Counter
from itertools import zip_longest
from pathlib import Path

from polyp_jax.data.store import is_held_out
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.datasets import Frame, find_frames
from polyp_metrics.formats.images import read_frame


def videos_of(frames: list[Frame], clusters: Path) -> dict[str, str]:
    return read_clusters(clusters, [frame.id for frame in frames], {frame.id: frame.dataset for frame in frames})


def distinct_frames(frames: list[Frame], count: int, clusters: Path | None = None) -> list[Frame]:
    """Frames from each data set in turn, none with the picture of another. A hash of the id draws the lot, so a
    smaller choice is part of a larger one. With `clusters`, each video of a set gives a frame before any gives two."""
    drawn = sorted(frames, key=lambda frame: hashlib.sha256(frame.id.encode()).digest())
    if clusters:
        videos, taken, turn_of = videos_of(frames, clusters), Counter[str](), {}
        for frame in drawn:
            taken[videos[frame.id]] += 1
            turn_of[frame.id] = taken[videos[frame.id]]
        drawn.sort(key=lambda frame: turn_of[frame.id])
    sets: dict[str, list[Frame]] = {frame.dataset: [] for frame in frames}
    for frame in drawn:
        sets[frame.dataset].append(frame)
    chosen: dict[bytes, Frame] = {}
    for frame in filter(None, (frame for turn in zip_longest(*sets.values()) for frame in turn)):
        chosen.setdefault(hashlib.sha256(read_frame(frame.image)).digest(), frame)
        if len(chosen) == count:
            break
    return list(chosen.values())


def copy_frames(frames: list[Frame], out: Path) -> None:
    """Make a folder of data sets that holds these frames alone."""
    for frame in frames:
        for kind, path in (("images", frame.image), ("masks", frame.mask)):
            (folder := out / frame.dataset / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)


def parser_with_frames(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=100, help="from each DATA")
    parser.add_argument("--held-out", action="store_true", help="only the training frames that training leaves out")
    parser.add_argument("--model", type=Path, help="a model folder, in place of the bundled one")
    return parser


def chosen_frames(options: argparse.Namespace) -> list[Frame]:
    found = ([f for f in find_frames(data) if is_held_out(f) or not options.held_out] for data in options.data)
    return [frame for frames in found for frame in distinct_frames(frames, options.frames)]
