"""The record that `polyp-jax predict` leaves beside its maps: which model made them, and for which benchmark."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text
from polyp_metrics.storage.manifest import MANIFEST_NAME, Settings, read_manifest
from polyp_metrics.storage.origins import difference
from polyp_metrics.storage.variants import Variant
from polyp_metrics.storage.versions import decode_versioned

RECORD_NAME = "predictions.json"
RECORD_VERSION = 1


@dataclass(frozen=True)
class PredictionRecord:
    segmenter_hash: str | None
    settings: Settings
    sources: dict[str, str]
    """The hash of each frame, by id."""
    options: dict[str, Any] = field(default_factory=dict)
    prompted: bool = False
    version: int = RECORD_VERSION
    definitions: dict[str, Variant] = field(default_factory=dict)


def read_record(folder: Path) -> PredictionRecord:
    path = folder / RECORD_NAME
    return decode_versioned(read_text(path), PredictionRecord, RECORD_VERSION, path)


def check_made_for(folder: Path, bench: Path) -> None:
    """Refuse maps whose record names another benchmark. Other programs write no record, or a file of their own."""
    path = folder / RECORD_NAME
    if not (path.is_file() and (bench / MANIFEST_NAME).is_file()):
        return
    with path.open("rb") as file:
        if b'"segmenter_hash"' not in file.read(2**20):
            return
    record, manifest = read_record(folder), read_manifest(bench, unfinished=True)
    if other := difference(manifest, record.settings, record.sources, record.definitions):
        raise InputError(
            f"{folder}: holds predictions for another benchmark than {bench}, one with {other}, as its {RECORD_NAME} "
            "says. Run `polyp-jax predict` on this one, with a new --out"
        )
