"""Write the report: one self-contained HTML file, with JSON, CSV and LaTeX beside it."""

import base64
from dataclasses import replace
from pathlib import Path

import jinja2

from polyp_metrics.robustness import gallery, tables
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.robustness.wording import describe_editor, findings, ranking
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.results import refuse_foreign_files


def check_report_folder(out: Path | str, clusters: Path | None = None) -> None:
    refuse_foreign_files(Path(out) / "report.json", (".html", ".csv", ".tex"), [clusters])


def write_report(result: RobustnessResult, out: Path | str) -> Path:
    """Write report.html, report.json, report.csv and report.tex in `out`, and return the first one's path."""
    check_report_folder(out)
    drops = [
        table(result, score) for score in result.drop_scores for table in (tables.drop_table, tables.net_drop_table)
    ]
    editor = describe_editor(result.manifest.settings)
    paper_tables = [
        replace(table, title=f"{table.title}; edits by {editor}") for table in (*drops, tables.alarm_table(result))
    ]
    # All four are made before any is written, so that an unreadable frame cannot leave new and old files mixed.
    files = {
        "report.json": result.scores.to_json(),
        "report.csv": tables.csv_table(result).to_csv(),
        "report.tex": "\n".join(table.to_latex() for table in paper_tables if table.rows),
        "report.html": _html(result),
    }
    for name, text in files.items():
        write_atomic(Path(out) / name, text)
    return Path(out) / "report.html"


def _html(result: RobustnessResult) -> str:
    from polyp_metrics.robustness import plots  # Matplotlib is slow to import, and scoring does not need it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polyp_metrics.robustness", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("report.html.jinja").render(
        editor=describe_editor(result.manifest.settings),
        findings=findings(result),
        ranking=ranking(result),
        result=result,
        tables=tables,
        plots=plots.drop_plots(result),
        colours=plots.colours(result),
        example=gallery.example_edits(result),
        failures={name: gallery.worst_failures(result, name) for name in result.pixels},
        outlines={"truth": gallery.TRUTH_COLOUR, "prediction": gallery.PREDICTION_COLOUR},
    )
