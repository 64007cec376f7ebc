"""`polyp-jax train`."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

import polyp_jax
from polyp_jax.cli.cache import choose_cache

_FIGURES = (
    "loss {loss:.4f}, {images_per_second:.1f} images/s, {flop_utilisation:.0%} of peak FLOPs, {input_wait:.0%} waiting"
)

Preset = Annotated[str, typer.Option(metavar="NAME", help="tiny, compact, sd or paper.")]
BatchSize = Annotated[int | None, typer.Option(metavar="N", min=1, help="Over all devices.")]
ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="TOML settings over the preset's.")]
MeshLayout = Annotated[str, typer.Option(metavar="LAYOUT", help="auto, data, fsdp, or copies by shards: 2x4.")]
Coordinator = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Join several hosts: auto on Cloud TPU or Slurm, or process 0's HOST:PORT."),
]
NumProcesses = Annotated[int | None, typer.Option(metavar="N", min=1, help="With --coordinator HOST:PORT.")]
ProcessId = Annotated[int | None, typer.Option(metavar="I", min=0, help="With --coordinator HOST:PORT; from 0.")]
LocalDeviceIds = Annotated[
    str | None,
    typer.Option(metavar="I,J", help="With --coordinator: the GPUs of this machine that this process takes."),
]


def train(
    stage: Annotated[
        str, typer.Argument(metavar="STAGE", help="autoencoder, background, blend, boundary, segmenter or all.")
    ],
    # Not a Path, which would turn gs:// into gs:/.
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A folder with images/ and masks/, or a folder of those.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="The model folder to write. It holds the checkpoints too.")],
    preset: Preset = "compact",
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="Optimiser steps for each stage.")] = None,
    batch_size: BatchSize = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Decides every random draw.")] = None,
    config: ConfigFile = None,
    init: Annotated[str | None, typer.Option(metavar="MODEL", help="A model folder to start from, or bundled.")] = None,
    mesh: MeshLayout = "auto",
    coordinator: Coordinator = None,
    num_processes: NumProcesses = None,
    process_id: ProcessId = None,
    local_device_ids: LocalDeviceIds = None,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="Processes that prepare examples.  [default: the spare cores; 0 on a CPU]"
        ),
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Trace a few steps, for TensorBoard.")] = False,
) -> None:
    """Train a stage on your frames. The same command continues an interrupted run."""
    choose_cache(several_hosts=coordinator is not None)
    from polyp_jax.cli.bars import Bars
    from polyp_jax.runtime.devices import describe_devices
    from polyp_jax.runtime.hosts import HostLost, is_primary_host, join_hosts
    from polyp_jax.runtime.memory import keep_freed_memory
    from polyp_jax.training.loop import Progress
    from polyp_jax.training.stopping import TrainingDiverged, TrainingStopped

    def show(now: Progress) -> None:
        if now.loss is None and now.step >= now.steps:
            typer.echo(f"{now.stage}: already trained to step {now.step}")
            return
        if now.loss is None:
            start = f"resuming from step {now.step}" if now.step else "training"
            typer.echo(f"{now.stage}: {start} on {describe_devices()}")
        detail = "" if now.loss is None else _FIGURES.format_map(vars(now))
        if is_primary_host():
            bars(now.stage, now.step, now.steps, detail)

    if local_device_ids is not None and not re.fullmatch(r" *\d{1,4} *(, *\d{1,4} *)*", local_device_ids):
        raise typer.BadParameter("give numbers from 0, such as 0 or 0,1", param_hint="--local-device-ids")
    gpus = [int(each) for each in local_device_ids.split(",")] if local_device_ids else None
    if coordinator is None:
        keep_freed_memory()
    join_hosts(coordinator, num_processes, process_id, gpus)
    try:
        with Bars() as bars:
            polyp_jax.train(
                stage,
                data,
                out,
                preset=preset,
                steps=steps,
                batch_size=batch_size,
                seed=seed,
                config=config,
                init=init,
                mesh=mesh,
                progress=show,
                notice=lambda text: typer.echo(f"note: {text}", err=True),
                workers=workers,
                profile=profile,
            )
    except (TrainingDiverged, TrainingStopped, HostLost) as error:
        typer.echo(f"error: {error}", err=True)
        if isinstance(error, HostLost):
            os._exit(1)
        raise typer.Exit(1) from None
    typer.echo(f"The model is in {out}")
