"""What `table` writes: table.json, the table in three formats, and the figures."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.stats import resampling
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.results import Result, read_result, refuse_foreign_files
from polyp_metrics.table.contest import Contest
from polyp_metrics.table.layout import Layout

_TEXTS = {".tex": Layout.to_latex, ".md": Layout.to_markdown, ".csv": Layout.to_csv}
_FIGURES = ("pr-curves", "f-curves", "hota-curves", "frames")
_PICTURES = (".pdf", ".png")
# Names are drawn as they are typed, and publishers refuse Matplotlib's default Type 3 fonts.
_STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 8, "legend.frameon": False}


def check_table_folder(out: Path, inputs: Sequence[Path | None]) -> None:
    """Refuse, before any work, a folder in which a user's file would be replaced."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file, but --out names a folder")
    for folder in inputs:
        if folder and folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{out}: is in the input {folder}, where its pictures would be read; choose another --out")
    refuse_foreign_files(out / "table.json", list(_TEXTS), inputs)
    ours = _earlier_figures(out)
    for path in (out / f"{stem}{suffix}" for stem in _FIGURES for suffix in _PICTURES):
        if path.exists() and path.stem not in ours:
            raise InputError(f"{path}: is not from this command, and would be overwritten; choose another --out")


def write_table(layout: Layout, out: Path, seed: int, figures: bool) -> Result:
    """Everything is drawn before anything is written, so that an error leaves an earlier table whole."""
    drawn = dict(_figures(layout.contest)) if figures else {}
    files: dict[str, str | bytes] = {f"table{suffix}": render(layout) for suffix, render in _TEXTS.items()}
    for stem, draw in drawn.items():
        files |= {stem + suffix: data for suffix, data in _render(draw)}
    result = _result(layout, seed, list(drawn))
    for stem in _earlier_figures(out) - drawn.keys():
        for suffix in _PICTURES:
            (out / f"{stem}{suffix}").unlink(missing_ok=True)
    result.write_json(out / "table.json")
    for name, data in files.items():
        write_atomic(out / name, data)
    return result


def _result(layout: Layout, seed: int, figures: Sequence[str]) -> Result:
    contest, results = layout.contest, layout.contest.results
    tests = {"unit": contest.unit, "correction": "Holm, over all columns", "intervals": resampling.METHOD, "seed": seed}
    protocols = {name: result.protocol for name, result in results.items()}
    first, *others = protocols.values()
    shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    leads: dict[str, dict[str, Any]] = {}
    for (heading, key), lead in layout.leads.items():
        leads.setdefault(heading, {})[key] = lead.describe()
    details = {
        "caption": layout.caption,
        "columns": {column.key: column.score.describe() | {"label": column.label} for column in contest.columns},
        "leads": leads,
        "curves": contest.curves,
        "figures": figures,
        "protocols": protocols,
    }
    for key in ("by", "by_size", "confusion"):
        if own := {name: result.details[key] for name, result in results.items() if key in result.details}:
            details[key] = own
    summary = {name: result.summary for name, result in results.items()}
    groups = {name: result.groups for name, result in results.items()}
    return Result(shared | {"tests": tests}, summary, groups, tuple(_notes(layout)), details)


def _notes(layout: Layout) -> Iterator[str]:
    """A note that every method has is given once."""
    results = layout.contest.results
    for note in dict.fromkeys(note for result in results.values() for note in result.notes):
        owners = [name for name, result in results.items() if note in result.notes]
        yield note if len(owners) == len(results) else f"{', '.join(owners)}: {note}"
    yield from layout.contest.notes
    judged = {heading for (heading, _), lead in layout.leads.items() if lead.holds is not None}
    unjudged = [place for place, lead in layout.leads.items() if lead.against and lead.holds is None]
    if few := {f"{heading} {key}" if heading in judged else heading: None for heading, key in unjudged}:
        yield (
            f"No lead is marked under {abridge(list(few))}: that needs {resampling.FEWEST_CLUSTERS} independent "
            "frames, videos or clusters."
        )
    tested = {block.heading for block in layout.contest.blocks if block.test}
    if bare := [" ".join(place) for place, lead in layout.leads.items() if place[0] in tested and not lead.against]:
        yield f"There is no paired test of {abridge(bare)}, so no lead is marked there."


def _figures(contest: Contest) -> Iterator[tuple[str, Callable[[], Any]]]:
    from polyp_metrics.table.plots import draw_curves  # Matplotlib is slow to import.

    for plot in contest.plots if contest.curves else ():
        yield plot.file, partial(draw_curves, contest.curves, list(contest.results), plot)
    yield from contest.figures.items()


def _render(draw: Callable[[], Any]) -> Iterator[tuple[str, bytes]]:
    from matplotlib import rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        for suffix in _PICTURES:
            buffer = io.BytesIO()
            # With no date in the file, a second run gives the same bytes.
            figure.savefig(buffer, format=suffix[1:], dpi=200, metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # It is laid out now.
            yield suffix, buffer.getvalue()


def _earlier_figures(out: Path) -> set[str]:
    path = out / "table.json"
    return set(read_result(path).details.get("figures", ())) & set(_FIGURES) if path.exists() else set()
