"""What one `train` command has to do. It is worked out and checked before anything is trained or written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import jax
import safetensors.numpy
from etils import epath
from jax.sharding import Mesh

from polyp_jax.models.networks import shapes_of
from polyp_jax.training.checkpoints import has_checkpoint
from polyp_jax.training.first_release import once_bundled
from polyp_jax.training.mesh import check_batch, make_mesh
from polyp_jax.training.record import RUN_NAME, RunRecord, changed_settings, check_same_run, read_record, run_folder
from polyp_jax.training.settings import Settings, resolve_settings
from polyp_jax.training.step import count_parameters
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.folder import CONFIG_NAME, DENOISERS, STAGES, Weights, has_stage, read_config, read_weights
from polyp_metrics.errors import InputError


@dataclass(frozen=True)
class Request:
    stages: Sequence[str]
    root: epath.Path
    preset: str
    config: Path | None
    init: epath.Path | None
    mesh: str
    flags: Mapping[str, int | None]


@dataclass(frozen=True)
class Task:
    stage: str
    folder: epath.Path
    settings: Settings
    mesh: Mesh | None  # None when the run has finished
    init: Weights | None
    stored: RunRecord | None  # of the run that this continues
    exported: int  # the step of the weights that it has in the model folder, or 0

    def record(self, data: str | None, autoencoder: Weights | None) -> RunRecord:
        """Raises if this is another run than the stored one. An input that is not known yet is None, and passes."""
        stored = self.stored or RunRecord(self.settings, "", None, None)
        frozen = autoencoder.digest if autoencoder and self.stage in DENOISERS else stored.autoencoder
        init = self.init.digest if self.init else None
        record = RunRecord(self.settings, data or stored.data, frozen, init, stored.exports)
        if self.stored:
            check_same_run(self.folder, self.stored, record)
        return record


@dataclass
class Agenda:
    tasks: list[Task] = field(default_factory=list)
    autoencoder: Weights | None = None  # that the denoisers are trained on, unless a task is still to make it
    copies: dict[str, Weights] = field(default_factory=dict)  # stages that go into the model folder as they are
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Slot:
    """What the model folder holds of one stage."""

    root: epath.Path
    stage: str

    @property
    def file(self) -> epath.Path:
        return self.root / f"{self.stage}.safetensors"

    @property
    def folder(self) -> epath.Path:
        return run_folder(self.root, self.stage)

    @cached_property
    def digest(self) -> str | None:
        """Of the weights that are there, whoever wrote them."""
        try:
            return Weights(None, safetensors.numpy.load(self.file.read_bytes())).digest
        except FileNotFoundError:
            return None
        except (safetensors.SafetensorError, KeyError):
            return "unreadable"

    @cached_property
    def record(self) -> RunRecord | None:
        return read_record(self.folder)

    @cached_property
    def exported(self) -> int:
        return self.record.exports.get(self.digest or "", 0) if self.record else 0

    @cached_property
    def resumable(self) -> bool:
        return self.record is not None and has_checkpoint(self.folder)

    def holds_other_than(self, weights: Weights | None) -> bool:
        """Whether writing the stage would lose weights that are neither its run's nor a copy of these."""
        return self.digest is not None and not self.exported and (weights is None or self.digest != weights.digest)


def draw_up(request: Request) -> Agenda:
    _check_out(request)
    slots = {stage: _Slot(request.root, stage) for stage in STAGES}
    start = _read_init(request)
    agenda = Agenda()
    if "autoencoder" in request.stages:
        _add_autoencoder(agenda, request, slots, start.get("autoencoder"))
    # What the denoisers will be trained on is known now, unless this command is to change it.
    pending = next((task.settings.network for task in agenda.tasks if task.mesh), None)
    if pending is None and (start or set(request.stages) & set(DENOISERS)):
        _find_autoencoder(agenda, request, slots["autoencoder"], start.get("autoencoder"))
    channels = getattr(pending or (agenda.autoencoder and agenda.autoencoder.config), "latent_channels", None)
    for stage in request.stages:
        if stage != "autoencoder":
            agenda.tasks.append(_task(request, slots[stage], start.get(stage), channels))
    for task in agenda.tasks:
        task.record(None, agenda.autoencoder)
        if request.init and not task.init and not task.stored:
            agenda.notices.append(f"{request.init} has no {task.stage}, so that stage starts from random weights")
    _add_copies(agenda, request, slots, start)
    return agenda


def _check_out(request: Request) -> None:
    root = request.root
    if root.exists() and not root.is_dir():
        raise InputError(f"{root}: is a file; --out names a folder")
    if (root / CONFIG_NAME).exists():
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
    start = {stage: read_weights(request.init, stage) for stage in STAGES if getattr(listed, stage)}
    useful = {*request.stages, *(["autoencoder"] if set(request.stages) & set(DENOISERS) else [])}
    if not useful & start.keys():
        raise InputError(f"{request.init}: the --init model has no {' or '.join(sorted(useful))} to start from")
    return start


