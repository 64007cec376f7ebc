"""A variant's boxes as a COCO file: the true ones, and a detector's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.regions import connected_regions
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import Manifest, Source, boxes_path, mask_path


def write_true_boxes(bench: Path, manifest: Manifest) -> None:
    """One box for each connected region of a mask, as `polyp-metrics detect` takes them."""
    known: dict[bytes, np.ndarray] = {}  # Most variants leave the mask alone.

    def regions(path: Path) -> np.ndarray:
        if (digest := hashlib.sha256(path.read_bytes()).digest()) not in known:
            known[digest] = connected_regions(np.ascontiguousarray(read_mask(path)))[1]
        return known[digest]

    for variant, ids in manifest.kept_ids.items():
        found = map_in_threads(regions, [mask_path(bench, variant, id) for id in ids])
        objects = {
            id: [{"bbox": row[:4], "area": row[4]} for row in rows.tolist()]
            for id, rows in zip(ids, found, strict=True)
        }
        _write(boxes_path(bench, variant), manifest.sources, objects)


def write_detections(path: Path, manifest: Manifest, boxes: Mapping[str, np.ndarray]) -> None:
    """With the images listed, so that a frame with no box differs from one that was not looked at."""
    objects = {
        id: [{"bbox": row[:4], "area": row[2] * row[3], "score": row[4]} for row in rows.tolist()]
        for id, rows in boxes.items()
    }
    _write(path, manifest.sources, objects)


def read_detections(path: Path) -> dict[str, np.ndarray]:
    """What `write_detections` wrote, or nothing if there is no such file."""
    if not path.exists():
        return {}
    try:
        stored = msgspec.json.decode(path.read_bytes())
        rows: dict[int, list[list[float]]] = {image["id"]: [] for image in stored["images"]}
        for each in stored["annotations"]:
            rows[each["image_id"]].append([*each["bbox"], each["score"]])
        return {each["file_name"][:-4]: np.array(rows[each["id"]], float).reshape(-1, 5) for each in stored["images"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged file; delete it, and run the same command again") from error


def _write(path: Path, sources: tuple[Source, ...], objects: Mapping[str, list[dict[str, Any]]]) -> None:
    """A frame has the same image id in every variant: its place among the sources, from 1."""
    listed = [(number, source) for number, source in enumerate(sources, start=1) if source.id in objects]
    rows = [{"image_id": number, **each} for number, source in listed for each in objects[source.id]]
    data = {
        "info": {},
        "images": [{"id": n, "file_name": f"{s.id}.png", "width": s.width, "height": s.height} for n, s in listed],
        "annotations": [{"id": n, "category_id": 1, "iscrowd": 0, **row} for n, row in enumerate(rows, start=1)],
        "categories": [{"id": 1, "name": "polyp"}],
    }
    write_atomic(path, msgspec.json.encode(data))
