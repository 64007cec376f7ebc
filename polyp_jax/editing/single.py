"""`edit`: one frame, from files to files."""

from pathlib import Path

from polyp_jax.data.view_masks import read_view_of_file
from polyp_jax.editing.change import Edit
from polyp_jax.editing.editor import check_request, editor_for
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import read_image_and_mask
from polyp_metrics.formats.images import software_of, write_png
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.storage.files import check_not_input_files

_SIGNATURE = "polyp-jax edit"


@plain_numbers
def edit(
    image: Folder,
    mask: Folder,
    out: Folder,
    *,
    remove: bool = False,
    scale: float | None = None,
    shift: tuple[float, float] | None = None,
    seed: int = 0,
    model: Folder | None = None,
    editor: str | None = None,
    view: Folder | None = None,
) -> Edit:
    """Edit one frame as `Editor.edit` does, and write `out/image.png` and `out/mask.png`."""
    check_request(remove, scale, shift, seed)
    arrays = read_image_and_mask(Path(image), Path(mask))
    view_mask = read_view_of_file(view, Path(image), arrays[1].shape)
    outputs = Path(out) / "image.png", Path(out) / "mask.png"
    check_not_input_files(outputs, [Path(image), Path(mask), None if view is None else Path(view)])
    for path in outputs:
        if path.exists() and software_of(path) != _SIGNATURE:
            raise InputError(f"{path}: is not from this command, and would be overwritten; choose another --out")
    chosen = editor_for(model, editor)
    try:
        result = chosen.edit(*arrays, remove=remove, scale=scale, shift=shift, seed=seed, view=view_mask)
    except InputError as error:
        raise InputError(f"{mask}: {error}") from error
    write_png(outputs[0], result.image, software=_SIGNATURE)
    write_png(outputs[1], result.mask, software=_SIGNATURE)
    return result
