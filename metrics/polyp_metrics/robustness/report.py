"""Write the report: one self-contained HTML file, with JSON, CSV and LaTeX beside it."""

from dataclasses import replace
from pathlib import Path

from polyp_metrics.robustness import gallery, page, tables, wording
from polyp_metrics.robustness.detectors import showing as detectors
from polyp_metrics.robustness.frames import frames_csv
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.summary import POLYP_SIZES
from polyp_metrics.robustness.trackers import showing as trackers
from polyp_metrics.robustness.trackers.scoring import ClipsResult
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.results import refuse_foreign_files

_SUFFIXES = (".html", ".csv", ".frames.csv", ".detectors.csv", ".tracks.csv", ".tex")


def check_report_folder(out: Path | str, clusters: Path | None = None) -> None:
    refuse_foreign_files(Path(out) / "report.json", _SUFFIXES, [clusters])


def write_report(result: RobustnessResult | ClipsResult, out: Path | str) -> Path:
    """Write report.html, .json, .csv, and the others in `out`, and return the first one's path."""
    check_report_folder(out)
    # All are made before any is written, so that an unreadable frame cannot leave new and old files mixed.
    files = _files_of_clips(result) if isinstance(result, ClipsResult) else _files(result)
    for suffix, text in {".json": result.scores.to_json(), **files}.items():
        write_atomic(Path(out) / f"report{suffix}", text)
    for suffix in _SUFFIXES - files.keys():  # An earlier report's would look like a part of this one.
        (Path(out) / f"report{suffix}").unlink(missing_ok=True)
    return Path(out) / "report.html"


def _files(result: RobustnessResult) -> dict[str, str]:
    files = {".csv": tables.csv_table(result).to_csv(), ".frames.csv": frames_csv(result), ".tex": _latex(result)}
    if result.detection:
        files[".detectors.csv"] = detectors.csv_table(result).to_csv()
    if result.tracking:
        files[".tracks.csv"] = trackers.tracks_csv(result.tracking)
        files[".tex"] += "\n" + trackers.latex(result.tracking)
    return files | {".html": _html(result)}


def _files_of_clips(result: ClipsResult) -> dict[str, str]:
    html = page.render("clips.html.jinja", tracking=result, gallery=gallery, trackers=trackers)
    return {".csv": trackers.tracks_csv(result), ".tex": trackers.latex(result), ".html": html}


def _latex(result: RobustnessResult) -> str:
    drops = [
        table(result, score) for score in result.drop_scores for table in (tables.drop_table, tables.net_drop_table)
    ]
    boxes = detectors.latex_tables(result) if result.detection else []
    editor = wording.describe_editor(result.manifest.settings)
    return "\n".join(
        replace(part, title=f"{table.title}; edits by {editor}").to_latex()
        for table in (*drops, tables.alarm_table(result), tables.adjusted_drop_table(result), *boxes)
        for part in page.split_columns(table)
        if table.rows
    )


def _html(result: RobustnessResult) -> str:
    size_order = {label: place for place, label in enumerate(POLYP_SIZES)}
    modules = {"detectors": detectors, "gallery": gallery, "tables": tables, "trackers": trackers, "wording": wording}
    return page.render("report.html.jinja", result=result, size_order=size_order, **modules)
