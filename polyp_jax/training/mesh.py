"""How a batch and the training state are sharded over devices."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.mesh_utils import create_device_mesh, create_hybrid_device_mesh
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from polyp_jax.runtime.devices import slices_of
from polyp_metrics.errors import InputError

AXES = ("data", "fsdp")
_WORTH_SHARDING = 50_000_000  # parameters; the whole state of a smaller network is under 1 GB


def make_mesh(layout: str, parameters: int, devices: Sequence[Any] | None = None) -> Mesh:
    """`data` copies the state to every device, `fsdp` splits it over a slice, and `DxF` keeps D copies split F ways.

    No copy spans two slices, so only gradients cross the slow network between them.
    """
    devices = devices or jax.devices()
    slices, count = slices_of(devices), len(devices)
    if len(set(slices.values())) > 1:
        raise InputError(f"every slice or machine needs the same number of devices; these have {[*slices.values()]}")
    each = count // len(slices)
    # Eight ways leaves under 1 GB of the paper's state on a chip, and every one of its widths divides by eight.
    ways = {"data": 1, "fsdp": each, "auto": math.gcd(each, 8) if parameters > _WORTH_SHARDING else 1}
    if layout in ways:
        copies, shards = count // ways[layout], ways[layout]
    elif sizes := re.fullmatch(r"(\d{1,6})x(\d{1,6})", layout):
        copies, shards = int(sizes[1]), int(sizes[2])
    else:
        raise InputError(f"unknown mesh {layout!r}; use auto, data, fsdp, or copies by shards such as 2x4")
    if copies * shards != count:
        raise InputError(f"the mesh {layout} needs {copies * shards} devices, but JAX sees {count}")
    if each % shards:
        raise InputError(
            f"the mesh {layout} would split a copy over several slices or machines, which have {each} devices each; "
            f"try --mesh {len(slices)}x{each}"
        )
    # Eight is no side of a 4x4 or 16x16 slice, so a physical axis may have to be split. `jax.make_mesh` would refuse.
    hybrid = partial(create_hybrid_device_mesh, dcn_mesh_shape=(len(slices), 1))
    create: Any = hybrid if len(slices) > 1 else create_device_mesh
    grid = create((each // shards, shards), devices=devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, (AxisType.Auto,) * 2)


def check_batch(batch_size: int, accumulate: int, devices: int) -> None:
    if batch_size % (multiple := devices * accumulate):
        parts = f" times {accumulate} accumulation steps" if accumulate > 1 else ""
        raise InputError(
            f"the batch size, {batch_size}, must be a multiple of the {devices} devices{parts}; "
            f"try --batch-size {batch_size + -batch_size % multiple}"
        )


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def batch_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXES))


def state_sharding(tree: Any, mesh: Mesh) -> Any:
    """Split each array along its longest axis that divides evenly; copy it when none does."""

    def rule(leaf: Any) -> NamedSharding:
        even = [(size, axis) for axis, size in enumerate(leaf.shape) if size % mesh.shape["fsdp"] == 0]
        return NamedSharding(mesh, PartitionSpec(*[None] * max(even)[1], "fsdp")) if even else replicated(mesh)

    return jax.tree.map(rule, tree)


def local_rows(mesh: Mesh, batch_size: int) -> list[int]:
    """The rows of a global batch that this process's devices hold."""
    spans = batch_sharding(mesh).addressable_devices_indices_map((batch_size,)).values()
    return sorted({row for span in spans if span for row in range(batch_size)[span[0]]})


def shard(tree: Any, shardings: Any) -> Any:
    """Put arrays on the mesh. Every process has the whole arrays, and each device gets only its shard."""

    def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
        # A copy, since a CPU device would share the caller's memory, and the training step overwrites its state.
        return jax.make_array_from_callback(array.shape, sharding, lambda index: np.array(array[index]))

    return jax.tree.map(put, tree, shardings)
