"""The variants of a benchmark, and the amount of each sample's edit."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from polyp_jax.editing.geometry import mirror_images, nudged, scaled, shifted
from polyp_jax.editing.scene import Scene
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import PolypMove

_PLAIN = ("real", "healthy", "sham", "control")
DEFAULT_VARIANTS = (*_PLAIN, "size-10", "size-20", "size-30", "position-10", "position-20")
_LARGEST_PER_CENT = {"size": 90, "position": 100}


def parse_variants(names: str | Iterable[str]) -> tuple[str, ...]:
    """The variants in their usual order, from names or one comma-separated string. `real` is always among them."""
    names = names.split(",") if isinstance(names, str) else names
    return tuple(sorted({"real"} | {name.strip().lower() for name in names if name.strip()}, key=_rank))


def sample_seed(seed: int, stem: str, scene: Scene, variant: str, draw: int = 0) -> int:
    """A seed that depends on nothing else in the data set, and on no pixel that the edit hides."""
    digest = hashlib.sha256(f"{seed}/{variant}/{draw}/{stem}/".encode() + np.packbits(scene.mask).tobytes())
    return int.from_bytes(digest.digest()[:6], "big")  # 48 bits stay exact in any reader of JSON


def draw_moves(scene: Scene, variant: str, seed: int, turns: int = 0) -> tuple[PolypMove, ...]:
    """The direction changes with each of `turns`, and when a cut polyp cannot take it. The amount never does."""
    if variant == "control":
        return nudged(scene)
    kind, per_cent = variant.split("-")
    first, second = (np.random.default_rng(seed).uniform(-1, 1, 2) * int(per_cent) / 100).tolist()
    if kind == "size":
        return scaled(scene, [1 + first, 1 - first][:: (-1) ** turns])
    shifts = mirror_images((first, second))
    return shifted(scene, shifts[turns:] + shifts[:turns])


def _rank(name: str) -> tuple[int, int]:
    if name in _PLAIN:
        return 0, _PLAIN.index(name)
    match = re.fullmatch(r"(size|position)-([1-9][0-9]{0,2})", name)
    if not match or int(match[2]) > _LARGEST_PER_CENT[match[1]]:
        ranges = " and ".join(f"{kind}-1 to {kind}-{most}" for kind, most in _LARGEST_PER_CENT.items())
        raise InputError(f"unknown variant {name!r}; choose from {', '.join(_PLAIN)}, {ranges}")
    return 1 + list(_LARGEST_PER_CENT).index(match[1]), int(match[2])