def _add_autoencoder(agenda: Agenda, request: Request, slots: Mapping[str, _Slot], init: Weights | None) -> None:
    """`all` keeps an autoencoder that it must not replace, and trains the other stages on it."""
    slot, among_others = slots["autoencoder"], len(request.stages) > 1
    if among_others and slot.holds_other_than(init) and has_stage(slot.root, slot.stage):
        agenda.notices.append(f"keeping the autoencoder that is in {slot.root}, which was not trained there")
        return
    task = _task(request, slot, init, None)
    users = [stage for stage in DENOISERS if slots[stage].file.exists() or slots[stage].resumable]
    if not (task.mesh and users and slot.digest):
        agenda.tasks.append(task)
        return
    task.record(None, None)
    reason = f"the denoisers there ({', '.join(users)}) work only with it as it is"
    if not among_others:
        raise InputError(f"{slot.file}: cannot be trained on: {reason}; give this folder as --init, with a new --out")
    agenda.notices.append(f"keeping the autoencoder that is in {slot.root}: {reason}")


def _find_autoencoder(agenda: Agenda, request: Request, slot: _Slot, offered: Weights | None) -> None:
    if has_stage(slot.root, slot.stage):
        agenda.autoencoder = read_weights(slot.root, slot.stage)
        return
    needed, bundled = bool(set(request.stages) & set(DENOISERS)), model_folder.BUNDLED
    if needed and not offered and not slot.resumable and request.preset != "paper" and has_stage(bundled, slot.stage):
        offered = read_weights(bundled, slot.stage)
        agenda.notices.append(f"{slot.root} has no autoencoder, so the bundled one is copied there and used, frozen")
    if offered and not slot.resumable and not slot.holds_other_than(offered):
        agenda.autoencoder = agenda.copies[slot.stage] = offered
    elif needed:
        raise InputError(
            f"{slot.root}: has no finished autoencoder, and a denoiser is trained in the latent space of one. Run "
            "`polyp-jax train autoencoder` with this --out first, or name a model that has one with --init"
        )


def _task(request: Request, slot: _Slot, init: Weights | None, channels: int | None) -> Task:
    stage, begun = slot.stage, slot.record if slot.resumable or slot.exported else None
    if begun and request.init and Path(request.init).resolve() == model_folder.BUNDLED.resolve():
        init = once_bundled(stage, begun.init) or init

    def suits(offered: Settings) -> bool:
        return not changed_settings(begun.settings, offered) if begun else offered.splits_over(jax.device_count())

    tuned = init.config if init else None
    settings = resolve_settings(stage, request.preset, request.config, tuned, channels, suits, **request.flags)
    network = settings.network
    if init and network != init.config and shapes_of(network) != shapes_of(init.config):
        raise InputError(f"{request.config}: changes the {stage} network, so the weights of --init do not fit it")
    if stage in DENOISERS and (wanted := getattr(network, "latent_channels", None)) != channels:
        raise InputError(
            f"{request.init if init else request.config}: the {stage} network takes {wanted} latent channels, "
            f"but the autoencoder of {slot.root} has {channels}"
        )
    if slot.holds_other_than(init):
        raise InputError(
            f"{slot.file}: was not trained in this folder, or has changed since, and would be overwritten. "
            "Choose another --out; with this folder as --init, training starts from these weights"
        )
    if slot.record is None and slot.folder.exists() and any(each.name[0] != "." for each in slot.folder.iterdir()):
        raise InputError(f"{slot.folder}: holds other files and no {RUN_NAME}; choose another --out")
    if slot.exported >= settings.steps and has_stage(slot.root, stage):
        return Task(stage, slot.folder, settings, None, init, slot.record, slot.exported)
    if slot.exported and not slot.resumable:
        raise InputError(
            f"{slot.folder}: has no checkpoint to continue from; give {slot.root} as --init, with a new --out"
        )
    mesh = make_mesh(request.mesh, count_parameters(network))
    check_batch(settings.batch_size, settings.accumulate, mesh.size)
    # A run that saved nothing has nothing to protect, so other settings may take its place.
    return Task(stage, slot.folder, settings, mesh, init, slot.record if slot.resumable else None, slot.exported)


def _add_copies(agenda: Agenda, request: Request, slots: Mapping[str, _Slot], start: Mapping[str, Weights]) -> None:
    """The other stages of `--init` make the folder a whole model, as far as they work with its autoencoder."""
    for stage, weights in start.items():
        slot = slots[stage]
        if stage in ("autoencoder", *request.stages) or has_stage(slot.root, stage):
            continue
        if slot.record or slot.holds_other_than(weights):
            continue
        latents = weights.autoencoder or ("autoencoder" in start and start["autoencoder"].digest)
        if stage in DENOISERS and not (agenda.autoencoder and latents in (False, agenda.autoencoder.digest)):
            agenda.notices.append(f"the {stage} stage of --init belongs to another autoencoder; train it here too")
        else:
            agenda.copies[stage] = weights
