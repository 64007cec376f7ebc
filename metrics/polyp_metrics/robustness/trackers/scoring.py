"""Score trackers on a folder of clips: each event against its control, resampling whole sources."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics import __version__
from polyp_metrics.errors import InputError
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.notes import Notes
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.robustness.clusters import FrameClusters
from polyp_metrics.robustness.significance import judge_losses
from polyp_metrics.robustness.trackers.counts import Followed, follow_clips, returns
from polyp_metrics.robustness.weaknesses import SMALLEST_LOSS
from polyp_metrics.stats.clusters import join_frames
from polyp_metrics.stats.resampling import Estimate, bootstrap, bootstrap_mean, mean_of_counts, widen_unanimous_rate
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import compare_score, describe_intervals, few_clusters_notes
from polyp_metrics.storage.clip_records import CLIPS_NAME, Clip, ClipRecord, Event, read_clips, read_track_record
from polyp_metrics.storage.results import Result
from polyp_metrics.tracking.scene import MATCH_IOU
from polyp_metrics.tracking.scores import MAIN_SCORES, named_counts

SWITCHES = Score("switches", mean_of_counts, label="Switches", range=(0, np.inf), higher_is_better=False)
SCORES = (*(score for score in MAIN_SCORES if score.name not in ("loca", "motp")), SWITCHES)
_INDEPENDENT = "The clips' sources were taken as independent. If several show one patient, group them with --clusters."
_NO_IDS = "The true boxes have no track ids, so only DetA is given: every other score needs them."


@dataclass(frozen=True)
class ClipsResult:
    """`scores.groups` is by tracker and then by event. The rest is what the report's pictures need."""

    scores: Result
    clips: Path
    record: ClipRecord
    followed: Mapping[str, Mapping[Clip, Followed]]

    @property
    def lead(self) -> Score:
        """The score by which events are judged."""
        return next(score for score in SCORES if score.name == self.scores.protocol["judged_by"])


@plain_numbers
def score_clips(
    clips: Path | str, tracks: Mapping[str, Path | str], *, clusters: Path | str | None = None, seed: int = 0
) -> ClipsResult:
    """Score each named folder of MOTChallenge files, `<event>/<id>.txt`, on a folder from `polyp-jax clips`.

    `clusters` is a CSV file that groups the sources by video or patient.
    """
    clips, record = Path(clips), read_clips(Path(clips))
    if not tracks:
        raise InputError("name at least one folder of tracks, as NAME=DIR")
    if not record.kept:
        raise InputError(f"{clips}: has no clip to score: {next((clip.reason for clip in record.clips), 'no source')}")
    kept = {clip.id for clip in record.kept}
    sources = {source.id: source for source in record.sources if source.id in kept}
    datasets = {name: source.dataset for name, source in sources.items()}
    stated = read_clusters(Path(clusters), list(sources), datasets) if clusters else {}
    units = FrameClusters(join_frames({name: s.picture_sha256 for name, s in sources.items()}, stated), seed=seed)
    identities = all(source.identities for source in sources.values())
    scores = [score for score in SCORES if identities or score.name == "deta"]
    read = {name: Notes() for name in tracks}
    followed = {name: follow_clips(clips, record, Path(folder), read[name]) for name, folder in tracks.items()}
    groups = {
        name: {event.name: _entries(own, event, scores, units) for event in record.events}
        for name, own in followed.items()
    }
    control = next(event.name for event in record.events if event.compared_with is None)
    summary = {
        name: {score.name: groups[name][control][score.name] for score in SCORES}
        | {"weaknesses": _weaknesses(own, record.events, scores[0], units)}
        for name, own in followed.items()
    }
    protocol = {
        "task": "tracking on clips",
        "iou_threshold": MATCH_IOU,
        "control": control,
        "judged_by": scores[0].name,
        "drop": f"the score on {control} minus that on the event, over the same sources; for switches, the reverse",
        "intervals": describe_intervals(units.of_frame, bool(clusters), seed),
    }
    notes = [*record.notes, *[_NO_IDS] * (not identities), *few_clusters_notes(units.of_frame, bool(clusters))]
    notes += [_INDEPENDENT] * (not clusters and len(sources) > 1)
    notes += [f"{name}: {sentence}" for name in tracks for sentence in read[name].sentences()]
    details = {
        "clips": {
            name: {f"{clip.event}/{clip.id}": each.scores.summary() for clip, each in own.items()}
            for name, own in followed.items()
            if identities
        },
        "rejected": [asdict(clip) for clip in record.clips if clip.reason],
        "provenance": _provenance(clips, record, tracks),
    }
    return ClipsResult(Result(protocol, summary, groups, tuple(notes), details), clips, record, followed)


