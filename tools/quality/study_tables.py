"""Print the tables of docs/study.md, in points, from the reports that bench_study.py wrote.

python tools/quality/study_tables.py runs/study
"""

import json
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Cell, Table

Json = dict[str, Any]
PAPER_EDITS = ("control", "size-10", "size-20", "size-30", "position-10", "position-20")


def points(entry: Json, key: str) -> Cell:
    if entry.get(key) is None:
        return None
    interval = entry.get(f"{key}_ci")
    return Estimate(100 * entry[key], interval and (100 * interval[0], 100 * interval[1]))


def columns_of(reports: dict[str, Json]) -> list[tuple[str, Json, str]]:
    return [(f"{name}, {part}", report, name) for part, report in reports.items() for name in report["groups"]]


def paper_table(reports: dict[str, Json]) -> Table:
    columns = columns_of(reports)
    cells = [("real", "dice"), ("healthy", "fpr"), ("healthy", "alarm_rate"), *((each, "drop") for each in PAPER_EDITS)]
    rows: list[list[Cell]] = [
        [f"{key}, {variant}", *(points(report["groups"][name].get(variant, {}), key) for _, report, name in columns)]
        for variant, key in cells
    ]
    # A report's own means also count any ladders that it has.
    drops = [[100 * r["groups"][name][each]["drop"] for each in PAPER_EDITS] for _, r, name in columns]
    rows.append(["mean with control", *map(fmean, drops)])
    if "sam2" not in reports:
        rows.append(["mean, net of control", *(points(r["summary"][name], "mean_net_drop") for _, r, name in columns)])
    return Table(["", *(title for title, _, _ in columns)], rows, "Table II", digits=1)


def weakness_table(diagnoses: dict[str, Json], title: str) -> Table:
    """A cell has the level at which the kind breaks the model, and the points lost at its worst level."""
    found = [{each["kind"]: each for each in diagnosis["weaknesses"]} for diagnosis in diagnoses.values()]

    def cell(weakness: Json | None) -> str:
        if weakness is None:
            return ""
        first, worst = ", ".join(level["variant"] for level in weakness["breaks_at"]), weakness["worst"]
        return f"{first}; {100 * worst['loss']:.0f} at {worst['variant']}"

    kinds = dict.fromkeys(kind for diagnosis in diagnoses.values() for kind in diagnosis["ladders"])
    return Table(["Kind", *diagnoses], [[kind, *(cell(each.get(kind)) for each in found)] for kind in kinds], title)


def level_table(reports: dict[str, Json], key: str, title: str) -> Table:
    columns = columns_of(reports)
    variants = dict.fromkeys(variant for _, report, name in columns for variant in report["groups"][name])
    rows = [[each, *(points(r["groups"][name].get(each, {}), key) for _, r, name in columns)] for each in variants]
    return Table(["Variant", *(title for title, _, _ in columns)], rows, title, digits=1)


def tracking_table(tracking: Json) -> Table:
    keys = ("hota", "hota_drop", "deta", "assa", "mota", "idf1", "found_again", "same_id")
    rows = [
        [name, event, entry["n"], *(points(entry, key) for key in keys), entry["switches"], entry.get("delay")]
        for name, events in tracking["groups"].items()
        for event, entry in events.items()
    ]
    return Table(["Tracker", "Event", "Clips", *keys, "switches", "delay"], rows, "Clips", [1] * 11 + [2, 1])


def main() -> None:
    reports = {path.parent.name: json.loads(path.read_text()) for path in Path(sys.argv[1]).glob("*/report.json")}
    paper, full = ({part: reports[part] for part in (f"{each}-test", f"{each}-other")} for each in ("paper", "full"))
    few, boxes = {"sam2": reports["sam2"]}, {part: report["details"]["detection"] for part, report in full.items()}
    for table in (
        paper_table(paper),
        paper_table(few),
        weakness_table({t: r["details"]["diagnoses"][name] for t, r, name in columns_of(full | few)}, "Segmenters"),
        weakness_table({t: r["diagnoses"][name] for t, r, name in columns_of(boxes)}, "Detectors"),
        level_table(full | few, "drop", "Drop in Dice from real, controls included"),
        level_table(full, "net_drop", "Net drop in Dice"),
        level_table(few, "net_drop", "Net drop in Dice, beside SAM 2"),
        level_table(boxes, "net_drop_f1", "Net drop in F1"),
        tracking_table(reports["clips"]["details"]["tracking"]),
    ):
        print(table.to_markdown())


if __name__ == "__main__":
    main()
