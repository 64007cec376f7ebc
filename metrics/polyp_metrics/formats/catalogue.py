"""Every format of boxes and tracks, found by its name or by what a file proves."""

from pathlib import Path
from typing import Literal, get_args

from polyp_metrics.errors import InputError
from polyp_metrics.formats import csv_table, frame_tables, mot, sun, yolo
from polyp_metrics.formats.reader import Format, Side
from polyp_metrics.formats.sample import Sample

Kind = Literal["text", "json", "xml", "image"]
MASKS = "masks"

_ALIASES = {
    "motchallenge": "mot",
    "pascalvoc": "voc",
    "kumc": "voc",
    "kvasirseg": "kvasir",
    "sunseg": "coco",
    "ldpolypvideo": "ldpolyp",
    "ytvis": "youtubevis",
    "maskimages": MASKS,
}


def formats_of(kind: Kind) -> tuple[Format, ...]:
    """In the order in which they are tried. Scoring text files does not wait for the other readers' imports."""
    if kind == "json":
        from polyp_metrics.formats import coco, coco_results, frame_list, kvasir, labelme, youtube_vis

        lists = (coco_results.RESULTS, coco_results.ULTRALYTICS)
        return (youtube_vis.YOUTUBE_VIS, *lists, coco.COCO, labelme.LABELME, frame_list.FRAME_LIST, kvasir.KVASIR)
    if kind == "xml":
        from polyp_metrics.formats import cvat, voc

        return cvat.CVAT, voc.VOC
    by_frame = (frame_tables.LDPOLYP, frame_tables.POLYPGEN, yolo.YOLO)
    return (frame_tables.CSV_BY_IMAGE, csv_table.CSV, mot.MOTS, sun.SUN, *by_frame, mot.MOT) if kind == "text" else ()


def recognise(path: Path, kind: Kind) -> Format | None:
    """The format that a file proves. A text file with no rows proves none."""
    sample = Sample(path)
    if kind == "text" and not sample.rows:
        return None
    return next((found for found in formats_of(kind) if found.proven_by(sample)), None)


def stated_format(side: Side) -> tuple[Kind | None, Format | None]:
    """The kind of file and the format that the user's options name, if they do."""
    kind, found = _named(side.format, side.flag) if side.format else (None, None)
    columns = side.columns
    if not (columns.in_order or columns.by_header):
        return kind, found
    if kind not in (None, "text"):
        raise InputError(f"{side.flag}-columns names the columns of a text file, which {side.format} is not")
    if columns.by_header:
        return "text", found or csv_table.CSV
    if {"frame", "image"} & set(columns.in_order):
        return "text", csv_table.CSV
    like_yolo = found is yolo.YOLO or not {"polygon", "centre_x"}.isdisjoint(columns.in_order)
    return "text", yolo.YOLO if like_yolo else frame_tables.NAMED_COLUMNS


def _named(name: str, flag: str) -> tuple[Kind, Format | None]:
    def bare(key: str) -> str:
        letters = "".join(filter(str.isalnum, key.lower()))
        return _ALIASES.get(letters, letters)

    if bare(name) == MASKS:
        return "image", None
    keys = [MASKS]
    for kind in get_args(Kind):
        for found in formats_of(kind):
            if bare(found.key) == bare(name):
                return kind, found
            keys.append(found.key)
    raise InputError(f"{flag}-format must be one of {', '.join(sorted(keys))}, not {name!r}")
