"""Score a folder of edited frames against their sources, on whole frames and on crops around the edit."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.quality.crops import CONTEXT, CROP_SIDE
from polyp_metrics.quality.extractors import BATCH, Embed, Extractor, load_extractor
from polyp_metrics.quality.pairs import EditFiles, EditScores, find_pairs, score_edit
from polyp_metrics.quality.scores import FRECHET, KID, MS_SSIM, PSNR, VIEW_SCORES, Features
from polyp_metrics.stats import resampling
from polyp_metrics.stats.clusters import join_frames
from polyp_metrics.stats.summaries import describe_intervals, few_clusters_notes, score_cells
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result

_PREFIXES = {"whole": "", "crop": "crop_"}

Vectors = dict[tuple[str, str], np.ndarray]
"""For a view and a pair's id, the features of the real and of the edited picture, of shape (2, d)."""


@plain_numbers
def score_quality(
    real: str | os.PathLike[str],
    edited: str | os.PathLike[str],
    *,
    features: str | Embed | Extractor | None = "dinov2",
    weights: str | os.PathLike[str] | None = None,
    clusters: Path | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Result:
    """`real` and `edited` are folders of frames paired by stem, or folders with `images/` and `masks/`.

    `features` and `weights` are as for `load_extractor`; None leaves out the Fréchet distance and KID.
    `clusters` is a CSV file that groups frames by video or patient.
    """
    pairs, notes = find_pairs(Path(real), Path(edited))
    sets = {pair.id: pair.dataset for pair in pairs}
    labels = read_clusters(clusters, list(sets), sets) if clusters else {}
    extractor = None if features is None else load_extractor(features, weights)
    edits, vectors = _score_edits(pairs, extractor, progress)
    cluster_of = join_frames({each.pair.id: each.source_hash for each in edits}, labels)

    def scores(part: Sequence[EditScores]) -> dict[str, Any]:
        return {
            prefix + key: value
            for view, prefix in _PREFIXES.items()
            for key, value in _view_scores(part, view, vectors, cluster_of, seed).items()
        }

    datasets = sorted({pair.dataset for pair in pairs if pair.dataset})
    groups = {name: scores([each for each in edits if each.pair.dataset == name]) for name in datasets}
    width = vectors["whole", pairs[0].id].shape[1] if extractor else None
    protocol = {
        "ms_ssim": "five scales, Gaussian window of 11 with sigma 1.5, mean of the RGB channels and then of the pairs",
        "psnr": "in dB, mean of the pairs that differ",
        "crop": {"min_side": CROP_SIDE, "context": CONTEXT},
        "features": extractor
        and {"name": extractor.name, "sha256": extractor.sha256, "dimensions": width, "fid": extractor.gives_fid},
        "kid": "unbiased, kernel (x.y / d + 1)^3, without the terms within a pair or a cluster",
        "intervals": describe_intervals(cluster_of, bool(clusters), seed)
        | {"kid_method": "95% jackknife, with Student's t"},
    }
    summary = scores(edits)
    notes += _pair_notes(edits) + _cluster_notes(edits, cluster_of, bool(clusters))
    if extractor and width:
        notes += _feature_notes(extractor, width, [summary, *groups.values()])
    frames = {
        each.pair.id: {"crop_share": each.crop_share}
        | {_PREFIXES[name] + key: value for name, view in each.views.items() for key, value in view.items()}
        for each in edits
    }
    return Result(protocol, summary, groups, tuple(notes), {"frames": frames})


def quality_table(result: Result) -> Table:
    """Whole frames and crops, for all pairs and then for each of several data sets."""
    features = result.protocol["features"]
    headings, digits = {"n": "n", MS_SSIM.name: MS_SSIM.label, PSNR.name: PSNR.label}, [0, 0, 0, 4, 2]
    if features:
        headings[FRECHET.name] = "FID" if features["fid"] else f"{FRECHET.label} ({features['name']})"
        headings[KID.name] = f"{KID.label} ({features['name']})"
        digits += [2, 4]
    rows = [
        [name, view, *score_cells(entries, [prefix + key for key in headings])]
        for name, entries in [("all", result.summary), *(result.groups.items() if len(result.groups) > 1 else ())]
        for view, prefix in _PREFIXES.items()
    ]
    return Table(["Frames", "View", *headings.values()], rows, digits=digits)


def _score_edits(
    pairs: Sequence[EditFiles], extractor: Extractor | None, progress: Callable[[int, int], None]
) -> tuple[list[EditScores], Vectors]:
    """A few pairs at a time, so that memory holds their pictures and no others."""
    edits: list[EditScores] = []
    keys, batches, step = [], [], BATCH // 2
    for start in range(0, len(pairs), step):
        outcomes = map_in_threads(score_edit, pairs[start : start + step])
        edits += [each for each, _ in outcomes]
        if extractor:
            shown = {(view, each.pair.id): both for each, views in outcomes for view, both in views.items()}
            keys += list(shown)
            batches.append(extractor([picture for both in shown.values() for picture in both]))
        progress(len(edits), len(pairs))
    if not extractor:
        return edits, {}
    return edits, dict(zip(keys, np.split(extractor.join(batches), len(keys)), strict=True))


def _view_scores(
    edits: Sequence[EditScores], view: str, vectors: Vectors, cluster_of: Mapping[str, int], seed: int
) -> dict[str, Any]:
    scored = {each.pair.id: each.views[view] for each in edits if view in each.views}
    entries: dict[str, Any] = {"n": len(scored)}
    for score in VIEW_SCORES:
        values = {name: value for name, each in scored.items() if (value := each[score.name]) is not None}
        clusters = [cluster_of[name] for name in values]
        # No verdict rests on these, and no edit collapses to the end of their range.
        mean = resampling.bootstrap_mean(
            list(values.values()), clusters=clusters, seed=seed, span=score.range, failure=0
        )
        entries |= {score.name: mean.value, f"{score.name}_ci": mean.interval}
    if not vectors or len(scored) < 2:
        return entries | dict.fromkeys([FRECHET.name, KID.name, f"{KID.name}_ci"])
    real, edited = np.stack([vectors[view, name] for name in scored], axis=1)
    features = Features(real, edited, [cluster_of[name] for name in scored])
    entries |= {score.name: score.value(features) for score in (FRECHET, KID)}
    return entries | {f"{KID.name}_ci": features.kid.interval}


def _pair_notes(edits: Sequence[EditScores]) -> list[str]:
    cropped = [each for each in edits if "crop" in each.views]
    counts = {
        "Pairs that are identical, whole or in the crop: {}. An infinite PSNR is left out of its mean.": sum(
            any(view[PSNR.name] is None for view in each.views.values()) for each in edits
        ),
        "Pairs with no crop, as no pixel changed and no mask marks a place: {}.": len(edits) - len(cropped),
        "Pairs cropped around their changed pixels, for want of a polyp in an old or new mask: {}.": sum(
            not each.around_masks for each in cropped
        ),
        "Pairs whose crop is the whole frame: {}. JPEG files and whole-frame decoders change every pixel; "
        "give images/ and masks/ on both sides.": sum(
            each.crop_share == 1 and not each.around_masks for each in cropped
        ),
        "Pairs with most of their difference outside the crop around the masks: {}. To crop around the changed "
        "pixels, name the images/ folders themselves.": sum(each.missed for each in cropped),
    }
    return [text.format(count) for text, count in counts.items() if count]


def _cluster_notes(edits: Sequence[EditScores], cluster_of: Mapping[str, int], clustered: bool) -> list[str]:
    notes = []
    if copies := len(edits) - len({each.source_hash for each in edits}):
        notes.append(f"Real frames that repeat another: {copies}. Copies are resampled as one.")
    if not clustered:
        notes.append("Frames were taken as independent. Group those of one video or patient with --clusters.")
    return notes + few_clusters_notes(cluster_of, clustered)


def _feature_notes(extractor: Extractor, width: int, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    notes = []
    if (fewest := min(row[key] for row in rows for key in ("n", "crop_n") if row[key])) <= width:
        notes.append(
            f"The sample is too small for a Fréchet distance wherever n is {width} or less (here as low as {fewest}): "
            f"the covariance of {width} features is then singular. Prefer KID, and compare only at equal n."
        )
    if extractor.name == "inception" and not extractor.gives_fid:
        notes.append("The weights' file is not pt_inception-2015-12-05-6726825d.pth, so the distance is not an FID.")
    return notes
