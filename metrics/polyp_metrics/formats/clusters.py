"""A CSV file that says which video or patient each frame comes from."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.names import IMAGE_SUFFIXES
from polyp_metrics.formats.text import read_table


def read_clusters(path: Path, ids: Sequence[str]) -> dict[str, str]:
    """The cluster of each of `ids`, from a CSV file with the columns `frame` and `cluster`."""
    header, rows = read_table(Path(path), ("frame", "cluster"))
    columns, known = (header.index("frame"), header.index("cluster")), set(ids)
    clusters: dict[str, str] = {}
    for row in rows:
        frame, cluster = (unicodedata.normalize("NFC", row.cells[k]) if k < len(row.cells) else "" for k in columns)
        if not frame or not cluster:
            raise InputError(f"{path}, line {row.line}: needs both a frame and a cluster")
        if frame not in known and Path(frame).suffix.lower() in IMAGE_SUFFIXES:
            frame = frame.rpartition(".")[0]
        if clusters.setdefault(frame, cluster) != cluster:
            raise InputError(f"{path}, line {row.line}: {frame} is already in cluster {clusters[frame]}")
    if unlisted := [frame for frame in ids if frame not in clusters]:
        raise InputError(f"{path}: gives no cluster for {abridge(unlisted)}")
    return {frame: clusters[frame] for frame in ids}
