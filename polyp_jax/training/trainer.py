"""`train`: from a data folder and settings to a model folder."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import jax
import msgspec
from etils import epath

from polyp_jax.data.store import FrameStore, digest_frames, is_held_out
from polyp_jax.runtime.files import local_data, locate
from polyp_jax.runtime.hosts import check_hosts_agree, check_shared, detect_lost_hosts, is_primary_host, sync_errors
from polyp_jax.runtime.locks import busy, locked
from polyp_jax.training.batches import Batches
from polyp_jax.training.loop import Outcome, Progress, Run
from polyp_jax.training.objectives import OBJECTIVES
from polyp_jax.training.record import RunRecord, write_record
from polyp_jax.training.step import Programs
from polyp_jax.training.stopping import TrainingDiverged, TrainingStopped, stop_requests
from polyp_jax.training.tasks import Agenda, Request, Task, draw_up
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.folder import CONFIG_NAME, DENOISERS, STAGES, Folder, ModelConfig, Weights
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame, find_frames

_LOG = logging.getLogger("polyp_jax")
_TUNED = "This model was fine-tuned. The notes that follow describe the model that it started from."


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
) -> None:
    """Train one stage, or `all`, into the model folder `out`. Calling it again continues from the last checkpoint.

    `config` is a TOML file of settings that override the preset's. `init` is a model folder to start from, or
    `"bundled"`; its other stages are copied into `out`. `mesh` is `auto`, `data`, `fsdp`, or copies by shards such as
    `2x4`. `notice` is told of each choice that was made for the caller. On several hosts, call `join_hosts` first.
    """
    if stage not in (*STAGES, "all"):
        raise InputError(f"unknown stage {stage!r}; choose from {', '.join(STAGES)} or all")
    root, stages = locate(out), STAGES if stage == "all" else (stage,)
    start = None if init is None else locate(model_folder.BUNDLED if init == "bundled" else init)
    flags = {"steps": steps, "batch_size": batch_size, "seed": seed}
    request = Request(stages, root, preset, None if config is None else Path(config), start, mesh, flags)
    with detect_lost_hosts(), ExitStack() as held:
        check_shared(root)
        with sync_errors():
            # A new folder is claimed only after the checks, so that bad input leaves nothing behind.
            is_new = not (root / CONFIG_NAME).exists()
            if is_primary_host() and not is_new:
                held.enter_context(locked(root))
            agenda = draw_up(request)
            frames = find_frames(held.enter_context(local_data(data)))
            digest = digest_frames(frames)
            records = [task.record(digest, agenda.autoencoder) for task in agenda.tasks]
        check_hosts_agree([mesh, records], "their settings, DATA or --init")
        store = FrameStore(frames, agenda.tasks[0].settings.resolution)
        with sync_errors():
            if not any(task.stored for task in agenda.tasks):  # or the same bytes were checked when it began
                store.check(range(jax.process_index(), len(frames), jax.process_count()))
        with sync_errors():
            if is_primary_host():
                _open_folder(request, agenda, held, is_new)
                for text in agenda.notices:
                    notice(text)
                if not _split(frames)[1]:
                    notice(f"none of the {len(frames)} frames is held out, so there is no validation loss")
        _work_through(agenda, root, store, digest, progress)


def _open_folder(request: Request, agenda: Agenda, held: ExitStack, is_new: bool) -> None:
    if is_new:
        held.enter_context(locked(request.root))
        if (request.root / CONFIG_NAME).exists():
            raise busy(request.root)
        notes = model_folder.read_config(request.init).notes if request.init else ()
        model_folder.write_config(
            request.root, ModelConfig(notes=tuple(dict.fromkeys([_TUNED, *notes])) if notes else ())
        )
    for stage, weights in agenda.copies.items():
        model_folder.write_weights(request.root, stage, weights)


def _work_through(
    agenda: Agenda, root: epath.Path, store: FrameStore, data: str, progress: Callable[[Progress], None]
) -> None:
    autoencoder = agenda.autoencoder
    with stop_requests() as should_stop:
        for task in agenda.tasks:
            settings = task.settings
            if task.mesh is None:
                progress(Progress(task.stage, task.exported, settings.steps))
                continue
            if store.resolution != settings.resolution:
                store = FrameStore(store.frames, settings.resolution)
            record = task.record(data, autoencoder)
            with sync_errors():
                if is_primary_host():
                    write_record(task.folder, record)
            outcome = _fit(task, store, autoencoder if task.stage in DENOISERS else None, progress, should_stop)
            with sync_errors():
                if is_primary_host() and outcome.weights:
                    _export(root, task, record, outcome.weights, outcome.step)
            if outcome.diverged_at:
                raise TrainingDiverged(task.stage, outcome.diverged_at, outcome.step)
            if outcome.step < settings.steps or (task is not agenda.tasks[-1] and should_stop()):
                raise TrainingStopped(task.stage, outcome.step)
            if task.stage == "autoencoder":
                autoencoder = outcome.weights


def _fit(
    task: Task,
    store: FrameStore,
    autoencoder: Weights | None,
    progress: Callable[[Progress], None],
    should_stop: Callable[[], bool],
) -> Outcome:
    assert task.mesh is not None
    settings, objective = task.settings, OBJECTIVES[task.stage]
    kept, held_out = _split(store.frames)
    training = Batches(store, kept, objective.draw, settings)
    validation = Batches(store, held_out, objective.draw, settings) if held_out else None
    programs = Programs(settings, objective, autoencoder.config if autoencoder else None, task.mesh)
    run = Run(task.stage, task.folder, programs, training, validation, autoencoder, task.init)
    try:
        return run.fit(progress, should_stop)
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
    kept = tuple(index for index, frame in enumerate(frames) if not is_held_out(frame))
    return (kept, held_out) if kept else (held_out, ())


def _export(root: epath.Path, task: Task, record: RunRecord, weights: Weights, step: int) -> None:
    """The record comes first, so the run knows the file for its own at whatever point it is killed."""
    write_record(task.folder, msgspec.structs.replace(record, exports=record.exports | {weights.digest: step}))
    model_folder.write_weights(root, task.stage, weights)
