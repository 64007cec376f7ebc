"""The editor: remove a polyp, scale it or shift it, by one of several methods, and check the result."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

from numpy.typing import ArrayLike

from polyp_jax.editing.change import Change, Edit, Method
from polyp_jax.editing.checks import find_fault
from polyp_jax.editing.diffusion import Diffusion
from polyp_jax.editing.geometry import projections, scaled, shifted
from polyp_jax.editing.paste import Paste
from polyp_jax.editing.scene import CannotEdit, Scene
from polyp_jax.editing.turns import Batched, side_by_side
from polyp_jax.editing.warp import Warp
from polyp_jax.runtime.devices import describe_devices, unused_accelerator
from polyp_jax.runtime.memory import share_gpu_memory
from polyp_jax.weights.folder import BUNDLED, Folder
from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.numbers import plain_numbers

METHOD_VERSION = 2  # raise it with any change to the pixels that an edit gives, so that no benchmark mixes the two
SCALE_LIMITS = (0.1, 4.0)
SHIFT_LIMIT = 4.0

Precision = Literal["float32", "bfloat16"]


class Editor:
    """Edits frames by the `method` `diffusion`, `warp`, `paste` or `paper`.

    `diffusion` and `paper` use the networks of a model folder, and `model=None` is the bundled one. `whole_frame`
    passes each edit whole through its autoencoder, as the paper does, and so changes every pixel.
    """

    @plain_numbers
    def __init__(
        self,
        model: Folder | None = None,
        *,
        method: str | Method = "diffusion",
        rows_per_device: int | None = None,
        precision: Precision = "float32",
        whole_frame: bool = False,
    ) -> None:
        share_gpu_memory()
        if precision not in get_args(Precision):
            raise InputError(f"unknown precision {precision!r}; choose from float32 and bfloat16")
        name, self._decode_whole = method.strip().lower() if isinstance(method, str) else method.name, None
        if not isinstance(method, str):
            self._method = method
        elif name in ("diffusion", "paper"):
            self._method = diffusion = Diffusion(
                BUNDLED if model is None else model,
                plain=name == "paper",
                rows_per_device=rows_per_device,
                precision=precision,
                whole_frame=whole_frame,
            )
            self._decode_whole = diffusion.decode_whole if whole_frame else None
        elif name in ("warp", "paste"):
            self._method = Warp() if name == "warp" else Paste()
        else:
            raise InputError(f"unknown editor {method!r}; choose from diffusion, warp, paste and paper")
        if name not in ("diffusion", "paper") and (model is not None or whole_frame):
            raise InputError(f"the {name} editor has no networks, so it takes neither --model nor --whole-frame")
        self.name, self.model_hash, self.notes = name, self._method.digest, self._method.notes
        self.batch_size, self.precision = self._method.batch_size, precision
        # The built-in methods gather their own batches, stage by stage. Another gets whole changes in its batches.
        self._make_one = Batched(self._method.make, self.batch_size)
        self._is_built_in = isinstance(self._method, Diffusion | Warp | Paste)
        if isinstance(self._method, Diffusion) and (warning := unused_accelerator()):
            logging.getLogger("polyp_jax").warning("warning: %s", warning)

    @plain_numbers
    def edit(
        self,
        image: ArrayLike,
        mask: ArrayLike,
        *,
        remove: bool = False,
        scale: float | None = None,
        shift: tuple[float, float] | None = None,
        seed: int = 0,
        view: ArrayLike | None = None,
    ) -> Edit:
        """Do one of three things to every polyp of a uint8 RGB frame with a bool mask.

        `scale` is a factor. `shift` is right and down, as shares of each polyp's box; a polyp that the view's edge cuts
        gets the nearest shift that keeps it on that edge, and `Edit.moves` says which. `view` is a bool mask of where
        the edit may paint, in place of the field of view that is found.
        """
        check_request(remove, scale, shift, seed)
        scene = Scene(
            as_numpy(image, "image"), as_numpy(mask, "mask"), None if view is None else as_numpy(view, "view")
        )
        scene.check_editable()
        moves = scaled(scene, [scale]) if scale else shifted(scene, projections(shift)) if shift else ()
        [edit] = self.make([Change(scene, seed, scene.mask if remove else None, moves)])
        if isinstance(edit, CannotEdit):
            raise edit
        return edit

    # This method serves this package's benchmark builder and tools, and may change.

    def make(self, changes: Sequence[Change]) -> list[Edit | CannotEdit]:
        """Each change's edit, with the check that it fails; or why the method cannot make it."""
        return side_by_side(self._checked, changes, self.batch_size)

    def describe(self) -> str:
        """Where it computes."""
        if not isinstance(self._method, Diffusion):
            return f"Editing with {self.name}, which uses no JAX device."
        return f"Editing on {describe_devices()}, in {self.precision}, with batches of {self.batch_size}."

    def _checked(self, change: Change) -> Edit | CannotEdit:
        edit = self._method.make([change])[0] if self._is_built_in else self._make_one(change)
        if isinstance(edit, CannotEdit):
            return edit
        fault = find_fault(change.scene, edit)
        image = self._decode_whole(edit.image) if self._decode_whole else edit.image
        return replace(edit, image=image, fault=None if fault in self._method.waived else fault)


def editor_for(
    model: Folder | Editor | None, editor: str | Method | None, precision: Precision | None = None
) -> Editor:
    """The editor that a command's `model`, `editor` and `precision` arguments ask for."""
    if not isinstance(model, Editor):
        return Editor(model, method="diffusion" if editor is None else editor, precision=precision or "float32")
    if editor is not None and not (isinstance(editor, str) and editor.strip().lower() == model.name):
        raise InputError(f"`model` is a {model.name} editor, and `editor` asks for {editor}; give only one of them")
    if precision not in (None, model.precision):
        raise InputError(f"`model` is an editor in {model.precision}, and `precision` asks for {precision}")
    return model


def check_request(remove: bool, scale: float | None, shift: tuple[float, float] | None, seed: int) -> None:
    if remove + (scale is not None) + (shift is not None) != 1:
        raise InputError("choose exactly one of remove, scale and shift")
    if scale is not None and not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        raise InputError(f"the scale is a factor from {SCALE_LIMITS[0]} to {SCALE_LIMITS[1]}, such as 1.2; not {scale}")
    if shift is not None and not all(math.isfinite(share) and abs(share) <= SHIFT_LIMIT for share in shift):
        raise InputError(f"a shift is a share of the polyp's box, such as 0.2, and at most {SHIFT_LIMIT}; not {shift}")
    if seed < 0:
        raise InputError(f"the seed must not be negative, and is {seed}")
