"""Make the same edits with each editor that `bench_quality.py` compares. Run it again to continue.

    python tools/quality_edits.py DATA/polyps/test --work runs/quality --frames 200

`WORK/ours` is an ordinary benchmark folder. The other editors repeat its kept samples, with the same masks.
"""

import argparse
import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from polyp_jax import Editor, build
from polyp_jax.cli.bars import Bars
from polyp_jax.data.pixels import Image, resize
from polyp_jax.data.store import is_held_out
from polyp_jax.editing.baseline import baseline_fill, baseline_paste
from polyp_jax.editing.editor import Placement
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.datasets import Frame, find_frames, read_image_and_mask
from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.storage.manifest import Sample, hole_path, image_path, mask_path

ABLATIONS = {"no blend": ("boundary",), "no boundary": ("blend",)}  # the later stages that each keeps
EDITORS = ("ours", "whole frame", "baseline", *ABLATIONS)
ABLATED = ("control", "size-20", "position-20")
LARGEST_SCALE = 1.3


def distinct_frames(frames: list[Frame], count: int) -> list[Frame]:
    """Frames from each data set in turn, none with the picture of another. A hash of the id draws the lot, so a
    smaller choice is part of a larger one."""
    sets = {frame.dataset: [] for frame in frames}
    for frame in sorted(frames, key=lambda frame: hashlib.sha256(frame.id.encode()).digest()):
        sets[frame.dataset].append(frame)
    chosen = {}
    for frame in filter(None, (frame for turn in zip_longest(*sets.values()) for frame in turn)):
        chosen.setdefault(hashlib.sha256(read_frame(frame.image)).digest(), frame)
        if len(chosen) == count:
            break
    return list(chosen.values())


def copy_frames(frames: list[Frame], out: Path) -> None:
    for frame in frames:
        for kind, path in (("images", frame.image), ("masks", frame.mask)):
            (folder := out / frame.dataset / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)


def softened(scene: Scene) -> Image:
    """The polyp in its place and at its size, but as soft as the largest enlargement leaves it."""
    height, width = scene.mask.shape
    small = resize(scene.image, round(width / LARGEST_SCALE), round(height / LARGEST_SCALE))
    soft = cv2.resize(small, (width, height), interpolation=cv2.INTER_LANCZOS4)
    return np.where(scene.mask[..., None], soft, scene.image)


def repeat_edits(work: Path, samples: dict[str, Sample], editor: Editor) -> None:
    """One source's samples, by variant, with every other editor. `editor` decodes whole frames on delivery."""
    ours, name = work / "ours", samples["real"].id
    if (last := image_path(work / "blur", "real", name)).exists():
        return
    scene = Scene(*read_image_and_mask(image_path(ours, "real", name), mask_path(ours, "real", name)))
    plain = baseline_fill(scene, scene.hole)
    for variant, sample in samples.items():
        if variant == "real" or sample.verdict != "kept":
            continue
        images = {"whole frame": editor.deliver(read_frame(image_path(ours, variant, name))), "baseline": plain}
        if variant == "sham":
            images["baseline"] = baseline_fill(scene, read_mask(hole_path(ours, name)))
        elif sample.transform:
            images["baseline"] = baseline_paste(scene, sample.transform, plain)
        if variant in ABLATED:
            if sample.redraws or samples["healthy"].verdict != "kept":
                [background] = editor.backgrounds([scene], [(sample if sample.redraws else samples["healthy"]).seed])
            else:
                background = read_frame(image_path(ours, "healthy", name))
            placement = Placement(scene, background, sample.transform, sample.seed)
            images |= {label: editor.place([placement], stages)[0].image for label, stages in ABLATIONS.items()}
        for label, image in images.items():
            write_png(image_path(work / label, variant, name), image)
    write_png(last, softened(scene))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--held-out", action="store_true", help="only the training frames that training leaves out")
    options = parser.parse_args()
    frames = [frame for frame in find_frames(options.data) if is_held_out(frame) or not options.held_out]
    copy_frames(distinct_frames(frames, options.frames), options.work / "frames")
    with Bars() as bars, ThreadPoolExecutor(2) as pool:
        manifest = build(options.work / "frames", options.work / "ours", model=options.model, progress=bars)
        editor = Editor(options.model, whole_frame=True)
        sources = [{s.variant: s for s in manifest.samples if s.id == source.id} for source in manifest.sources]
        for done, _ in enumerate(pool.map(lambda samples: repeat_edits(options.work, samples, editor), sources)):
            bars("the other editors", done + 1, len(sources))


if __name__ == "__main__":
    main()
