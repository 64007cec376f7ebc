"""A CSV file that says which video or patient each frame comes from."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import IMAGE_SUFFIXES
from polyp_metrics.storage.files import read_text


def read_clusters(path: Path, ids: Sequence[str]) -> dict[str, str]:
    """The cluster of each of `ids`, from a CSV file with the columns `frame` and `cluster`."""
    text = unicodedata.normalize("NFC", read_text(Path(path)))
    try:
        lines = next(filter(None, (_from_header(text, separator) for separator in ",;\t")), None)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file: {error}") from error
    if lines is None:
        raise InputError(f"{path}: a header line must name the columns frame and cluster")
    header = [name.lower() for name in lines[0][1]]
    columns, known = (header.index("frame"), header.index("cluster")), set(ids)
    clusters: dict[str, str] = {}
    for number, row in lines[1:]:
        frame, cluster = (row[column] if column < len(row) else "" for column in columns)
        if not frame or not cluster:
            raise InputError(f"{path}, line {number}: needs both a frame and a cluster")
        if frame not in known and Path(frame).suffix.lower() in IMAGE_SUFFIXES:
            frame = frame.rpartition(".")[0]
        if clusters.setdefault(frame, cluster) != cluster:
            raise InputError(f"{path}, line {number}: {frame} is already in cluster {clusters[frame]}")
    if unlisted := [frame for frame in ids if frame not in clusters]:
        raise InputError(f"{path}: gives no cluster for {abridge(unlisted)}")
    return {frame: clusters[frame] for frame in ids}


def _from_header(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The header and the filled rows below it, each with its line. Empty if this separator shows no header."""
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    return list(dropwhile(lambda line: not {"frame", "cluster"} <= {cell.lower() for cell in line[1]}, lines))
