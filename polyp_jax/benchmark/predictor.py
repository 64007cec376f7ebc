"""`predict`: a segmenter's map, or a detector's boxes, for every sample of a benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from polyp_jax.adapters.detectors import Detector, DetectorSpec, load_detector
from polyp_jax.adapters.maps import Map
from polyp_jax.adapters.segmenters import ModelUnderTest, Spec, load_segmenter
from polyp_jax.adapters.trackers import TrackerSpec
from polyp_jax.benchmark.boxes import read_detections, write_detections
from polyp_jax.benchmark.builder import OnProgress
from polyp_jax.benchmark.clips.tracks import pair_trackers, predict_tracks
from polyp_jax.runtime.locks import locked, refuse_foreign
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import read_image_and_mask
from polyp_metrics.formats.images import read_frame, read_map, write_png
from polyp_metrics.storage.clip_records import holds_clips
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import Manifest, Sample, image_path, mask_path, read_manifest
from polyp_metrics.storage.origins import difference
from polyp_metrics.storage.prediction_records import RECORD_NAME, PredictionRecord, read_record

_RECHECKED = 5
# Two runs of one network on a GPU differ a little: by these levels anywhere, and by more on this share of the pixels.
_LEVELS_OF_NOISE, _SHARE_OF_NOISE = 2, 1e-4
_BOX_NOISE = (1, 1, 1, 1, 0.01)  # in pixels, and in the score

Model = ModelUnderTest | Detector
_Made = TypeVar("_Made")


def predict(
    bench: Folder,
    out: Folder,
    *,
    segmenter: Spec | None = None,
    detector: DetectorSpec | None = None,
    tracker: TrackerSpec | None = None,
    progress: OnProgress = lambda *_: None,
) -> None:
    """Write `out/<variant>/<id>.png`, from 0 to 255 at the frame's size. Calling it again continues where it stopped.

    `segmenter` is anything that `load_segmenter` takes or returns, and None is `unet`. A prompted one skips the
    polyp-free samples. With a `detector` instead, this writes its boxes as COCO, in `out/<variant>.json`.
    With a `tracker`, `bench` is a folder of clips, and this writes MOTChallenge text in `out/<event>/<id>.txt`.
    """
    if segmenter is not None and detector is not None:
        raise InputError("give a segmenter or a detector, not both: each needs a folder of its own")
    bench, out = Path(bench), Path(out)
    if tracker is not None:
        # The detector is the one that is given, or else the segmenter stands in.
        finder = load_segmenter(segmenter or "unet") if detector is None else detector
        [pair] = pair_trackers(tracker, [load_detector(finder)])
        return predict_tracks(bench, out, *pair, progress)
    if holds_clips(bench):
        raise InputError(f"{bench}: holds clips, which are for trackers; add --tracker")
    manifest = read_manifest(bench)
    if detector is not None:
        _write_boxes(bench, manifest, out, load_detector(detector), progress)
    else:
        _write_maps(bench, manifest, out, load_segmenter("unet" if segmenter is None else segmenter), progress)


def _write_maps(bench: Path, manifest: Manifest, out: Path, model: ModelUnderTest, progress: OnProgress) -> None:
    samples = manifest.promptable if model.prompted else manifest.kept
    paths = {out / sample.variant / f"{sample.id}.png": sample for sample in samples}

    def segment(sample: Sample) -> Map:
        return segment_file(model, *(path(bench, sample.variant, sample.id) for path in (image_path, mask_path)))

    with _claimed(out, manifest, model):
        for path in _to_recheck([path for path in paths if path.exists()], model):
            if _differs(read_map(path), segment(paths[path])):
                raise InputError(f"{path}: {model.name} now gives another map; delete {out}, or choose another --out")
        _write_record(out, manifest, model)
        for done, (path, sample) in enumerate(paths.items(), start=1):
            if not path.exists():
                write_png(path, segment(sample))
            progress(f"predicting with {model.name}", done, len(paths))


def _write_boxes(bench: Path, manifest: Manifest, out: Path, model: Detector, progress: OnProgress) -> None:
    ids, done, total = manifest.kept_ids, 0, len(manifest.kept)
    with _claimed(out, manifest, model):
        found = {variant: read_detections(out / f"{variant}.json") for variant in ids}
        made = [(variant, id) for variant in ids for id in ids[variant] if id in found[variant]]
        for variant, id in _to_recheck(made, model):
            if _boxes_differ(found[variant][id], detect_file(model, image_path(bench, variant, id))):
                raise InputError(f"{out}: {model.name} now gives other boxes; delete it, or choose another --out")
        _write_record(out, manifest, model)
        for variant, own in found.items():
            for id in ids[variant]:
                if id not in own:
                    own[id] = detect_file(model, image_path(bench, variant, id))
                progress(f"detecting with {model.name}", done := done + 1, total)
            write_detections(out / f"{variant}.json", manifest, own)


def detect_file(model: Detector, image: Path) -> np.ndarray:
    """`model.detect`, with any failure naming the frame."""
    frame = read_frame(image)
    with _naming(image, model):
        return model.detect(frame)


def segment_file(model: ModelUnderTest, image: Path, mask: Path | None) -> Map:
    """`model.segment`, with any failure naming the frame."""
    inputs = read_image_and_mask(image, mask) if model.prompted else (read_frame(image), None)
    with _naming(image, model):
        return model.segment(*inputs)


def check_prediction_folder(out: Path, model: Model) -> None:
    refuse_foreign(out, RECORD_NAME)
    stored = _read_record(out)
    if stored and stored.segmenter_hash != model.digest:
        raise InputError(f"{out}: holds the predictions of other weights; delete it, or choose another --out")
    if stored and stored.options != model.options:
        raise InputError(f"{out}: holds predictions made with {stored.options}; delete it, or choose another --out")


@contextmanager
def _naming(image: Path, model: Model) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{image}: {model.name} failed on this frame: {error}") from error


@contextmanager
def _claimed(out: Path, manifest: Manifest, model: Model) -> Iterator[None]:
    """Lock a folder that is new, or that holds this model's predictions for this benchmark."""
    check_prediction_folder(out, model)
    with locked(out):
        stored = _read_record(out)
        other = stored and difference(manifest, stored.settings, stored.sources, stored.definitions)
        if stored and (other or stored.sources.keys() - {source.id for source in manifest.sources}):
            raise InputError(f"{out}: holds predictions for another benchmark; choose another --out")
        yield


