"""`run` and `demo`: build, predict and report in one call."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from polyp_jax.adapters.segmenters import Specs, load_segmenters
from polyp_jax.benchmark.builder import OnProgress, build
from polyp_jax.benchmark.leaks import with_leaks
from polyp_jax.benchmark.predictor import check_prediction_folder, predict, segment_file
from polyp_jax.benchmark.variants import Variants
from polyp_jax.data.synthetic import write_synthetic
from polyp_jax.editing.change import Method
from polyp_jax.editing.editor import Editor, Precision
from polyp_jax.weights.folder import Folder
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.robustness import RobustnessResult, score_robustness, write_report
from polyp_metrics.robustness.report import check_report_folder
from polyp_metrics.robustness.scoring import choose_scores
from polyp_metrics.stats.scores import Score

SYNTHETIC_NOTE = "These frames are synthetic drawings, not colonoscopy. The scores show the tool at work, and no more."
_DEMO_FRAMES = 3


@plain_numbers
def run(
    data: Folder,
    out: Folder,
    *,
    segmenters: Specs = ("unet",),
    variants: Variants | None = None,
    suite: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    model: Folder | Editor | None = None,
    editor: str | Method | None = None,
    precision: Precision | None = None,
    view: Folder | None = None,
    checks: bool = True,
    clusters: Folder | None = None,
    extra_scores: Sequence[str | Score] = (),
    notes: Sequence[str] = (),
    progress: OnProgress = lambda *_: None,
) -> RobustnessResult:
    """Write `out/benchmark/`, `out/predictions/<name>/` and `out/report.html`, with JSON, CSV and LaTeX beside it.

    `segmenters` are as for `predict`. `clusters` and `extra_scores` are as for `score_robustness`, and the rest are as
    for `build`. Calling it again continues where it stopped.
    """
    out, bench = Path(out), Path(out) / "benchmark"
    cluster_file = Path(clusters) if clusters else None
    if cluster_file:
        read_clusters(cluster_file, [])
    extra_scores, models = choose_scores(extra_scores), load_segmenters(segmenters)
    folders = {each.name: out / "predictions" / each.name for each in models}
    for each in models:
        check_prediction_folder(folders[each.name], each)
    check_report_folder(out, cluster_file)
    # A wrong option should show now, and not after hours of editing.
    first = find_frames(Path(data))[0]
    for each in models:
        segment_file(each, first.image, first.mask)
    build(
        data,
        bench,
        variants=variants,
        suite=suite,
        limit=limit,
        seed=seed,
        model=model,
        editor=editor,
        precision=precision,
        view=view,
        checks=checks,
        notes=notes,
        progress=progress,
    )
    for each in models:
        predict(bench, folders[each.name], segmenter=each, progress=progress)
    prompted = [each.name for each in models if each.prompted]
    provenance = {each.name: each.provenance for each in models}
    result = score_robustness(
        bench, folders, clusters=cluster_file, prompted=prompted, provenance=provenance, extra_scores=extra_scores
    )
    result = with_leaks(result, models)
    write_report(result, out)
    return result


def demo(out: Folder = "polyp-demo", *, progress: OnProgress = lambda *_: None) -> RobustnessResult:
    """`run` with the bundled model on a few synthetic frames. Nothing is downloaded."""
    with tempfile.TemporaryDirectory() as scratch:
        write_synthetic(Path(scratch) / "synthetic", _DEMO_FRAMES)
        return run(Path(scratch) / "synthetic", out, notes=[SYNTHETIC_NOTE], progress=progress)
