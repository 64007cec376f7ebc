"""`augment`: a training set of frames and their edits (Polyp-E, Table III)."""

from pathlib import Path

from polyp_jax.benchmark.builder import OnProgress, build
from polyp_jax.benchmark.variants import DEFAULT_VARIANTS, Variants, controls_brought_along, each_choice
from polyp_jax.data.store import EDIT_MARK
from polyp_jax.editing.change import Method
from polyp_jax.editing.editor import Editor
from polyp_jax.runtime.locks import locked, refuse_foreign
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import Sample, image_path, mask_path
from polyp_metrics.storage.votes import curated

EDITS = "edits"  # the benchmark folder inside a training set


@plain_numbers
def augment(
    data: Folder,
    out: Folder,
    *,
    variants: Variants | None = ("size-30", "position-20"),
    limit: int | None = None,
    seed: int = 0,
    model: Folder | Editor | None = None,
    editor: str | Method | None = None,
    view: Folder | None = None,
    checks: bool = True,
    progress: OnProgress = lambda *_: None,
) -> list[str]:
    """Write each frame and its kept edits in `out/images/` and `out/masks/`, and return their stems.

    The arguments are those of `build`, whose folder is `out/edits/`. Calling it again continues where it stopped, and
    takes out the edits that a curator has rejected since. A control is not written unless `variants` names it.
    """
    out, bench = Path(out), Path(out) / EDITS
    refuse_foreign(out, EDITS)
    if edit := next((frame for frame in find_frames(Path(data)) if EDIT_MARK in frame.id), None):
        raise InputError(f"{edit.image}: is an edit already; give the real frames alone")
    choices = list(each_choice(DEFAULT_VARIANTS if variants is None else variants))
    built = build(
        data,
        bench,
        variants=choices,
        limit=limit,
        seed=seed,
        model=model,
        editor=editor,
        view=view,
        checks=checks,
        progress=progress,
    )
    unasked = controls_brought_along(choices)
    samples = [sample for sample in curated(bench, built).samples if sample.variant not in unasked]
    with locked(out):
        for sample in samples:
            for kind, locate in (("masks", mask_path), ("images", image_path)):
                path = out / kind / f"{training_stem(sample)}.png"
                if sample.verdict != "kept":
                    path.unlink(missing_ok=True)
                elif not path.exists():
                    write_atomic(path, locate(bench, sample.variant, sample.id).read_bytes())
    return [training_stem(sample) for sample in samples if sample.verdict == "kept"]


def training_stem(sample: Sample) -> str:
    return sample.id if sample.variant == "real" else f"{sample.id}{EDIT_MARK}{sample.variant}"
