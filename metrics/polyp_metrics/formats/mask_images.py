"""Objects from mask images: each connected region is one."""

from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import MAX_OBJECTS_PER_FRAME, Annotations
from polyp_metrics.formats.images import read_mask
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.predictions import Scale, read_levels
from polyp_metrics.formats.reader import FrameFiles
from polyp_metrics.formats.records import Record
from polyp_metrics.formats.timeline import Size
from polyp_metrics.parallel import map_in_threads


def read_mask_images(files: FrameFiles, options: ReadOptions, scale: Scale | None) -> Annotations:
    """Truth if `scale` is None. Otherwise maps, with a threshold of 0.5; a region's score is its mean probability."""

    def read(path: Path) -> tuple[list[Record], Size]:
        probability = None if scale is None else np.divide(*read_levels(path, scale))
        polyp = read_mask(path) if probability is None else probability >= 0.5
        count, regions, stats, _ = cv2.connectedComponentsWithStats(polyp.astype(np.uint8), connectivity=8)
        areas = stats[:, cv2.CC_STAT_AREA]
        kept = np.flatnonzero(areas[1:] >= options.min_area) + 1
        if len(kept) > MAX_OBJECTS_PER_FRAME:
            raise InputError(f"{path}: has {len(kept):,} regions, over the limit of {MAX_OBJECTS_PER_FRAME:,}")
        sums = None if probability is None else np.bincount(regions[polyp], probability[polyp], count)
        records = [
            Record(
                path.name,
                stats[region, :4].tolist(),
                score=None if sums is None else sums[region] / areas[region],
                mask=rle.encode(regions == region) if options.masks else None,
            )
            for region in kept
        ]
        return records, (polyp.shape[1], polyp.shape[0])

    frames, sizes = zip(*map_in_threads(read, list(files.paths.values())), strict=True)
    return files.gather(frames, "xywh", sizes=sizes)
