"""What a report says about trackers: its tables, its sentences, and pictures of the worst clips."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.images import read_frame
from polyp_metrics.robustness.pictures import Failure, Picture, picture_of
from polyp_metrics.robustness.trackers.counts import Followed
from polyp_metrics.robustness.trackers.scoring import SCORES, SWITCHES, ClipsResult, clip_losses
from polyp_metrics.stats.resampling import FEWEST_CLUSTERS, Estimate
from polyp_metrics.stats.summaries import score_cells
from polyp_metrics.stats.tables import Table, format_cell
from polyp_metrics.storage.clip_records import Clip, Event, clip_folder, frame_path

_RETURNS = {"found_before": "Polyps", "found_again": "Found again", "same_id": "Same id", "delay": "Delay, frames"}
_MOST_FAILURES = 4
_PICTURE_SIDE = 640


def tracker_tables(result: ClipsResult, name: str) -> list[Table]:
    """The scores on each event, their drops from the control, and how the tracker recovers."""
    events, control = result.scores.groups[name], result.scores.protocol["control"]
    scores = [score for score in SCORES if events[control][score.name] is not None] or [result.lead]
    drops = {f"{s.name}_drop": "More switches" if s is SWITCHES else s.label for s in scores}
    clips = "animated stills" if result.record.made_from == "stills" else "real video"
    return [
        Table(["Event", *columns.values()], rows, f"{name}: {title}")
        for title, columns, shown in (
            (f"scores on {clips}", {"n": "Clips"} | {score.name: score.label for score in scores}, events),
            (f"drops from {control}", {"n": "Clips"} | drops, events.keys() - {control}),
            ("after a gap or a burst", _RETURNS, [event for event in events if "delay" in events[event]]),
        )
        if (rows := [[event, *score_cells(events[event], columns)] for event in events if event in shown])
    ]


def all_tables(result: ClipsResult) -> list[Table]:
    return [table for name in result.followed for table in tracker_tables(result, name)]


def latex(result: ClipsResult) -> str:
    return "\n".join(table.to_latex() for table in all_tables(result))


def tracks_csv(result: ClipsResult) -> str:
    keys = ["n", *(f"{score.name}{kind}" for kind in ("", "_drop") for score in SCORES), *_RETURNS]
    rows = [
        [name, event, *(score_cells(entries, [key])[0] if key in entries else None for key in keys)]
        for name, events in result.scores.groups.items()
        for event, entries in events.items()
    ]
    return Table(["tracker", "event", *keys], rows).to_csv()


def tracker_findings(result: ClipsResult, name: str) -> list[str]:
    events, control, lead = result.scores.groups[name], result.scores.protocol["control"], result.lead
    headline = [s for s in SCORES if s.name in (lead.name, "mota", "idf1") and events[control][s.name] is not None]
    values = ", ".join(f"{score.label} {format_cell(events[control][score.name])}" for score in headline)
    sentences = [f"On the {control} clips: {values or 'no score is defined'}."]
    if not (weaknesses := result.scores.summary[name]["weaknesses"]):
        return [*sentences, no_weakness(result)]
    for event in weaknesses:
        entries = events[event]
        drop = Estimate(entries[f"{lead.name}_drop"], entries[f"{lead.name}_drop_ci"])
        sentences.append(f"The event {event} costs {format_cell(drop)} in {lead.label}.")
        if entries.get("found_before"):
            sentences[-1] += f" Afterwards it finds {entries['found_again']:.0%} of its polyps again, and "
            sentences[-1] += f"{entries['same_id']:.0%} keep their id."
    return sentences


def no_weakness(result: ClipsResult) -> str:
    few = result.scores.protocol["intervals"]["units"] < FEWEST_CLUSTERS
    return (
        "No weakness was found, but there are too few sources to tell." if few else "No event's loss is beyond noise."
    )


def worst_clips(result: ClipsResult, name: str) -> list[Failure]:
    """The worst clip of each of the events that cost most."""
    followed, worst = result.followed[name], []
    for event in result.record.events:
        if (losses := clip_losses(followed, event, result.lead)) and max(losses.values()) > 0:
            worst.append((np.mean(list(losses.values())), event, max(losses, key=losses.__getitem__)))
    return [
        Failure(source, event.name, list(_pictures(result, followed[Clip(source, event.name)], event, source)))
        for _, event, source in sorted(worst, key=lambda each: -each[0])[:_MOST_FAILURES]
    ]


def _pictures(result: ClipsResult, followed: Followed, event: Event, source: str) -> Iterator[Picture]:
    """Before the event, in its middle, and after it."""
    length = next(each.frames for each in result.record.sources if each.id == source)
    for number in dict.fromkeys(1 + round(share * (length - 1)) for share in (0.15, 0.5, 0.9)):
        sides = {"truth": followed.truth, "prediction": followed.predicted}
        here = {key: side.take(side.frames == number) for key, side in sides.items()}
        ids = ", ".join(map(str, () if here["prediction"].ids is None else here["prediction"].ids.tolist()))
        image = read_frame(frame_path(clip_folder(result.clips, Clip(source, event.name)), number))
        picture = picture_of(image, f"frame {number}: {f'id {ids}' if ids else 'no track'}", _PICTURE_SIDE)
        yield replace(picture, outlines={key: _path(side) for key, side in here.items()})


def _path(objects: Annotations) -> str:
    return "".join(f"M{x - 0.5:.1f} {y - 0.5:.1f}h{w:.1f}v{h:.1f}h{-w:.1f}z" for x, y, w, h in objects.boxes.tolist())
