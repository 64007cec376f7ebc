"""`plan`: compile the real training step for a TPU that is not here, and read what it would take."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.experimental.pallas import tpu as pallas_tpu
from msgspec.structs import replace

from polyp_jax.data.store import TrainingFrame
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.models.networks import shapes_of
from polyp_jax.training.batches import row_fields
from polyp_jax.training.flops import count_flops
from polyp_jax.training.mesh import check_batch, make_mesh
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.perceptual import FEATURE_SHAPES
from polyp_jax.training.presets import resolve_settings
from polyp_jax.training.step import Programs, count_parameters
from polyp_jax.weights.folder import DENOISERS, Folder
from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers

ASSUMED_UTILISATION = 0.4  # of the chips' peak; an assumption, since no step has been timed on a TPU

_COLLECTIVE = re.compile(r" (all-gather|all-reduce|reduce-scatter|all-to-all|collective-permute)(?:-start)?\(")
# The compiler stops at the first thing that does not fit, so the size in its message is a lower bound.
_OUT_OF_MEMORY = re.compile(r"(?:Used |HLO temporaries \()([\d.]+)([KMGT])")


@dataclass(frozen=True)
class Plan:
    """Bytes are for one device, and FLOPs for one step of them all. A step that does not fit leaves some as None."""

    stage: str
    parameters: int
    device: str
    mesh: tuple[int, int]  # copies, and shards of each
    batch_size: int
    accumulate: int
    optimised: bool  # compiled as `train` would, and not at the compiler's lowest effort
    fits: bool
    memory_bytes: int | None
    capacity_bytes: int
    state_bytes: int  # the weights, the optimiser and the EMA
    flops: int
    collectives: dict[str, int] | None  # how many of each the compiled step holds
    estimated_step_seconds: float
    slices: int = 1


@plain_numbers
def plan(
    topology: str,
    stage: str = "background",
    *,
    preset: str = "paper",
    batch_size: int | None = None,
    config: Folder | None = None,
    mesh: str = "auto",
    optimise: bool = False,
    slices: int = 1,
) -> Plan:
    """Compile one stage's step for `slices` of a topology such as `v5e:2x4`. The other arguments are as in `train`.

    With no `batch_size`, that of the settings is rounded up to one that the devices can share. Without
    `optimise`, the compiler works at its lowest effort: that is many times quicker, and changes the memory it finds.
    """
    file = Path(config) if config else None
    autoencoder: Any = resolve_settings("autoencoder", preset, file).network
    devices = _devices(topology, slices)
    settings = resolve_settings(
        stage, preset, file, None, autoencoder, lambda each: each.splits_over(len(devices)), batch_size=batch_size
    )
    if batch_size is None:
        multiple = len(devices) * settings.accumulate
        settings = replace(settings, batch_size=settings.batch_size + -settings.batch_size % multiple)
    check_batch(settings.batch_size, settings.accumulate, len(devices))
    parameters = count_parameters(settings.network)
    layout = make_mesh(mesh, parameters, devices)
    programs = Programs(settings, OBJECTIVES[stage], autoencoder if stage in DENOISERS else None, layout)
    with jax.sharding.use_abstract_mesh(layout.abstract_mesh):
        core = pallas_tpu.get_tpu_info()
    traced = trace_step(programs)
    flops = count_flops(traced.jaxpr.jaxpr)
    fits, memory, collectives = _compile(traced.lower(), optimise)
    state = jax.tree.leaves(programs.abstract_state)
    return Plan(
        stage=stage,
        parameters=parameters,
        device=devices[0].device_kind,
        mesh=(layout.shape["data"], layout.shape["fsdp"]),
        batch_size=settings.batch_size,
        accumulate=settings.accumulate,
        optimised=optimise,
        fits=fits,
        memory_bytes=memory,
        capacity_bytes=core.hbm_capacity_bytes * core.num_cores,
        state_bytes=sum(math.prod(each.sharding.shard_shape(each.shape)) * each.dtype.itemsize for each in state),
        flops=flops,
        collectives=collectives,
        estimated_step_seconds=flops / (layout.size * core.num_cores * core.bf16_ops_per_second * ASSUMED_UTILISATION),
        slices=slices,
    )


def trace_step(programs: Programs) -> Any:
    """The step that `train` runs, traced on shapes alone."""
    settings = programs.settings
    image, polyp = synthetic_frame(0)
    frame = TrainingFrame(image, polyp, image.max(-1) > 0)
    example = programs.objective.draw(frame, settings.framing, np.random.default_rng(0)) | row_fields(0, 0, 0, 1)
    batch = {name: jax.ShapeDtypeStruct((settings.batch_size, *a.shape), a.dtype) for name, a in example.items()}
    frozen = shapes_of(programs.autoencoder) if programs.autoencoder else FEATURE_SHAPES if settings.perceptual else {}
    return programs.step.trace(programs.abstract_state, frozen, batch)


def _devices(topology: str, slices: int) -> list[Any]:
    if not re.fullmatch(r"\w+:[1-9]\d?(x[1-9]\d?){1,2}", topology):
        raise InputError(f"{topology!r} is not a TPU topology; give the chip and the slice, as in v5e:2x4 or v4:2x2x2")
    if not 1 <= slices <= 256:
        raise InputError(f"the number of slices must be from 1 to 256, and is {slices}")
    if find_spec("libtpu") is None:
        raise InputError("planning needs the TPU compiler; install polyp-jax with its `tpu` extra (Linux on x86-64)")
    os.environ["TPU_SKIP_MDS_QUERY"] = "1"  # or the compiler asks a cloud's metadata host which machine this is
    os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")  # the topology overrides this and the next
    os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")  # a plan opens no chip, so two may run at once
    try:
        return topologies.get_topology_desc(topology, "tpu", **({"num_slices": slices} if slices > 1 else {})).devices
    except jax.errors.JaxRuntimeError as error:
        raise InputError(f"the TPU compiler refuses the topology {topology}: {str(error).splitlines()[0]}") from error


def _compile(lowered: Any, optimise: bool) -> tuple[bool, int | None, dict[str, int] | None]:
    """Whether the step fits, the memory that it takes, and its collectives. The compiler decides whether it fits."""
    try:
        compiled = lowered.compile(None if optimise else {"optimization_level": "O0"})
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        used = _OUT_OF_MEMORY.search(str(error))
        return False, round(float(used[1]) * 1024 ** (1 + "KMGT".index(used[2]))) if used else None, None
    memory = compiled.memory_analysis()
    arrays = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    total = arrays + memory.temp_size_in_bytes + memory.generated_code_size_in_bytes
    return True, total, dict(sorted(Counter(_COLLECTIVE.findall(compiled.as_text())).items()))
