"""A folder of clips, filled so that an interrupted command continues and never mixes settings."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from polyp_jax.benchmark.builder import OnProgress
from polyp_jax.benchmark.clips.sequence import Shot, is_written, write_sequence
from polyp_jax.editing.scene import CannotEdit
from polyp_jax.editing.turns import as_finished, cores, until_stopped
from polyp_jax.runtime.locks import locked, refuse_foreign
from polyp_metrics.errors import InputError
from polyp_metrics.storage.clip_records import (
    CLIPS_NAME,
    Clip,
    ClipRecord,
    ClipSource,
    Event,
    clip_folder,
    holds_clips,
    read_clips,
    write_record,
)
from polyp_metrics.storage.files import write_atomic

CLIP_METHOD = 2  # raise it with any change to the pixels or the truth of a clip

Film = Callable[[Event], Iterator[Shot]]
"""The frames of one source's clip of an event. It raises `CannotEdit` if there can be none."""


def fill_folder(out: Path, plan: ClipRecord, open_source: Callable[[str], Film], progress: OnProgress) -> ClipRecord:
    """Make the clips of `plan` that `out` lacks. `open_source` takes an id, and must leave all work to the `Film`."""
    check_clips_folder(out, plan)
    with locked(out):
        known = read_clips(out, unfinished=True).clips if holds_clips(out) else ()
        write_record(out / CLIPS_NAME, replace(plan, clips=known))
        rejected = {(clip.id, clip.event): clip for clip in known if clip.reason}

        def make(task: tuple[ClipSource, Event, Film]) -> Clip:
            source, event, film = task
            clip = rejected.get((source.id, event.name), Clip(source.id, event.name))
            if clip.reason or is_written(folder := clip_folder(out, clip), source):
                return clip
            caption = f"{'Animated still' if plan.made_from == 'stills' else 'Real video'}: {event.name}"
            try:
                write_sequence(folder, source, until_stopped(film(event)), caption)
            except CannotEdit as error:
                return replace(clip, reason=str(error))
            return clip

        films = ((source, open_source(source.id)) for source in plan.sources)
        tasks = ((source, event, film) for source, film in films for event in plan.events)
        made, total = dict[int, Clip](), len(plan.sources) * len(plan.events)
        progress("making clips", 0, total)
        with closing(as_finished(make, tasks, 2 * cores())) as finished:
            for place, clip in finished:
                made[place] = clip
                progress("making clips", len(made), total)
        record = replace(plan, clips=tuple(made[place] for place in range(total)), complete=True)
        for event in plan.events:
            ids = [clip.id for clip in record.kept if clip.event == event.name]
            write_atomic(out / "seqmaps" / f"{event.name}.txt", _sequence_map(ids))
        write_record(out / CLIPS_NAME, record)
    return record


def check_clips_folder(out: Path, plan: ClipRecord) -> None:
    """A command may add sources and events to a folder. Any other difference is refused."""
    refuse_foreign(out, CLIPS_NAME)
    if holds_clips(out) and (conflict := next(_conflicts(read_clips(out, unfinished=True), plan), None)):
        raise InputError(f"{out}: was made {conflict}; repeat that command, or choose another --out")


def _conflicts(stored: ClipRecord, plan: ClipRecord) -> Iterator[str]:
    if stored.made_from != plan.made_from:
        yield f"from {stored.made_from}"
    if (stored.method, stored.settings.method) != (plan.method, plan.settings.method):
        yield f"by {stored.made_by}, whose clips differ"
    for name, label in (("editor", "editor"), ("seed", "seed"), ("model_hash", "model")):
        if (before := asdict(stored.settings)[name]) != asdict(plan.settings)[name]:
            yield f"with another {label} ({str(before)[:12]})"
    planned = {source.id: source for source in plan.sources}
    for source in stored.sources:
        if source.id not in planned:
            yield f"from more sources (such as {source.file})"
        elif source.frames != planned[source.id].frames:
            yield f"with {source.frames} frames in a clip"
        elif source.sha256 != planned[source.id].sha256:
            yield f"from another {source.file}, or other truth or another view of it"
    if extra := {event.name for event in stored.events} - {event.name for event in plan.events}:
        yield f"with more variants ({', '.join(sorted(extra))})"


def _sequence_map(ids: Sequence[str]) -> str:
    """TrackEval's list of the sequences to score, which it reads as CSV."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([name] for name in ("name", *ids))
    return text.getvalue()
