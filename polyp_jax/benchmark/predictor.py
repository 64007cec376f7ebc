"""`predict`: a segmenter's map for every sample of a benchmark."""

from pathlib import Path

import msgspec
import numpy as np

from polyp_jax.adapters.maps import Map
from polyp_jax.adapters.segmenters import ModelUnderTest, Spec, load_segmenter
from polyp_jax.benchmark.builder import OnProgress
from polyp_jax.runtime.locks import locked, refuse_foreign
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import read_image_and_mask
from polyp_metrics.formats.images import read_frame, read_map, write_png
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import Sample, image_path, mask_path, read_manifest
from polyp_metrics.storage.origins import difference
from polyp_metrics.storage.prediction_records import RECORD_NAME, PredictionRecord, read_record

_RECHECKED = 5
# Two runs of one network on a GPU differ a little: by these levels anywhere, and by more on this share of the pixels.
_LEVELS_OF_NOISE, _SHARE_OF_NOISE = 2, 1e-4


def predict(bench: Folder, out: Folder, *, segmenter: Spec = "unet", progress: OnProgress = lambda *_: None) -> None:
    """Write `out/<variant>/<id>.png`, from 0 to 255 at the frame's size. Calling it again continues where it stopped.

    `segmenter` is anything that `load_segmenter` takes or returns. A prompted one skips the polyp-free samples.
    """
    bench, out = Path(bench), Path(out)
    manifest = read_manifest(bench)
    model = load_segmenter(segmenter)
    sources = {source.id: source.sha256 for source in manifest.sources}
    record = PredictionRecord(
        model.digest, manifest.settings, sources, dict(model.options), model.prompted, definitions=manifest.definitions
    )
    samples = manifest.promptable if model.prompted else manifest.kept
    paths = {out / sample.variant / f"{sample.id}.png": sample for sample in samples}

    def segment(sample: Sample) -> Map:
        return segment_file(model, *(path(bench, sample.variant, sample.id) for path in (image_path, mask_path)))

    check_prediction_folder(out, model)
    with locked(out):
        stored = _read_record(out)
        other = stored and difference(manifest, stored.settings, stored.sources, stored.definitions)
        if stored and (other or stored.sources.keys() - sources.keys()):
            raise InputError(f"{out}: holds predictions for another benchmark; choose another --out")
        # Code can change, or load another checkpoint, where no hash sees it.
        made = [path for path in paths if path.exists()] if model.kind not in ("flax", "sam") else []
        for path in made[:: max(1, -(-len(made) // _RECHECKED))]:
            if _differs(read_map(path), segment(paths[path])):
                raise InputError(f"{path}: {model.name} now gives another map; delete {out}, or choose another --out")
        write_atomic(out / RECORD_NAME, msgspec.json.format(msgspec.json.encode(record), indent=1))
        for done, (path, sample) in enumerate(paths.items(), start=1):
            if not path.exists():
                write_png(path, segment(sample))
            progress(f"predicting with {model.name}", done, len(paths))


def segment_file(model: ModelUnderTest, image: Path, mask: Path | None) -> Map:
    """`model.segment`, with any failure naming the frame."""
    inputs = read_image_and_mask(image, mask) if model.prompted else (read_frame(image), None)
    try:
        return model.segment(*inputs)
    except InputError as error:
        raise InputError(f"{image}: {model.name} failed on this frame: {error}") from error


def check_prediction_folder(out: Path, model: ModelUnderTest) -> None:
    refuse_foreign(out, RECORD_NAME)
    stored = _read_record(out)
    if stored and stored.segmenter_hash != model.digest:
        raise InputError(f"{out}: holds the predictions of other weights; delete it, or choose another --out")
    if stored and stored.options != model.options:
        raise InputError(f"{out}: holds predictions made with {stored.options}; delete it, or choose another --out")


def _differs(old: np.ndarray, new: Map) -> bool:
    return old.shape != new.shape or np.mean(np.abs(old.astype(int) - new) > _LEVELS_OF_NOISE) > _SHARE_OF_NOISE


def _read_record(out: Path) -> PredictionRecord | None:
    """None for a folder with no map yet, so that a run which failed on its first frame can be corrected."""
    return read_record(out) if (out / RECORD_NAME).exists() and any(out.glob("*/*.png")) else None
