"""How much of a drop is the editor's own: tables by editor, data set and polyp size, and sheets of edits.

    python tools/bench_quality.py DATA/polyps/test DATA/other-scope/BKAI --work runs/quality --segmenter unet

It needs the `quality` extra and scikit-learn, and downloads DINOv2-small. Run it again to continue; for other weights
or segmenters, choose another --work. docs/edit-quality.md says how each row is measured.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from frame_choice import chosen_frames, parser_with_frames
from instruments import probe_auc
from quality_scores import MOVED, VARIANTS, Scores, frame_scores

from polyp_jax import Editor
from polyp_jax.adapters.segmenters import load_segmenters
from polyp_jax.data.pixels import resize
from polyp_jax.data.sheets import sheet
from polyp_metrics.formats.datasets import Frame
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.quality import kid, load_extractor
from polyp_metrics.robustness.drops import POLYP_SIZES
from polyp_metrics.stats.resampling import bootstrap_mean
from polyp_metrics.stats.tables import Cell, Table

PROBED = {"size and position": MOVED, "healthy": ("healthy",), "sham": ("sham",)}
FEWEST_FRAMES = 15  # for a probe or a KID


def column(frames: Sequence[Scores]) -> Iterator[tuple[str, Cell]]:
    yield "Frames", len(frames)
    for name in sorted({name for frame in frames for name in frame.values}):
        found = [(value, index) for index, frame in enumerate(frames) for value in frame.values.get(name, ())]
        yield name, bootstrap_mean([value for value, _ in found], clusters=[index for _, index in found])
    for kind, variants in PROBED.items():
        found = [(f.features[v], str(index)) for index, f in enumerate(frames) for v in variants if v in f.features]
        if len(set(sources := [source for _, source in found])) >= FEWEST_FRAMES:
            real, edited = np.array([pair for pair, _ in found]).swapaxes(0, 1)
            yield f"Probe AUC: {kind}", probe_auc(real, edited, sources)
            yield f"Crop KID: {kind}", kid(real, edited, paired=True, clusters=sources)


def table(title: str, groups: dict[str, Sequence[Scores]]) -> str:
    columns = [dict(column(frames)) for frames in groups.values()]
    names = dict.fromkeys(name for each in columns for name in each)
    rows = [[name, *(each.get(name, "") for each in columns)] for name in names]
    return Table(["Measure", *groups], rows, title, digits=2).to_markdown()


def grouped(frames: Sequence[Scores], key: Callable[[Scores], str]) -> dict[str, Sequence[Scores]]:
    return {name: [frame for frame in frames if key(frame) == name] for name in sorted(set(map(key, frames)))}


def size_of(frame: Scores) -> str:
    return next(name for name, most in POLYP_SIZES.items() if frame.polyp_share < most)


def write_sheets(results: dict[Path, Scores], out: Path) -> None:
    """Pairs of source and edit: 30 at random, and the fills that a model marks most and the controls that cost most."""

    def worst(row: str, variant: str) -> list[Path]:
        harm = {f: [v[0] for name, v in each.values.items() if name.startswith(row)] for f, each in results.items()}
        return [f / f"{variant}.png" for f in sorted(harm, key=lambda f: -max(harm[f], default=-np.inf))[:5]]

    made = [path for folder in results for variant in VARIANTS[1:] if (path := folder / f"{variant}.png").exists()]
    chosen = {
        "random": [made[index] for index in np.random.default_rng(0).permutation(len(made))[:30]],
        "worst": [*worst("Removed", "healthy"), *worst("Control", "control")],
    }
    for name, paths in chosen.items():
        pairs = [(path.with_name("real.png"), path) for path in paths if path.exists()]
        write_png(out / f"{name}.png", sheet([[resize(read_frame(each), 640, 512) for each in pair] for pair in pairs]))
        (out / f"{name}.txt").write_text("".join(f"{path}\n" for _, path in pairs))


def main() -> None:
    parser = parser_with_frames(__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--editors", default="diffusion,warp,paste,paper")
    parser.add_argument("--segmenter", action="append", required=True)
    options = parser.parse_args()
    frames, segmenters, extract = chosen_frames(options), load_segmenters(options.segmenter), load_extractor("dinov2")

    def measure(editor: Editor, frame: Frame) -> tuple[Path, Scores]:
        folder = options.work / editor.name / frame.dataset / frame.id
        return folder, frame_scores(editor, frame, segmenters, extract, folder)

    by_editor: dict[str, Sequence[Scores]] = {}
    for name in options.editors.split(","):
        editor = Editor(options.model if name in ("diffusion", "paper") else None, method=name)
        with ThreadPoolExecutor(2) as pool:
            results = dict(pool.map(partial(measure, editor), frames))
        write_sheets(results, options.work / name)
        by_editor[name] = scores = list(results.values())
        print(table(f"{name}, by data set", grouped(scores, lambda frame: frame.dataset)))
        print(table(f"{name}, by the polyp's share of the frame", grouped(scores, size_of)), flush=True)
    print(table("By editor", by_editor))


if __name__ == "__main__":
    main()