def _to_recheck(made: list[_Made], model: Model) -> list[_Made]:
    """Code can change, or load another checkpoint, where no hash sees it."""
    return [] if model.kind in ("flax", "sam") else made[:: max(1, -(-len(made) // _RECHECKED))]


def _write_record(out: Path, manifest: Manifest, model: Model) -> None:
    sources = {source.id: source.sha256 for source in manifest.sources}
    prompted = isinstance(model, ModelUnderTest) and model.prompted
    record = PredictionRecord(
        model.digest, manifest.settings, sources, dict(model.options), prompted, definitions=manifest.definitions
    )
    write_atomic(out / RECORD_NAME, msgspec.json.format(msgspec.json.encode(record), indent=1))


def _boxes_differ(old: np.ndarray, new: np.ndarray) -> bool:
    """Noise can reorder the boxes, and add or remove those with a score near 0."""
    near = (np.abs(old[:, None] - new) <= _BOX_NOISE).all(axis=2)
    return any((own[~near.any(axis=axis), 4] > _BOX_NOISE[4]).any() for own, axis in ((old, 1), (new, 0)))


def _differs(old: np.ndarray, new: Map) -> bool:
    return old.shape != new.shape or np.mean(np.abs(old.astype(int) - new) > _LEVELS_OF_NOISE) > _SHARE_OF_NOISE


def _read_record(out: Path) -> PredictionRecord | None:
    """None for a folder with no prediction yet, so that a run which failed on its first frame can be corrected."""
    begun = any(out.glob("*/*.png")) or any(path.name != RECORD_NAME for path in out.glob("*.json"))
    return read_record(out) if (out / RECORD_NAME).exists() and begun else None
