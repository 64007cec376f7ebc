"""How much of a drop is the editor's own: the quality table and an edit sheet, after `quality_edits.py`.

    python tools/bench_quality.py runs/quality

It needs the extras `quality` and `sam`, and downloads DINOv2-small and SAM. It writes `sheet-random.png` and
`sheet-worst.png` in that folder. docs/edit-quality.md says how each row is measured.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from edit_sheet import cell
from quality_edits import ABLATED, ABLATIONS, EDITORS, distinct_frames

from polyp_jax.benchmark.segmenters import load_segmenter
from polyp_jax.data.pixels import Image, Mask, bounding_box
from polyp_jax.data.sheets import sheet
from polyp_jax.editing.checks import Inspection
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.formats.images import read_frame, read_mask, write_png
from polyp_metrics.quality import crop_around, kid, load_extractor, ms_ssim
from polyp_metrics.quality.crops import CROP_SIDE, to_square
from polyp_metrics.segmentation.overlap import confusion
from polyp_metrics.stats.resampling import Estimate, bootstrap_mean
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.manifest import hole_path, image_path, mask_path, read_manifest

MOVED = ("size-10", "size-20", "size-30", "position-10", "position-20")
FOUND = 0.5  # the Dice from which a polyp counts as found


class Edits:
    """The work folder, and each measure of one editor in it."""

    def __init__(self, work: Path, model: Path | None, sam_frames: int) -> None:
        self.work, self.ours, self.manifest = work, work / "ours", read_manifest(work / "ours")
        self.segmenters = {"unet": load_segmenter(model or "unet")} | (
            {"sam": load_segmenter("sam")} if sam_frames else {}
        )
        self.for_sam = {frame.id for frame in distinct_frames(find_frames(work / "frames"), max(sam_frames, 1))}
        self.features = load_extractor("dinov2")
        self.scene = cache(lambda name: Scene(self.image("ours", "real", name), self.mask("real", name)))
        self.real_features = cache(self._real_features)

    def kept(self, variant: str) -> list[str]:
        return [each.id for each in self.manifest.samples if each.variant == variant and each.verdict == "kept"]

    def image(self, editor: str, variant: str, name: str) -> Image:
        return read_frame(image_path(self.work / editor, variant, name))

    def mask(self, variant: str, name: str) -> Mask:
        return read_mask(mask_path(self.ours, variant, name))

    def marked(self, editor: str, variant: str, name: str, segmenter: str = "unet") -> Mask:
        """Saved under the segmenter's digest, because SAM takes seconds a frame."""
        model = self.segmenters[segmenter]
        path = self.work / editor / variant / model.digest[:12] / f"{name}.png"
        if not path.exists():
            write_png(path, model.segment(self.image(editor, variant, name), self.mask(variant, name)) > 127)
        return read_mask(path)

    def dice(self, editor: str, variant: str, name: str, segmenter: str = "unet") -> float:
        return confusion(self.mask(variant, name), self.marked(editor, variant, name, segmenter)).dice

    def points_lost(self, editor: str, variant: str, segmenter: str = "unet") -> Estimate:
        names = [name for name in self.kept(variant) if segmenter == "unet" or name in self.for_sam]
        pairs = [(self.dice("ours", "real", n, segmenter), self.dice(editor, variant, n, segmenter)) for n in names]
        return bootstrap_mean([100 * (before - after) for before, after in pairs])

    def view_of(self, image: Image, variant: str, name: str, crop: bool) -> Image:
        return crop_around(image, self.scene(name).mask | self.mask(variant, name)) if crop else image

    def similarity(self, editor: str, variants: tuple[str, ...], crop: bool) -> Estimate:
        samples = [(variant, name) for variant in variants for name in self.kept(variant)]
        scores = [
            ms_ssim(*(self.view_of(each, v, n, crop) for each in (self.scene(n).image, self.image(editor, v, n))))
            for v, n in samples
        ]
        return bootstrap_mean(scores, clusters=[name for _, name in samples])

    def edit_kid(self, editor: str, variant: str, crop: bool) -> Estimate:
        views = [self.view_of(self.image(editor, variant, name), variant, name, crop) for name in self.kept(variant)]
        return kid(self.real_features(variant, crop), self.features(views), paired=True)

    def fill_kid(self, editor: str) -> Estimate:
        fills = [square(self.image(editor, "healthy", n), *squares(self.scene(n))[0]) for n in self.kept("healthy")]
        return kid(self.real_features("healthy", True), self.features(fills), paired=True)

    def _real_features(self, variant: str, crop: bool) -> np.ndarray:
        scenes = {name: self.scene(name) for name in self.kept(variant)}
        if variant == "healthy":
            return self.features([square(scene.image, *squares(scene)[1]) for scene in scenes.values()])
        return self.features([self.view_of(scene.image, variant, name, crop) for name, scene in scenes.items()])

    def sham_alarms(self, editor: str) -> Estimate:
        holes = {name: read_mask(hole_path(self.ours, name)) for name in self.kept("sham")}
        pairs = [
            [self.marked(*at, n)[hole].any() for at in ((editor, "sham"), ("ours", "real"))]
            for n, hole in holes.items()
        ]
        return bootstrap_mean([100 * (int(filled) - int(untouched)) for filled, untouched in pairs])

    def still_marked(self, editor: str) -> dict[str, float]:
        found = [name for name in self.kept("healthy") if self.dice("ours", "real", name) >= FOUND]
        return {name: 100 * self.marked(editor, "healthy", name)[self.scene(name).mask].mean() for name in found}

    def detail(self, editor: str) -> Estimate:
        scenes = {name: self.scene(name) for name in self.kept("healthy")}
        looks = (Inspection.of(s, self.image(editor, "healthy", n), s.hole, s.mask & False) for n, s in scenes.items())
        return bootstrap_mean([ratio for look in looks if np.isfinite(ratio := look.detail)])

    def share_kept(self) -> Estimate:
        samples = [sample for sample in self.manifest.samples if sample.variant != "real"]
        return bootstrap_mean([100 * (s.verdict == "kept") for s in samples], clusters=[s.id for s in samples])


