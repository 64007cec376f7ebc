"""`train`: from a data folder and settings to a model folder."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import jax
import msgspec
from etils import epath

from polyp_jax.data.store import FrameStore, digest_frames, is_held_out, temporary_cache
from polyp_jax.runtime.devices import unused_accelerator
from polyp_jax.runtime.files import local_data, locate
from polyp_jax.runtime.hosts import (
    check_hosts_agree,
    check_shared,
    detect_lost_hosts,
    is_primary_host,
    own_cores,
    sync_errors,
)
from polyp_jax.runtime.locks import folder_in_use, locked
from polyp_jax.training.batches import Crops
from polyp_jax.training.loop import Host, Outcome, Progress, Run
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.record import RunRecord, write_record
from polyp_jax.training.step import Programs
from polyp_jax.training.stopping import TrainingDiverged, TrainingStopped, stop_requests
from polyp_jax.training.tasks import Job, Request, Task, prepare_job
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.folder import DENOISERS, STAGES, Folder, ModelConfig, Weights, is_model
from polyp_jax.weights.seen import write_seen
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame, find_frames
from polyp_metrics.interop.numbers import plain_numbers

_LOG = logging.getLogger("polyp_jax")
_MOST_WORKERS = 256
_FINE_TUNED_NOTE = "This model was fine-tuned. The notes that follow describe the model that it started from."


@plain_numbers
def train(
    stage: str,
    data: Folder,
    out: Folder,
    *,
    preset: str = "compact",
    steps: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    config: Folder | None = None,
    init: Folder | None = None,
    mesh: str = "auto",
    progress: Callable[[Progress], None] = lambda _: None,
    notice: Callable[[str], None] = _LOG.warning,
    workers: int | None = None,
    profile: bool = False,
) -> None:
    """Train one stage, or `all`, into the model folder `out`. Calling it again continues from the last checkpoint.

    `config` is a TOML file of settings that override the preset's. `init` is a model folder to start from, or
    `"bundled"`; its other stages are copied into `out`. `mesh` is `auto`, `data`, `fsdp`, or copies by shards such as
    `2x4`. `notice` is called with each choice made for the caller. On several hosts, call `join_hosts` first.
    `workers` is the number of processes that prepare examples: by default none on a CPU, and otherwise one for each
    spare core. `profile` traces a few steps of each stage for TensorBoard.
    """
    if stage not in (*STAGES, "all"):
        raise InputError(f"unknown stage {stage!r}; choose from {', '.join(STAGES)} or all")
    if workers is not None and not 0 <= workers <= _MOST_WORKERS:
        raise InputError(f"the number of workers must be from 0 to {_MOST_WORKERS}, and is {workers}")
    root, stages = locate(out), STAGES if stage == "all" else (stage,)
    init_folder = None if init is None else locate(model_folder.BUNDLED if init == "bundled" else init)
    flags = {"steps": steps, "batch_size": batch_size, "seed": seed}
    request = Request(stages, root, preset, None if config is None else Path(config), init_folder, mesh, flags)
    with detect_lost_hosts(), ExitStack() as stack:
        check_shared(root)
        with sync_errors():
            # A new folder is created only after the checks, so that bad input leaves nothing behind.
            is_new = not is_model(root)
            if is_primary_host() and not is_new:
                stack.enter_context(locked(root))
            job = prepare_job(request)
            frames = find_frames(stack.enter_context(local_data(data)))
            digest = digest_frames(frames)
            records = [task.record(digest, job.autoencoder) for task in job.tasks]
        check_hosts_agree([mesh, records], "their settings, DATA or --init")
        store = FrameStore(frames, job.tasks[0].settings.resolution, stack.enter_context(temporary_cache()))
        with sync_errors():
            if not any(task.stored for task in job.tasks):  # a resumed run checked the same bytes when it began
                store.check(range(jax.process_index(), len(frames), jax.process_count()))
        with sync_errors():
            if is_primary_host():
                _open_folder(request, job, stack, is_new)
                _record_seen(request, job, frames)
                for text in job.notices:
                    notice(text)
                if not _split(frames)[1]:
                    notice(f"none of the {len(frames)} frames is held out, so there is no validation loss")
        spare = 0 if jax.default_backend() == "cpu" else min(own_cores() - 1, 32)
        if warning := unused_accelerator():
            notice(warning)
        with stop_requests() as stop:
            tell = notice if is_primary_host() else lambda _: None
            host = Host(progress, tell, stop, spare if workers is None else workers, profile)
            _run_tasks(job, root, store, digest, host)


def _open_folder(request: Request, job: Job, stack: ExitStack, is_new: bool) -> None:
    if is_new:
        stack.enter_context(locked(request.root))
        if is_model(request.root):
            raise folder_in_use(request.root)
        notes = model_folder.read_config(request.init).notes if request.init else ()
        notes = tuple(dict.fromkeys([_FINE_TUNED_NOTE, *notes])) if notes else ()
        model_folder.write_config(request.root, ModelConfig(notes=notes))
    for stage, weights in job.copies.items():
        model_folder.write_weights(request.root, stage, weights)


def _record_seen(request: Request, job: Job, frames: Sequence[Frame]) -> None:
    """So that a test of the segmenter can say when its frames were among these."""
    trained = any(task.stage == "segmenter" and not task.stored for task in job.tasks)
    if trained or "segmenter" in job.copies:
        write_seen(request.root, [frames[index].image for index in _split(frames)[0] if trained], request.init)


def _run_tasks(job: Job, root: epath.Path, store: FrameStore, data: str, host: Host) -> None:
    autoencoder = job.autoencoder
    for task in job.tasks:
        settings = task.settings
        if task.mesh is None:
            host.report(Progress(task.stage, task.exported_step, settings.steps))
            continue
        record = task.record(data, autoencoder)
        with sync_errors():
            if is_primary_host():
                write_record(task.folder, record)
        frames = replace(store, resolution=settings.resolution)
        outcome = _fit(task, frames, autoencoder if task.stage in DENOISERS else None, host)
        with sync_errors():
            if is_primary_host() and outcome.weights:
                _export(root, task, record, outcome.weights, outcome.step)
        if outcome.diverged_at:
            raise TrainingDiverged(task.stage, outcome.diverged_at, outcome.kept)
        if outcome.step < settings.steps or (task is not job.tasks[-1] and host.stop.ask(task.mesh)()):
            raise TrainingStopped(task.stage, outcome.step)
        if task.stage == "autoencoder":
            autoencoder = outcome.weights


def _fit(task: Task, store: FrameStore, autoencoder: Weights | None, host: Host) -> Outcome:
    assert task.mesh is not None
    settings, objective = task.settings, OBJECTIVES[task.stage]
    training, held_out = (Crops(store, part, objective.draw, settings.framing) for part in _split(store.frames))
    programs = Programs(settings, objective, autoencoder.config if autoencoder else None, task.mesh)
    run = Run(
        task.stage, task.folder, programs, training, held_out if held_out.frames else None, autoencoder, task.init, host
    )
    try:
        return run.fit()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            f"the {task.stage} stage does not fit in the device's memory. Raise `accumulate` or set `remat = true` "
            f"in --config, or lower --batch-size: {str(error).splitlines()[0][:200]}"
        ) from error


def _split(frames: Sequence[Frame]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The frames to train on, and those to validate on."""
    held_out = tuple(index for index, frame in enumerate(frames) if is_held_out(frame))
    training = tuple(index for index, frame in enumerate(frames) if not is_held_out(frame))
    return (training, held_out) if training else (held_out, ())


def _export(root: epath.Path, task: Task, record: RunRecord, weights: Weights, step: int) -> None:
    """The record is written first. So a run that is killed at any point still knows that it wrote the weights."""
    write_record(task.folder, msgspec.structs.replace(record, exports=record.exports | {weights.digest: step}))
    model_folder.write_weights(root, task.stage, weights)
