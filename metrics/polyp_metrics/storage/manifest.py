"""The manifest of a benchmark folder: what each sample was made from, and how."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import list_folder, read_text, write_atomic
from polyp_metrics.storage.variants import Role, Variant, variants_from_names
from polyp_metrics.storage.versions import decode_versioned

MANIFEST_NAME = "manifest.json"
MANIFEST_VERSION = 2
REVIEW_FOLDER = "review"

# Ids and variants become file names, so a manifest must not be able to point outside its folder.
FileName = Annotated[str, msgspec.Meta(pattern=r"\A(?!\.\.?\Z)[^/\\\x00]+\Z")]


@dataclass(frozen=True)
class Source:
    """A real frame. One with no polyps is a real healthy frame, and has a `real` sample only."""

    id: FileName
    dataset: str
    file: str  # its name in the data set; the benchmark holds its own copy, as the `real` sample
    sha256: str  # of the decoded frame and mask
    width: int
    height: int
    polyps: int
    polyp_share: float  # of the frame's pixels
    cut: bool  # a polyp touches the edge of the field of view


@dataclass(frozen=True)
class PolypMove:
    """What was done to one polyp."""

    box: tuple[int, int, int, int]  # x, y, width, height in the source
    scale: float
    shift: tuple[float, float]  # as shares of the box
    matrix: tuple[tuple[float, float, float], tuple[float, float, float]]  # source pixel centre -> new pixel centre
    cut: bool  # it touches the view's edge, so it was scaled about that side, or moved along or into it


@dataclass(frozen=True)
class Sample:
    """One variant of one source. A rejected sample has a reason and no files."""

    id: FileName  # the source's
    variant: FileName
    seed: int  # of the last draw
    verdict: Literal["kept", "rejected"] = "kept"
    reason: str | None = None
    transform: tuple[PolypMove, ...] = ()
    redraws: tuple[str, ...] = ()  # the check that each earlier draw failed
    area_ratio: float | None = None  # the new mask's over the old one's; or a scored hole's, over the polyp's


@dataclass(frozen=True)
class Settings:
    """Everything but the source and the variant that decides a sample's pixels."""

    seed: int
    model_hash: str
    method: int  # rises whenever the editor's output changes
    checks: bool = True  # False if every edit was kept unchecked
    editor: str = "diffusion"  # the only one in version 1, which did not name it


@dataclass(frozen=True)
class Manifest:
    """`notes` are sentences that every report must show, such as how good the edits are."""

    settings: Settings
    variants: tuple[FileName, ...]
    sources: tuple[Source, ...]
    samples: tuple[Sample, ...]
    complete: bool
    notes: tuple[str, ...] = ()
    made_by: str = ""
    version: int = MANIFEST_VERSION
    definitions: dict[FileName, Variant] = field(default_factory=dict)  # of the variants, by name

    def __post_init__(self) -> None:
        if not self.definitions:  # Version 1 had only the names.
            object.__setattr__(self, "definitions", variants_from_names(self.variants))

    @property
    def kept(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.verdict == "kept"]

    @property
    def promptable(self) -> list[Sample]:
        """The kept samples that have a polyp to find, and so a box to give a prompted segmenter."""
        with_polyp = {source.id for source in self.sources if source.polyps}
        return [each for each in self.kept if each.id in with_polyp and self.definitions[each.variant].role != "alarm"]

    @property
    def kept_ids(self) -> dict[str, list[str]]:
        """The frames of each variant that kept any."""
        ids: dict[str, list[str]] = {}
        for sample in self.kept:
            ids.setdefault(sample.variant, []).append(sample.id)
        return ids

    def with_role(self, role: Role) -> list[str]:
        return [name for name, variant in self.definitions.items() if variant.role == role]


def image_path(bench: Path, variant: str, sample_id: str) -> Path:
    return bench / variant / "images" / f"{sample_id}.png"


def mask_path(bench: Path, variant: str, sample_id: str) -> Path:
    return bench / variant / "masks" / f"{sample_id}.png"


def hole_path(bench: Path, variant: str, sample_id: str) -> Path:
    """The mask of what was filled, for a variant that is scored in its hole."""
    return bench / variant / "holes" / f"{sample_id}.png"


def boxes_path(bench: Path, variant: str) -> Path:
    """The true boxes, as COCO. The first release wrote none."""
    return bench / variant / "boxes.json"


def unlisted_folders(bench: Path, manifest: Manifest) -> list[str]:
    """Folders that someone added to the benchmark by hand. Nothing in them is predicted or scored."""
    folders = (path.name for path in list_folder(bench) if path.is_dir() and not path.name.startswith((".", "__")))
    return sorted(set(folders) - {*manifest.definitions, REVIEW_FOLDER})


def unlisted_notes(bench: Path, manifest: Manifest) -> list[str]:
    return [
        f"The folder {name} is not in the benchmark's manifest, so it was left out. To use its frames, move it out of "
        "the benchmark, and build again with its path among the --variants."
        for name in unlisted_folders(bench, manifest)
    ]


def read_manifest(bench: Path, *, unfinished: bool = False) -> Manifest:
    """Read a benchmark folder's manifest. A build that was interrupted is refused, unless `unfinished` is set."""
    path = bench / MANIFEST_NAME
    if not path.is_file():
        cause = f"it has no {MANIFEST_NAME}" if bench.is_dir() else "there is no such folder"
        raise InputError(f"{bench}: not a benchmark folder: {cause}")
    manifest = decode_versioned(read_text(path), Manifest, MANIFEST_VERSION, path)
    defined = {name for name, variant in manifest.definitions.items() if variant.name == name}
    if stray := {*manifest.variants, *manifest.definitions, *(each.variant for each in manifest.samples)} - defined:
        raise InputError(f"{path}: damaged file: no defined variant has the kind and level of {min(stray)}")
    if not (manifest.complete or unfinished):
        raise InputError(f"{bench}: the build has not finished; run the same `polyp-jax build` again to continue it")
    return manifest


def write_manifest(bench: Path, manifest: Manifest) -> None:
    text = msgspec.json.encode(replace(manifest, version=MANIFEST_VERSION))
    write_atomic(bench / MANIFEST_NAME, msgspec.json.format(text, indent=1))
