"""`run` and `demo`: build, predict and report in one call."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from polyp_jax.adapters.detectors import DetectorSpecs, load_detectors
from polyp_jax.adapters.segmenters import Specs, load_segmenters
from polyp_jax.adapters.trackers import TrackerSpecs
from polyp_jax.benchmark.builder import OnProgress, build
from polyp_jax.benchmark.clips.maker import clips
from polyp_jax.benchmark.clips.tracks import check_tracks_folder, pair_trackers, predict_tracks
from polyp_jax.benchmark.leaks import with_leaks
from polyp_jax.benchmark.predictor import check_prediction_folder, detect_file, predict, segment_file
from polyp_jax.benchmark.variants import Variants
from polyp_jax.data.synthetic import write_synthetic
from polyp_jax.editing.change import Method
from polyp_jax.editing.editor import Editor, Precision, editor_for
from polyp_jax.weights.folder import Folder
from polyp_metrics.detection import DetectionProtocol
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.robustness import RobustnessResult, score_clips, score_robustness, write_report
from polyp_metrics.robustness.report import check_report_folder
from polyp_metrics.robustness.scoring import choose_scores, with_tracking
from polyp_metrics.stats.scores import Score

SYNTHETIC_NOTE = "These frames are synthetic drawings, not colonoscopy. The scores show the tool at work, and no more."
_DEMO_FRAMES = 3


@plain_numbers
def run(
    data: Folder,
    out: Folder,
    *,
    segmenters: Specs | None = None,
    detectors: DetectorSpecs = (),
    score_threshold: float = 0.25,
    trackers: TrackerSpecs = (),
    min_area: int = 1,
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

    `segmenters` and `detectors` are as for `predict`; with neither, the segmenter is `unet`. A detector's boxes go to
    `out/detections/<name>/`. `clusters`, `extra_scores`, `score_threshold` and `min_area` are as for
    `score_robustness`, and the rest are as for `build`. Calling it again continues where it stopped.

    `trackers` are tested on `out/clips/`, with each detector, and write `out/tracks/<name>/`. With no detector, the
    first segmenter that needs no prompt stands in as one.
    """
    out, bench = Path(out), Path(out) / "benchmark"
    cluster_file = Path(clusters) if clusters else None
    if cluster_file:
        read_clusters(cluster_file, [])
    extra_scores, finders = choose_scores(extra_scores), load_detectors(detectors)
    DetectionProtocol(score_threshold=score_threshold)
    models = (
        []
        if finders and segmenters in (None, (), [])
        else load_segmenters("unet" if segmenters is None else segmenters)
    )
    if trackers and not finders:
        finders = load_detectors([each for each in models if not each.prompted][:1])
    followers = pair_trackers(trackers, finders)
    track_folders = {tracker.name: out / "tracks" / tracker.name for tracker, _ in followers}
    for tracker, detector in followers:
        check_tracks_folder(track_folders[tracker.name], tracker, detector)
    folders = {each.name: out / "predictions" / each.name for each in models}
    box_folders = {finder.name: out / "detections" / finder.name for finder in finders}
    for each in models:
        check_prediction_folder(folders[each.name], each)
    for finder in finders:
        check_prediction_folder(box_folders[finder.name], finder)
    check_report_folder(out, cluster_file)
    # A wrong option should show now, and not after hours of editing.
    first = find_frames(Path(data))[0]
    for each in models:
        segment_file(each, first.image, first.mask)
    for finder in finders:
        detect_file(finder, first.image)
    chosen = editor_for(model, editor, precision)
    # The trackers go first, since only a whole clip can show a fault in one.
    if followers:
        clips(data, out / "clips", limit=limit, seed=seed, model=chosen, view=view, progress=progress)
    for tracker, detector in followers:
        predict_tracks(out / "clips", track_folders[tracker.name], tracker, detector, progress)
    tracking = score_clips(out / "clips", track_folders, clusters=cluster_file) if followers else None
    build(
        data,
        bench,
        variants=variants,
        suite=suite,
        limit=limit,
        seed=seed,
        model=chosen,
        view=view,
        checks=checks,
        notes=notes,
        progress=progress,
    )
    for each in models:
        predict(bench, folders[each.name], segmenter=each, progress=progress)
    for finder in finders:
        predict(bench, box_folders[finder.name], detector=finder, progress=progress)
    prompted = [each.name for each in models if each.prompted]
    provenance = {each.name: each.provenance for each in models}
    result = score_robustness(
        bench,
        folders,
        clusters=cluster_file,
        prompted=prompted,
        provenance=provenance,
        extra_scores=extra_scores,
        detectors=box_folders,
        score_threshold=score_threshold,
        min_area=min_area,
    )
    if finders:
        result.scores.details["provenance"]["detectors"] = {finder.name: finder.provenance for finder in finders}
    if tracking:
        result = with_tracking(result, tracking)
    result = with_leaks(result, [*(finder.segmenter for finder in finders if finder.segmenter), *models])
    write_report(result, out)
    return result


def demo(out: Folder = "polyp-demo", *, progress: OnProgress = lambda *_: None) -> RobustnessResult:
    """`run` with the bundled model on a few synthetic frames. Nothing is downloaded."""
    with tempfile.TemporaryDirectory() as scratch:
        write_synthetic(Path(scratch) / "synthetic", _DEMO_FRAMES)
        return run(Path(scratch) / "synthetic", out, notes=[SYNTHETIC_NOTE], progress=progress)