@cache
def squares(scene: Scene) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """Two squares of one side, as x, y and side: on the middle of the hole, and at random on polyp-free tissue."""
    x, y, width, height = bounding_box(scene.hole)
    side, rng = min(max(width, height), *scene.mask.shape), np.random.default_rng(int(scene.mask.sum()))
    while True:
        polyp, view = (
            cv2.blur(each.astype(np.float32), (side, side), anchor=(0, 0))[: -side or None, : -side or None]
            for each in (scene.mask, scene.view)
        )
        if len(places := np.argwhere((polyp < 1e-5) & (view > 0.95))) or side < 8:
            break
        side = int(0.9 * side)
    row, column = places[rng.integers(len(places))]
    top, left = np.clip([y + (height - side) // 2, x + (width - side) // 2], 0, np.subtract(scene.mask.shape, side))
    return (left, top, side), (column, row, side)


def square(image: Image, x: int, y: int, side: int) -> Image:
    return to_square(image[y : y + side, x : x + side], CROP_SIDE)


def quality_table(edits: Edits, sam_editors: int) -> Table:
    def row(label: str, measure: Callable[[str], Estimate], editors: int = len(EDITORS) - len(ABLATIONS)) -> list:
        return [label, *(measure(editor) if editor in EDITORS[:editors] else "" for editor in EDITORS)]

    rows = [row("Dice points lost on control, U-Net", lambda e: edits.points_lost(e, "control"), len(EDITORS))]
    if "sam" in edits.segmenters:
        label = f"The same, SAM ({len(edits.for_sam)} frames)"
        rows += [row(label, lambda e: edits.points_lost(e, "control", "sam"), sam_editors)]
    rows += [
        row("MS-SSIM, size and position, whole frames", lambda e: edits.similarity(e, MOVED, False)),
        row("The same, crops", lambda e: edits.similarity(e, MOVED, True)),
        row("MS-SSIM, control, crops", lambda e: edits.similarity(e, ("control",), True), len(EDITORS)),
        row("Crop KID, healthy", edits.fill_kid),
        *(row(f"Crop KID, {v}", lambda e, v=v: edits.edit_kid(e, v, True), len(EDITORS)) for v in ABLATED[1:]),
        row("Whole-frame KID, position-20", lambda e: edits.edit_kid(e, "position-20", False)),
        row("Alarms in a sham over untouched, points", edits.sham_alarms),
        row("Removed polyp still marked, %", lambda e: bootstrap_mean(list(edits.still_marked(e).values()))),
        row("Fine detail, fill over surroundings", edits.detail),
        ["Samples kept, %", edits.share_kept(), *[""] * (len(EDITORS) - 1)],
    ]
    return Table(["Measure", *EDITORS], rows)


def write_sheets(edits: Edits) -> None:
    """The worst are the fills that the U-Net marks most, and the controls that cost it most."""
    marked = edits.still_marked("ours")
    lost = {
        name: edits.dice("ours", "real", name) - edits.dice("ours", "control", name) for name in edits.kept("control")
    }
    worst = [name for scores in (marked, lost) for name in sorted(scores, key=scores.get, reverse=True)[:3]]
    drawn = np.random.default_rng(1).permutation(edits.kept("real"))[:6]
    shown = [("ours", "real"), *((e, v) for v in ("healthy", "position-20") for e in EDITORS[:3])]
    for label, names in (("random", drawn), ("worst", worst)):
        rows = [
            [cell(edits.work / editor, variant, name, 448, f"{editor}: ") for editor, variant in shown]
            for name in names
        ]
        write_png(edits.work / f"sheet-{label}.png", sheet(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, help="whose U-Net is tested")
    parser.add_argument("--sam-frames", type=int, default=60)
    parser.add_argument("--sam-editors", type=int, default=3, help="SAM scores only the first so many editors")
    options = parser.parse_args()
    edits = Edits(options.work, options.model, options.sam_frames)
    print(f"{len(edits.manifest.sources)} frames\n\n{quality_table(edits, options.sam_editors).to_markdown()}")
    drops = [["blur alone", edits.points_lost("blur", "real")], *([v, edits.points_lost("ours", v)] for v in MOVED)]
    print(Table(["Edit", "Dice points lost, U-Net"], drops, digits=2).to_markdown())
    write_sheets(edits)


if __name__ == "__main__":
    main()
