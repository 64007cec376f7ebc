"""The training loop, which is the same for every stage."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils
from orbax.checkpoint import CheckpointManager

from polyp_jax.data.examples import Example
from polyp_jax.models.config import DenoiserConfig
from polyp_jax.models.networks import Arrays
from polyp_jax.runtime.devices import peak_flops
from polyp_jax.runtime.hosts import is_primary_host
from polyp_jax.training import checkpoints
from polyp_jax.training.batches import Batches, Crops
from polyp_jax.training.calibration import whitening, with_measured_scale
from polyp_jax.training.evaluation import BATCHES, Evaluator
from polyp_jax.training.feed import feed, with_cached_latents
from polyp_jax.training.flops import count_flops
from polyp_jax.training.logs import TrainingLog, read_log
from polyp_jax.training.mesh import replicated, shard
from polyp_jax.training.meter import Meter, profiled
from polyp_jax.training.objectives import Batch
from polyp_jax.training.perceptual import read_features
from polyp_jax.training.step import Programs, TrainState
from polyp_jax.training.stopping import StopRequests
from polyp_jax.weights.folder import Weights


@dataclass(frozen=True)
class Progress:
    """How far a stage's run has come. `loss` is None in the first report, which says where the run starts.

    The figures are those of the log, which docs/training.md explains. Those from `validation_loss` to
    `training_sample_error` come only with a checkpoint.
    """

    stage: str
    step: int
    steps: int
    loss: float | None = None
    images_per_second: float | None = None
    validation_loss: float | None = None
    sample_error: float | None = None
    training_sample_error: float | None = None
    input_wait: float | None = None
    flops_per_second: float | None = None
    flop_utilisation: float | None = None


@dataclass(frozen=True)
class Host:
    """How this process takes part in a run. None of it changes what is learnt."""

    report: Callable[[Progress], None]
    notice: Callable[[str], None]
    stop: StopRequests
    workers: int
    profile: bool


@dataclass(frozen=True)
class Outcome:
    step: int  # of the last checkpoint
    kept: int  # the step of the checkpoint that the settings choose for the model
    weights: Weights | None  # its EMA; None when nothing was saved
    diverged_at: int | None


@dataclass
class Run:
    stage: str
    folder: epath.Path
    programs: Programs
    training: Crops
    held_out: Crops | None
    autoencoder: Weights | None
    init: Weights | None
    host: Host
    _errors: dict[int, float] = field(default_factory=dict)  # of the held-out samples, by step
    _log: TrainingLog | None = None  # only the primary host has one

    def fit(self) -> Outcome:
        """Train from the last checkpoint until the last step, a request to stop, or a loss that is not finite."""
        settings, abstract = self.programs.settings, self.programs.abstract_state
        with checkpoints.open_checkpoints(self.folder, self._errors) as manager, ExitStack() as stack:
            step = manager.latest_step() or 0
            self.host.report(Progress(self.stage, step, settings.steps))
            logged = read_log(self.folder, step)
            for at, line in logged.items():
                self._note_error(at, line)
            state = checkpoints.restore(manager, step, abstract) if step else self._initial_state()
            self._log = stack.enter_context(closing(TrainingLog(self.folder, step))) if is_primary_host() else None
            if step and self._is_due(step) and "training_sample_error" not in logged.get(step, {}):
                self._evaluate(state, step)  # the run was stopped between this save and its scores
            state, diverged_at = self._run_steps(state, step, manager)
            checkpoints.wait(manager)
            if not (step := manager.latest_step() or 0):
                return Outcome(0, 0, None, diverged_at)
            kept = (settings.keep == "best" and checkpoints.best_step(manager.all_steps(), self._errors)) or step
            if diverged_at or kept != step:
                del state
                state = checkpoints.restore(manager, kept, abstract)
            if step >= settings.steps:
                self._conclude(state, kept, step)
        return Outcome(step, kept, self._weights(state, kept), diverged_at)

    def _run_steps(self, state: TrainState, step: int, manager: CheckpointManager) -> tuple[TrainState, int | None]:
        """The last state, and the step whose loss was not finite, if any."""
        settings, mesh = self.programs.settings, self.programs.mesh
        with ExitStack() as stack:
            batches = self._open_batches(range(step, settings.steps), stack)
            if (first := next(batches, None)) is None:
                return state, None
            traced = self.programs.step.trace(state, self._frozen, first)
            advance, losses = traced.lower().compile(), []
            meter = Meter(settings.batch_size, count_flops(traced.jaxpr.jaxpr), peak_flops(settings.precision))
            for batch in meter.timed(itertools.chain([first], batches)):
                should_stop = self.host.stop.ask(mesh)
                state, loss = advance(state, self._frozen, batch)
                losses.append(loss)
                step += 1
                # Waiting for the loss before this one keeps the host one step ahead of the devices, and no more.
                if len(losses) > 1 and not math.isfinite(losses[-2]):
                    return state, step - 1
                stopping, due = should_stop(), self._is_due(step)
                if not (stopping or due or step % settings.log_every == 0):
                    continue
                if not math.isfinite(loss):
                    return state, step
                values = {"loss": float(np.mean(jax.device_get(losses)))} | meter.read()
                if self._log:
                    self._log.scalars(step, values)
                if stopping or due:
                    checkpoints.save(manager, step, state)
                if due and (step == settings.steps or not stopping):
                    values |= self._evaluate(state, step)
                self.host.report(Progress(self.stage, step, settings.steps, **values))
                if stopping:
                    break
                losses = []
                meter.restart()
        return state, None

    def _is_due(self, step: int) -> bool:
        return step % self.programs.settings.save_every == 0 or step == self.programs.settings.steps

    def _open_batches(self, steps: range, stack: ExitStack) -> Iterator[Batch]:
        batches: Batches | None = self._batches
        mesh, workers = self.programs.mesh, self.host.workers
        if steps and self.programs.settings.cached_crops:
            frames, stop = len(self.training.frames), self.host.stop
            batches = with_cached_latents(
                self._batches, frames, self.programs, self._frozen, workers, lambda: stop.ask(mesh)()
            )
        if not (steps and batches):
            return iter(())
        fed = stack.enter_context(closing(feed(batches, steps, mesh, workers if batches is self._batches else 0)))
        if self.host.profile and is_primary_host():
            return stack.enter_context(profiled(fed, len(steps), self.folder / "tensorboard"))
        return fed

    def _initial_state(self) -> TrainState:
        programs, network = self.programs, self.programs.settings.network
        layout = programs.shardings
        if self.init:
            params = shard({name: self.init.arrays[name] for name in layout.ema}, layout.ema)
        else:
            params = programs.random_params()
        statistics: dict[str, np.ndarray] = {}
        if self.autoencoder and isinstance(network, DenoiserConfig):
            if self.init and self.init.autoencoder == self.autoencoder.digest:
                statistics = {name: self.init.arrays[name] for name in layout.statistics}
            else:
                statistics = whitening(network, self.autoencoder, self._first_examples())
        return programs.start(params, shard(statistics, layout.statistics))

    def _first_examples(self) -> Iterator[Example]:
        """Up to 64, the same on every host."""
        return self._batches.stream(range(8), range(min(self._batches.size, 8)))

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self.training, self.programs.settings.seed, self.programs.settings.batch_size)

    @cached_property
    def _frozen(self) -> Arrays:
        settings = self.programs.settings
        arrays = read_features(settings.perceptual_model) if settings.perceptual else {}
        arrays = dict(self.autoencoder.arrays) if self.autoencoder else arrays
        return shard(arrays, dict.fromkeys(arrays, replicated(self.programs.mesh)))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.programs, self._frozen, self.training, self.held_out)

    def _evaluate(self, state: TrainState, step: int) -> dict[str, float]:
        values, sheet = self._evaluator.score(state)
        self._note_error(step, values)
        if self._log:
            self._log.scalars(step, values)
            self._log.samples(step, sheet)
            self._log.upload(step)
        return values

    def _note_error(self, step: int, values: dict[str, float]) -> None:
        if "sample_error" in values and step >= BATCHES:  # an earlier one is of fewer samples
            self._errors[step] = values["sample_error"]

    def _conclude(self, state: TrainState, kept: int, last: int) -> None:
        """Say which weights the model gets, and whether they copy the training frames."""
        if kept != last:
            self.host.notice(f"{self.stage}: the model gets step {kept}, whose held-out samples were the best")
        if self.stage == "background" and (values := self._evaluator.nearness(state)) and self._log:
            self._log.scalars(kept, values)
            self.host.notice(
                f"{self.stage}: held-out fills correlate at {values['sample_nearness']:.2f} with the nearest place in "
                f"a training frame, and real held-out tissue at {values['real_nearness']:.2f}. Copies come near 1"
            )

    def _weights(self, state: TrainState, step: int) -> Weights:
        arrays = multihost_utils.process_allgather(state.ema | state.statistics, tiled=True)
        steps = step + (self.init.steps if self.init else 0)
        latents = self.autoencoder.digest if self.autoencoder else None
        weights = Weights(self.programs.settings.network, arrays, steps, latents)
        return with_measured_scale(weights, self._first_examples())
