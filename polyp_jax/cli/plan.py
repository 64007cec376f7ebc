"""`polyp-jax plan`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyp_jax.cli.train import BatchSize, ConfigFile, MeshLayout, Preset
from polyp_metrics.storage.files import check_not_inputs, write_atomic

if TYPE_CHECKING:
    from polyp_jax.training.planning import Plan


def plan(
    topology: Annotated[str, typer.Option(metavar="NAME", help="The chip and the slice, such as v5e:2x4.")],
    slices: Annotated[int, typer.Option(metavar="N", min=1, help="How many such slices train together.")] = 1,
    preset: Preset = "paper",
    stage: Annotated[str, typer.Option(metavar="NAME", help="The stage whose step is compiled.")] = "background",
    batch_size: BatchSize = None,
    config: ConfigFile = None,
    mesh: MeshLayout = "auto",
    optimise: Annotated[
        bool, typer.Option("--optimise", help="Compile at the effort that `train` uses. Many times slower.")
    ] = False,
    json_file: Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the figures here.")] = None,
) -> None:
    """Compile the training step for a TPU slice, with no TPU, and say whether it fits."""
    check_not_inputs([json_file], [config])
    os.environ["JAX_PLATFORMS"] = "cpu"  # nothing runs, so no accelerator is opened
    from polyp_jax.training import planning

    result = planning.plan(
        topology,
        stage,
        preset=preset,
        batch_size=batch_size,
        config=config,
        mesh=mesh,
        optimise=optimise,
        slices=slices,
    )
    typer.echo(describe(result, planning.ASSUMED_UTILISATION))
    if json_file:
        write_atomic(json_file, json.dumps({"schema": 1} | asdict(result), indent=1) + "\n")


def describe(plan: "Plan", utilisation: float) -> str:
    copies, shards = plan.mesh
    capacity, seconds = f"{plan.capacity_bytes / 2**30:.1f} GiB", plan.estimated_step_seconds
    needed = "more than all" if plan.memory_bytes is None else f"{plan.memory_bytes / 2**30:.2f} GiB"
    if plan.memory_bytes and not plan.fits:
        needed = f"at least {needed}"
    slices = f" in {plan.slices} slices" if plan.slices > 1 else ""
    rows = {
        "stage": f"{plan.stage}, {plan.parameters:,} parameters",
        "devices": f"{copies * shards} x {plan.device}{slices}, as --mesh {copies}x{shards}",
        "batch": f"--batch-size {plan.batch_size}, {plan.batch_size // (copies * shards * plan.accumulate)} at a time",
        "memory per chip": f"{needed} of {capacity}; weights, optimiser and EMA take {plan.state_bytes / 2**30:.2f}",
        "verdict": "fits" if plan.fits else "does not fit; lower --batch-size, or raise `accumulate` in --config",
        "compiler effort": "as in training" if plan.optimised else "lowest; --optimise gives the memory of training",
        "FLOPs per step": f"{plan.flops:.3g}",
    }
    if plan.collectives is not None:
        rows["collectives"] = ", ".join(f"{count} {name}" for name, count in plan.collectives.items()) or "none"
        rows["step time"] = (
            f"estimate, not measured: {seconds:.3g} s if the chips reach {utilisation:.0%} of their peak"
        )
    return "\n".join(f"{name:<17}{value}" for name, value in rows.items())