def paired(followed: Mapping[Clip, Followed], event: Event) -> dict[str, tuple[Followed, Followed]]:
    """The control and the event, for each source that has both. A control is paired with itself."""
    controls = (
        (Clip(clip.id, event.compared_with or event.name), clip) for clip in followed if clip.event == event.name
    )
    return {clip.id: (followed[control], followed[clip]) for control, clip in controls if control in followed}


def clip_losses(followed: Mapping[Clip, Followed], event: Event, score: Score) -> dict[str, float]:
    values = {
        name: [each.scores.summary()[score.name] for each in pair] for name, pair in paired(followed, event).items()
    }
    return {
        name: before - after for name, (before, after) in values.items() if before is not None and after is not None
    }


def _entries(
    followed: Mapping[Clip, Followed], event: Event, scores: Sequence[Score], units: FrameClusters
) -> dict[str, Any]:
    pairs = paired(followed, event)
    options: dict[str, Any] = {"clusters": [units.of_frame[name] for name in pairs], "seed": units.seed}
    entries: dict[str, Any] = {"n": len(pairs)}
    for score in SCORES:
        value = drop = Estimate(None)
        if pairs and score in scores:
            before, after = (np.array([_row(pair[side], score) for pair in pairs.values()]) for side in (0, 1))
            statistic = partial(_statistic, score)
            # MOTA has no lowest value, so the interval must be told that an unseen clip may lose all of it.
            value = bootstrap(
                after, statistic, span=score.range, failure=1 if score.name == "mota" else None, **options
            )
            if event.compared_with:
                sides = (before, after) if score.higher_is_better else (after, before)
                drop = compare_score(score, *sides, statistic, **options).difference
        entries |= _named(score.name, value) | _named(f"{score.name}_drop", drop)
    if event.gap or event.burst:
        entries |= _return_entries({name: after for name, (_, after) in pairs.items()}, event, units)
    return entries


def _row(followed: Followed, score: Score) -> np.ndarray:
    counts = followed.scores.counts
    return np.array([named_counts(counts[None])["id_switches"][0], 1]) if score is SWITCHES else counts


def _statistic(score: Score, sums: np.ndarray) -> np.ndarray:
    return score.compute(sums if score is SWITCHES else named_counts(sums))


def _return_entries(followed: Mapping[str, Followed], event: Event, units: FrameClusters) -> dict[str, Any]:
    polyps = [(units.of_frame[name], each) for name, own in followed.items() for each in returns(own, event)]

    def mean(values: list[tuple[int, float]], high: float) -> Estimate:
        if not values:
            return Estimate(None)
        labels, numbers = zip(*values, strict=True)
        found = bootstrap_mean(numbers, clusters=labels, seed=units.seed, span=(0, high))
        return widen_unanimous_rate(found, len(set(labels))) if high == 1 else found

    return {
        "found_before": len(polyps),
        **_named("found_again", mean([(unit, each.delay is not None) for unit, each in polyps], 1)),
        **_named("same_id", mean([(unit, each.same_id) for unit, each in polyps], 1)),
        **_named("delay", mean([(unit, each.delay) for unit, each in polyps if each.delay is not None], np.inf)),
    }


def _weaknesses(
    followed: Mapping[Clip, Followed], events: Sequence[Event], score: Score, units: FrameClusters
) -> list[str]:
    """The events that cost more than noise, among all that were tried. The worst comes first."""
    losses = {e.name: own for e in events if e.compared_with and (own := clip_losses(followed, e, score))}
    verdicts = judge_losses(list(losses.values()), [0] * len(losses), units) if losses else []
    means = {name: np.mean(list(own.values())) for name, own in losses.items()}
    weak = [
        name for name, each in zip(losses, verdicts, strict=True) if each.among_all and means[name] >= SMALLEST_LOSS
    ]
    return sorted(weak, key=lambda name: -means[name])


def _named(name: str, estimate: Estimate) -> dict[str, Any]:
    """A count that is the same in every clip would get an interval of no width, which claims too much."""
    has_width = estimate.interval and estimate.interval[0] < estimate.interval[1]
    return {name: estimate.value, f"{name}_ci": estimate.interval if has_width else None}


def _provenance(clips: Path, record: ClipRecord, tracks: Mapping[str, Path | str]) -> dict[str, Any]:
    made = {name: read_track_record(Path(folder)) for name, folder in tracks.items()}
    digest = hashlib.sha256((clips / CLIPS_NAME).read_bytes()).hexdigest()
    return {
        "scored_by": f"polyp-metrics {__version__}",
        "clips": {"made_by": record.made_by, **asdict(record.settings), "record_sha256": digest},
        "trackers": {name: each.made_with if each else {"source": "made elsewhere"} for name, each in made.items()},
    }
