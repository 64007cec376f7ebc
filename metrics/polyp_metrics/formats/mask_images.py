"""Objects from mask images: each connected region is one."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import MAX_OBJECTS_PER_FRAME, Annotations
from polyp_metrics.formats.images import read_map, read_mask
from polyp_metrics.formats.names import REAL_COLON_VIDEO
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.records import Record, Size, gather, named_frames
from polyp_metrics.parallel import map_in_threads


def read_mask_images(
    root: Path, group: str, files: Mapping[str, Path], *, options: ReadOptions, scale: int | None
) -> Annotations:
    """Truth if `scale` is None. Otherwise maps cut at half of `scale`; a region's score is its mean probability."""

    def read(item: tuple[int, Path]) -> tuple[list[Record], Size]:
        frame, path = item
        probability = None if scale is None else _probability(path, scale)
        polyp = read_mask(path) if probability is None else probability >= 0.5
        count, regions, stats, _ = cv2.connectedComponentsWithStats(polyp.astype(np.uint8), connectivity=8)
        areas = stats[:, cv2.CC_STAT_AREA]
        kept = np.flatnonzero(areas[1:] >= options.min_area) + 1
        if len(kept) > MAX_OBJECTS_PER_FRAME:
            raise InputError(f"{path}: has {len(kept):,} regions, over the limit of {MAX_OBJECTS_PER_FRAME:,}")
        sums = None if probability is None else np.bincount(regions[polyp], probability[polyp], count)
        records = [
            Record(
                frame,
                stats[region, :4].tolist(),
                path.name,
                score=None if sums is None else sums[region] / areas[region],
                mask=rle.encode(regions == region) if options.masks else None,
            )
            for region in kept
        ]
        return records, (polyp.shape[1], polyp.shape[0])

    frames = map_in_threads(read, list(enumerate(files.values())))
    video = bool(REAL_COLON_VIDEO.fullmatch(group))
    timeline = named_frames(list(files), [size for _, size in frames], video=video)
    records = [record for found, _ in frames for record in found]
    return gather(records, "xywh", timeline, next(iter(files.values())).parent, "file")


def _probability(path: Path, scale: int) -> np.ndarray:
    levels = read_map(path)
    white = 1 if levels.dtype.kind == "f" else min(scale, np.iinfo(levels.dtype).max)
    if levels.max() > white:
        raise InputError(f"{path}: holds values up to {levels.max():g}, but the maps of its folder run to {white}")
    return levels / white
