"""Objects from mask images: each connected region of one value, or each value where those number the objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import MAX_OBJECTS_PER_FRAME, Annotations
from polyp_metrics.formats.images import is_painted, map_of
from polyp_metrics.formats.labels import PLAIN, Labels, label_pixels
from polyp_metrics.formats.mask_folders import Clip, MaskTree
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.mask_values import holds_objects
from polyp_metrics.formats.pairing import check_same_benchmark, images_by_stem, without_tags
from polyp_metrics.formats.pixels import read_pixels
from polyp_metrics.formats.prediction_kinds import states_labels
from polyp_metrics.formats.predictions import SAY_WHICH, Scale, blank_if_paper, full_scale, is_stray, white_of
from polyp_metrics.formats.reader import FrameFiles, Side
from polyp_metrics.formats.records import Record
from polyp_metrics.formats.regions import Regions, connected_regions, measured, regions_of_each_value
from polyp_metrics.formats.timeline import Size
from polyp_metrics.parallel import map_in_threads


@dataclass(frozen=True)
class MaskImages:
    """One side's masks. `names` gives each file its path as a video or data set and a frame."""

    side: Side
    names: dict[Path, str]
    polyp_free: set[Path]
    reader: MaskReader
    scale: Scale | None
    """None unless the files may be maps. Those have a threshold of 0.5, and a region's score is its mean."""

    def read(self, files: FrameFiles) -> Annotations:
        frames, sizes = zip(*map_in_threads(self._objects, list(files.paths.values())), strict=True)
        classes = any(record.label for records in frames for record in records)
        if not classes:
            frames = tuple([record._replace(label=None) for record in records] for records in frames)
        return files.gather(frames, "xywh", sizes=sizes, video=self.side.tracking)

    def _objects(self, path: Path) -> tuple[list[Record], Size]:
        found = self._read(path)
        if isinstance(found, Labels):
            regions, stats = self._regions(path, found)
        else:
            levels, white = found
            regions, stats = connected_regions(levels >= (0.5 if white == 1 else (white + 1) // 2))
        kept = np.flatnonzero(stats[:, 4] >= self.side.options.min_area) + 1
        if len(kept) > MAX_OBJECTS_PER_FRAME:
            raise InputError(f"{path}: has {len(kept):,} regions, over the limit of {MAX_OBJECTS_PER_FRAME:,}")
        records = []
        for region in kept.tolist():
            x, y, width, height = box = stats[region - 1, :4].tolist()
            window = np.s_[y : y + height, x : x + width]
            inside = regions[window] == region
            record = Record(path.name, box, mask=rle.encode(regions == region) if self.side.options.masks else None)
            if isinstance(found, Labels):
                name = found.names[np.bincount(found.ids[window][inside]).argmax() - 1]
                score, number = None if self.side.truth is None else 1.0, name if self.side.tracking else None
                records.append(record._replace(score=score, label=self._class(path, name), id=number))
            else:
                score = levels[window][inside].mean(dtype=np.float64) / white
                records.append(record._replace(score=min(score, 1.0), label=""))
        return records, (regions.shape[1], regions.shape[0])

    def _read(self, path: Path) -> Labels | tuple[np.ndarray, int]:
        if path in self.polyp_free:
            return self.reader.blank(path)
        if self.scale is None:
            labels = self.reader.read(path)
            for remark in labels.remarks:
                self.side.notes.add(self.reader.note("{n} masks", remark))
            return labels
        pixels = read_pixels(path)
        if is_painted(pixels) or (self.scale.white == 1 and pixels.levels.dtype.kind == "u" and not pixels.lossy):
            return label_pixels(pixels, self.reader.values_for(path.parent))
        levels = blank_if_paper(map_of(pixels), self.scale)
        if is_stray(levels, levels.max(), self.scale):
            raise InputError(f"{path}: holds only low levels such as 1, but other files hold 0 and 255; {SAY_WHICH}")
        return levels, white_of(path, levels, self.scale)

    def _regions(self, path: Path, labels: Labels) -> Regions:
        if self._word(path) == "instances":
            return measured(labels.ids)
        regions, stats = regions_of_each_value(labels)
        if not self.side.tracking:
            return regions, stats
        if labels.names == (PLAIN,) or (labels.binary and len(stats) > 1) or self._word(path) == "classes":
            raise InputError(
                f"{path}: has no track ids; `polyp-metrics detect` scores untracked masks. If each value is one "
                f"track, say {self.reader.option} instances"
            )
        self.side.notes.add(f"each value in the masks was read as one track; see {self.reader.option}.")
        return measured(labels.ids)

    def _class(self, path: Path, name: str) -> str:
        """A colour or a word is a class. A number may as well count the objects, so it is one only if the user says."""
        values, options = self.reader.values_for(path.parent), self.side.options
        if self._word(path) == "instances" or self.side.tracking:
            return ""
        if name == PLAIN and not (values and values.names_classes):
            return ""
        renames = {*options.class_names, *(options.gt_classes if self.side.truth is None else options.pred_classes)}
        if not name.isdigit() or self._word(path) == "classes" or renames or (values and values.names_classes):
            return name
        if name != "1":
            hint = f"the masks' numbers were not scored as classes; if they are, say {self.reader.option} classes."
            self.side.notes.add(hint)
        return ""

    def _word(self, path: Path) -> str | None:
        values = self.reader.values_for(path.parent)
        return (values and values.word) or ("instances" if holds_objects(path.parent) else None)


def find_mask_images(path: Path, side: Side) -> MaskImages:
    names, polyp_free = {path: path.name}, set[Path]()
    if side.truth:
        check_same_benchmark(side.truth.path, path)
    if path.is_dir():
        tree = MaskTree(path, predictions=side.truth is not None, objects=True)
        names = {
            file: "/".join((*clip.parts, f"{stem}.png"))
            for clip in tree.clips
            for stem, file in _by_frame_name(clip).items()
        }
        polyp_free = {file for clip in tree.clips if clip.polyp_free for file in clip.frames.values()}
        for note in tree.notes:
            side.notes.add(note)
        side.notes.add("{n} frames of negative sequences have no masks, and are polyp-free.", count=len(polyp_free))
    values = side.options.gt_values if side.truth is None else side.options.pred_values
    reader = MaskReader(values, f"{side.flag}-values")
    as_masks = side.truth is None or side.tracking or states_labels(reader.stated)
    for folder in {file.parent for file in names}:
        reader.values_for(folder)
    for note in reader.notes():
        side.notes.add(note)
    return MaskImages(side, names, polyp_free, reader, None if as_masks else full_scale(names, values))


def _by_frame_name(clip: Clip) -> Mapping[str, Path]:
    """A detector names the frame, and not its mask."""
    if clip.polyp_free or not all(stem.endswith("_mask") for stem in clip.masks):
        return clip.masks or clip.frames
    beside = clip.frame_folder and clip.frame_folder.is_dir() and images_by_stem(clip.frame_folder)
    return without_tags(beside or clip.frames, clip.masks)
