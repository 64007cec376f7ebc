"""How much of a drop is the editor's own: tables by editor, data set and polyp size, and sheets of edits.

    python tools/quality/bench_quality.py DATA/polyps/test DATA/other-scope/BKAI --work runs/quality --segmenter unet

It needs the `quality` extra and scikit-learn, and downloads DINOv2-small. Run it again to continue; for other weights,
segmenters or fewer frames, choose another --work. docs/edit-quality.md says how each row is measured.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from frame_choice import chosen_frames, copy_frames, parser_with_frames
from instruments import probe_auc
from quality_scores import MOVED, VARIANTS, Scores, frame_scores

from polyp_jax import Editor, build
from polyp_jax.adapters.segmenters import load_segmenters
from polyp_jax.data.pixels import resize
from polyp_jax.data.sheets import sheet
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.quality import kid, load_extractor
from polyp_metrics.robustness.summary import polyp_size
from polyp_metrics.stats.resampling import bootstrap_mean
from polyp_metrics.stats.tables import Cell, Table
from polyp_metrics.storage.manifest import image_path

PROBED = {"size and position": MOVED, "healthy": ("healthy",), "sham": ("sham",)}
FEWEST_FRAMES = 15  # for a probe or a KID


def span_of(row: str) -> tuple[float, float]:
    """The values that a row can take, from the unit in its name. The other rows are ratios."""
    spans = {"points": (-100, 100), "%": (0, 100), "correlation": (-1, 1)}
    return next((span for unit, span in spans.items() if unit in row), (0, np.inf))


def column(frames: Sequence[Scores]) -> Iterator[tuple[str, Cell]]:
    yield "Frames", len(frames)
    for name in sorted({name for frame in frames for name in frame.values}):
        found = [(value, index) for index, frame in enumerate(frames) for value in frame.values.get(name, ())]
        values, indices = zip(*found, strict=True)
        yield name, bootstrap_mean(values, clusters=indices, span=span_of(name))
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


def write_sheets(bench: Path, results: dict[str, Scores]) -> None:
    """Pairs of source and edit: 30 at random, and the fills that a model marks most and the controls that cost most."""

    def worst(row: str, variant: str) -> list[tuple[str, str]]:
        harm = {f: [v[0] for name, v in each.values.items() if name.startswith(row)] for f, each in results.items()}
        return [(variant, frame) for frame in sorted(filter(harm.get, harm), key=lambda f: -max(harm[f]))[:5]]

    made = [(v, frame) for frame in results for v in VARIANTS[1:] if image_path(bench, v, frame).exists()]
    chosen = {
        "random": [made[index] for index in np.random.default_rng(0).permutation(len(made))[:30]],
        "worst": [*worst("Removed", "healthy"), *worst("Control", "control")],
    }
    for name, samples in chosen.items():
        pairs = [[image_path(bench, each, frame) for each in ("real", variant)] for variant, frame in samples]
        pictures = [[resize(read_frame(path), 640, 512) for path in pair] for pair in pairs]
        write_png(bench.with_name(f"{name}.png"), sheet(pictures))
        bench.with_name(f"{name}.txt").write_text("".join(f"{path}\n" for _, path in pairs))


def main() -> None:
    parser = parser_with_frames(__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--editors", default="diffusion,warp,paste,paper")
    parser.add_argument("--segmenter", action="append", required=True)
    options = parser.parse_args()
    segmenters, extract = load_segmenters(options.segmenter), load_extractor("dinov2")
    copy_frames(chosen_frames(options), frames := options.work / "frames")
    by_editor: dict[str, Sequence[Scores]] = {}
    for name in options.editors.split(","):
        editor = Editor(options.model if name in ("diffusion", "paper") else None, method=name)
        sources = build(frames, bench := options.work / name / "benchmark", variants=VARIANTS, model=editor).sources
        with ThreadPoolExecutor(2) as pool:
            scores = list(
                pool.map(partial(frame_scores, editor, bench, segmenters=segmenters, extract=extract), sources)
            )
        write_sheets(bench, {source.id: each for source, each in zip(sources, scores, strict=True)})
        by_editor[name] = scores
        print(table(f"{name}, by data set", grouped(scores, lambda frame: frame.dataset)))
        by_size = grouped(scores, lambda frame: polyp_size(frame.polyp_share))
        print(table(f"{name}, by the polyp's share of the frame", by_size), flush=True)
    print(table("By editor", by_editor))


if __name__ == "__main__":
    main()
