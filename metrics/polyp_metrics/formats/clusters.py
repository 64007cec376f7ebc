"""A CSV file that says which video or patient each frame comes from."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.names import IMAGE_SUFFIXES
from polyp_metrics.formats.text import Row, read_table

_CLUSTER_COLUMNS = ("cluster", "patient", "case", "video", "sequence", "clip")  # The larger unit wins.
_SET_COLUMNS = ("set", "dataset", "data_set")

_Listed = dict[str, dict[str, str]]
"""The cluster by frame and then by data set. The set is "" if the file has no such column."""


def read_clusters(path: Path, ids: Sequence[str], datasets: Mapping[str, str | None] | None = None) -> dict[str, str]:
    """The cluster of each of `ids`, from a CSV file with the columns `frame` and `cluster`.

    With a `set` column the file may leave out whole data sets, whose frames are then their own clusters.
    `datasets` gives the set of each id, which an id of a single data set does not show.
    """
    path = Path(path)
    places = {name: _place(name, (datasets or {}).get(name)) for name in ids}
    listed = _read_listed(path, {*ids, *(stem for _, stem in places.values())})
    sets = {name for own in listed.values() for name in own}
    covered = sets & {dataset for dataset, _ in places.values()} - {""}
    clusters = {}
    for name, (dataset, stem) in places.items():
        if dataset in covered:
            found = {own[dataset] for key in (name, stem) if dataset in (own := listed.get(key, {}))}
        else:
            found = set(listed.get(name, {}).values()) or ({name} if covered else set())
        if len(found) > 1:
            raise InputError(
                f"{path}: puts frame {name} in {abridge(sorted(found))}; "
                "name the folder of the data set as the file does, or keep only that set's rows"
            )
        clusters[name] = found.pop() if found else ""
    if unlisted := [name for name in ids if not clusters[name]]:
        raise InputError(f"{path}: gives no cluster for {abridge(unlisted)}")
    return clusters


def _read_listed(path: Path, known: set[str]) -> _Listed:
    header, rows = _read_table(path)
    cluster_column = next(name for name in _CLUSTER_COLUMNS if name in header)
    set_column = next((name for name in _SET_COLUMNS if name in header), None)
    listed: _Listed = {}
    for row in rows:
        cells = dict(zip(header, (unicodedata.normalize("NFC", cell) for cell in row.cells), strict=False))
        frame, cluster = cells.get("frame"), cells.get(cluster_column)
        if not frame or not cluster:
            raise InputError(f"{path}, line {row.line}: needs both a frame and a cluster")
        if frame not in known and Path(frame).suffix.lower() in IMAGE_SUFFIXES:
            frame = frame.rpartition(".")[0]
        dataset = _plain(cells.get(set_column, "")) if set_column else ""
        if (earlier := listed.setdefault(frame, {}).setdefault(dataset, cluster)) != cluster:
            raise InputError(f"{path}, line {row.line}: {frame} is already in cluster {earlier}")
    return listed


def _read_table(path: Path) -> tuple[list[str], list[Row]]:
    for column in _CLUSTER_COLUMNS:
        with suppress(InputError):
            return read_table(path, ("frame", column))
    return read_table(path, ("frame", "cluster"))  # for its message


def _place(name: str, dataset: str | None) -> tuple[str, str]:
    """The data set and the stem of an id."""
    if dataset:
        return _plain(dataset), name.removeprefix(f"{dataset}__")
    prefix, found, stem = name.partition("__")
    return (_plain(prefix), stem) if found else ("", name)


def _plain(dataset: str) -> str:
    return re.sub(r"[\W_]", "", dataset.casefold())
