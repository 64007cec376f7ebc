"""What one `train` command has to do. It is decided and checked before anything is trained or written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import safetensors.numpy
from etils import epath
from jax.sharding import Mesh

from polyp_jax.models.config import DenoiserConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.runtime.files import file_names
from polyp_jax.training.checkpoints import has_checkpoint
from polyp_jax.training.first_release import first_release_weights
from polyp_jax.training.mesh import check_batch, make_mesh
from polyp_jax.training.presets import PRESETS, PRETRAINED_AUTOENCODERS, read_changes, resolve_settings
from polyp_jax.training.record import RUN_NAME, RunRecord, changed_settings, check_same_run, read_record
from polyp_jax.training.settings import Settings
from polyp_jax.training.starting import NO_FEATURES, borrowed, check_features, check_freezing, has_features
from polyp_jax.training.step import count_parameters
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.convert import read_diffusers
from polyp_jax.weights.folder import DENOISERS, STAGES, Weights, has_stage, is_model, read_config, read_weights
from polyp_metrics.errors import InputError


@dataclass(frozen=True)
class Request:
    """The arguments of `train`."""

    stages: Sequence[str]
    root: epath.Path
    preset: str
    config: Path | None
    init: epath.Path | None
    mesh: str
    flags: Mapping[str, int | None]

    @property
    def needs_autoencoder(self) -> bool:
        return any(stage in DENOISERS for stage in self.stages)


@dataclass(frozen=True)
class Task:
    """The run of one stage."""

    stage: str
    folder: epath.Path
    settings: Settings
    mesh: Mesh | None  # None when the run has finished
    init: Weights | None
    stored: RunRecord | None  # of the run that this continues
    exported_step: int  # the step of the weights that it has in the model folder, or 0

    def record(self, data: str | None, autoencoder: Weights | None) -> RunRecord:
        """Raises if this run differs from the stored one. An input that is not known yet is None, and is skipped."""
        stored = self.stored or RunRecord(self.settings, "", None, None)
        frozen = autoencoder.digest if autoencoder and self.stage in DENOISERS else stored.autoencoder
        init = self.init.digest if self.init else None
        record = RunRecord(self.settings, data or stored.data, frozen, init, stored.exports)
        if self.stored:
            check_same_run(self.folder, self.stored, record)
        return record


@dataclass
class Job:
    """All the work of one command."""

    tasks: list[Task] = field(default_factory=list)
    autoencoder: Weights | None = None  # the denoisers are trained on it; None if a task has yet to train it
    copies: dict[str, Weights] = field(default_factory=dict)  # stages that go into the model folder as they are
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _StageFiles:
    """The files that the model folder already has for one stage."""

    root: epath.Path
    stage: str

    @property
    def weights_file(self) -> epath.Path:
        return self.root / f"{self.stage}.safetensors"

    @property
    def folder(self) -> epath.Path:
        return self.root / "training" / self.stage

    @cached_property
    def digest(self) -> str | None:
        """The digest of the weights file, whoever wrote it."""
        try:
            return Weights(None, safetensors.numpy.load(self.weights_file.read_bytes())).digest
        except FileNotFoundError:
            return None
        except (safetensors.SafetensorError, KeyError):
            return "unreadable"

    @cached_property
    def record(self) -> RunRecord | None:
        return read_record(self.folder)

    @cached_property
    def exported_step(self) -> int:
        return self.record.exports.get(self.digest or "", 0) if self.record else 0

    @cached_property
    def resumable(self) -> bool:
        return self.record is not None and has_checkpoint(self.folder)

    def would_lose_weights(self, weights: Weights | None) -> bool:
        """Whether the folder has weights that its own run did not export, and that are not a copy of `weights`."""
        return self.digest is not None and not self.exported_step and (weights is None or self.digest != weights.digest)


def prepare_job(request: Request) -> Job:
    _check_out(request)
    existing = {stage: _StageFiles(request.root, stage) for stage in STAGES}
    init_weights = _read_init(request)
    job = Job()
    if "autoencoder" in request.stages:
        _add_autoencoder(job, request, existing, init_weights.get("autoencoder"))
    # The denoisers' autoencoder is known now, unless this command is going to train it.
    pending = next((task.settings.network for task in job.tasks if task.mesh), None)
    if pending is None and (init_weights or request.needs_autoencoder):
        _find_autoencoder(job, request, existing["autoencoder"], init_weights.get("autoencoder"))
    latent_space = pending or (job.autoencoder and job.autoencoder.config)
    for stage in request.stages:
        if stage != "autoencoder":
            init = _borrow(request, stage, init_weights) or init_weights.get(stage)
            job.tasks.append(_task(request, existing[stage], init, latent_space))
    for task in job.tasks:
        task.record(None, job.autoencoder)
        if request.init and not task.init and not task.stored:
            job.notices.append(f"{request.init} has no {task.stage}, so that stage starts from random weights")
    _add_copies(job, request, existing, init_weights)
    return job


def _check_out(request: Request) -> None:
    root = request.root
    if root.exists() and not root.is_dir():
        raise InputError(f"{root}: is a file; --out names a folder")
    if is_model(root):
        try:
            read_config(root)
        except InputError as error:
            raise InputError(f"{error}. It is left as it is; choose another --out") from error
    if request.init and Path(request.init).resolve() == Path(root).resolve():
        raise InputError(f"{root}: is both --init and --out, and would be overwritten; choose a new folder for --out")


def _read_init(request: Request) -> dict[str, Weights]:
    if request.init is None:
        return {}
    listed = read_config(request.init).stages
    init_weights = {stage: read_weights(request.init, stage) for stage in STAGES if getattr(listed, stage)}
    useful = {*request.stages, *(["autoencoder"] if request.needs_autoencoder else [])}
    useful |= {lender for stage in request.stages if (lender := _lender(request, stage))}
    if not useful & init_weights.keys():
        raise InputError(f"{request.init}: the --init model has no {' or '.join(sorted(useful))} to start from")
    return init_weights


def _lender(request: Request, stage: str) -> str | None:
    """The other stage whose U-Net this one starts from."""
    lender = read_changes(request.config, stage).get("init_stage")
    return lender if stage in DENOISERS and lender in DENOISERS and lender != stage else None


def _borrow(request: Request, stage: str, init_weights: Mapping[str, Weights]) -> Weights | None:
    if not (lender := _lender(request, stage)):
        return None
    if lender not in init_weights:
        raise InputError(f"{request.config}: `init_stage` needs an --init model that has a {lender} stage")
    return borrowed(resolve_settings(stage, request.preset).network, init_weights[lender])


def _add_autoencoder(job: Job, request: Request, existing: Mapping[str, _StageFiles], init: Weights | None) -> None:
    """`all` keeps an autoencoder that it must not replace, and trains the other stages on it."""
    files, training_all = existing["autoencoder"], len(request.stages) > 1
    if training_all and files.would_lose_weights(init) and has_stage(files.root, files.stage):
        job.notices.append(f"keeping the autoencoder that is in {files.root}, which was not trained there")
        return
    if request.preset in PRETRAINED_AUTOENCODERS:
        if training_all and not files.resumable:
            return
        init = init or _pretrained_autoencoder(job, request, "is fine-tuned")
    task = _task(request, files, init, None)
    if task.mesh and PRESETS[request.preset][task.stage].perceptual and not task.settings.perceptual:
        job.notices.append(NO_FEATURES.format(task.settings.perceptual_model))
    denoisers = [stage for stage in DENOISERS if existing[stage].weights_file.exists() or existing[stage].resumable]
    if not (task.mesh and denoisers and files.digest):
        job.tasks.append(task)
        return
    task.record(None, None)
    reason = f"the denoisers there ({', '.join(denoisers)}) work only with it as it is"
    if not training_all:
        raise InputError(
            f"{files.weights_file}: cannot be trained on: {reason}; give this folder as --init, with a new --out"
        )
    job.notices.append(f"keeping the autoencoder that is in {files.root}: {reason}")


def _find_autoencoder(job: Job, request: Request, files: _StageFiles, candidate: Weights | None) -> None:
    if has_stage(files.root, files.stage):
        job.autoencoder = read_weights(files.root, files.stage)
        return
    needed, bundled = request.needs_autoencoder, model_folder.BUNDLED
    may_use_bundled = request.preset != "paper" and has_stage(bundled, files.stage)
    lacking = needed and not candidate and not files.resumable
    if lacking and request.preset in PRETRAINED_AUTOENCODERS:
        candidate = _pretrained_autoencoder(job, request, f"is copied to {files.root} and used, frozen")
    elif lacking and may_use_bundled:
        candidate = read_weights(bundled, files.stage)
        job.notices.append(f"{files.root} has no autoencoder, so the bundled one is copied there and used, frozen")
    if candidate and not files.resumable and not files.would_lose_weights(candidate):
        job.autoencoder = job.copies[files.stage] = candidate
    elif needed:
        raise InputError(
            f"{files.root}: has no finished autoencoder, and a denoiser is trained in the latent space of one. Run "
            "`polyp-jax train autoencoder` with this --out first, or name a model that has one with --init"
        )


def _pretrained_autoencoder(job: Job, request: Request, use: str) -> Weights:
    name = PRETRAINED_AUTOENCODERS[request.preset]
    job.notices.append(f"the autoencoder {name}, from the Hugging Face Hub, {use}")
    try:
        return read_diffusers("autoencoder", name)[0]
    except InputError as error:
        raise InputError(
            f"the {request.preset} preset needs the autoencoder {error}. With a copy of it in FOLDER, first run "
            f"`polyp-jax convert import autoencoder FOLDER --out {request.root}`"
        ) from error


def _task(request: Request, files: _StageFiles, init: Weights | None, autoencoder: Any) -> Task:
    stage, previous = files.stage, files.record if files.resumable or files.exported_step else None
    if previous and request.init and Path(request.init).resolve() == model_folder.BUNDLED.resolve():
        init = first_release_weights(stage, previous.init) or init

    def accepts(candidate: Settings) -> bool:
        if previous:
            return not changed_settings(previous.settings, candidate)
        return candidate.splits_over(jax.device_count()) and has_features(candidate)

    init_network = init.config if init else None
    settings = resolve_settings(
        stage, request.preset, request.config, init_network, autoencoder, accepts, **request.flags
    )
    network = settings.network
    if init and network != init.config and shapes_of(network) != shapes_of(init.config):
        raise InputError(f"{request.config}: changes the {stage} network, so the weights of --init do not fit it")
    if isinstance(network, DenoiserConfig) and not network.fits(autoencoder):
        raise InputError(
            f"{request.init if init else request.config}: the {stage} network takes {network.latent_channels} latent "
            f"channels, but the autoencoder of {files.root} has {autoencoder.latent_channels}; their latents must be "
            f"equally small too (1/{network.factor} and 1/{autoencoder.factor} of a side)"
        )
    if files.would_lose_weights(init):
        raise InputError(
            f"{files.weights_file}: was not trained in this folder, or has changed since, and would be overwritten. "
            "Choose another --out; with this folder as --init, training starts from these weights"
        )
    if files.record is None and file_names(files.folder):
        raise InputError(f"{files.folder}: holds other files and no {RUN_NAME}; choose another --out")
    other_choice = files.resumable and previous and previous.settings.keep != settings.keep
    if files.exported_step >= settings.steps and has_stage(files.root, stage) and not other_choice:
        return Task(stage, files.folder, settings, None, init, files.record, files.exported_step)
    if files.exported_step and not files.resumable:
        raise InputError(
            f"{files.folder}: has no checkpoint to continue from; give {files.root} as --init, with a new --out"
        )
    check_freezing(stage, settings)
    check_features(settings)
    mesh = make_mesh(request.mesh, count_parameters(network))
    check_batch(settings.batch_size, settings.accumulate, mesh.size)
    # A run that saved nothing has nothing to protect, so a run with other settings may replace it.
    stored = files.record if files.resumable else None
    return Task(stage, files.folder, settings, mesh, init, stored, files.exported_step)


def _add_copies(
    job: Job, request: Request, existing: Mapping[str, _StageFiles], init_weights: Mapping[str, Weights]
) -> None:
    """Copy the other stages of `--init` to complete the model, except denoisers of another autoencoder."""
    for stage, weights in init_weights.items():
        files = existing[stage]
        if stage in ("autoencoder", *request.stages) or has_stage(files.root, stage):
            continue
        if files.record or files.would_lose_weights(weights):
            continue
        latents = weights.autoencoder or ("autoencoder" in init_weights and init_weights["autoencoder"].digest)
        if stage in DENOISERS and not (job.autoencoder and latents in (False, job.autoencoder.digest)):
            job.notices.append(f"the {stage} stage of --init belongs to another autoencoder; train it here too")
        else:
            job.copies[stage] = weights
