"""The training loop, which is the same for every stage."""

import math
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils
from orbax.checkpoint import CheckpointManager

from polyp_jax.models.config import DenoiserConfig
from polyp_jax.models.networks import Arrays
from polyp_jax.runtime.hosts import is_primary_host
from polyp_jax.training import checkpoints
from polyp_jax.training.batches import Batches
from polyp_jax.training.calibration import whitening
from polyp_jax.training.logs import TrainingLog
from polyp_jax.training.mesh import batch_sharding, local_rows, replicated, shard
from polyp_jax.training.objectives import Batch
from polyp_jax.training.step import Programs, TrainState
from polyp_jax.weights.folder import Weights

_EVAL_EXAMPLES = 64  # for the validation loss, and for the whitening


@dataclass(frozen=True)
class Progress:
    """How far a stage's run has come. `loss` is None in the first report, which says where the run starts."""

    stage: str
    step: int
    steps: int
    loss: float | None = None
    images_per_second: float | None = None
    validation_loss: float | None = None


@dataclass(frozen=True)
class Outcome:
    step: int  # of the last checkpoint
    weights: Weights | None  # the EMA of that checkpoint; None when nothing was saved
    diverged_at: int | None


@dataclass(frozen=True)
class Run:
    stage: str
    folder: epath.Path
    programs: Programs
    training: Batches
    validation: Batches | None
    autoencoder: Weights | None
    init: Weights | None

    def fit(self, report: Callable[[Progress], None], should_stop: Callable[[], bool]) -> Outcome:
        """Train from the last checkpoint until the last step, a request to stop, or a loss that is not finite."""
        abstract = self.programs.abstract_state
        with checkpoints.open_checkpoints(self.folder) as manager:
            step = manager.latest_step() or 0
            report(Progress(self.stage, step, self.programs.settings.steps))
            state = checkpoints.restore(manager, step, abstract) if step else self._initial_state()
            state, diverged_at = self._run_steps(state, step, manager, report, should_stop)
            checkpoints.wait(manager)
            step = manager.latest_step() or 0
            if diverged_at and step:
                del state
                state = checkpoints.restore(manager, step, abstract)
        return Outcome(step, self._weights(state, step) if step else None, diverged_at)

    def _run_steps(
        self,
        state: TrainState,
        step: int,
        manager: CheckpointManager,
        report: Callable[[Progress], None],
        should_stop: Callable[[], bool],
    ) -> tuple[TrainState, int | None]:
        """The last state, and the step whose loss was not finite, if any."""
        settings = self.programs.settings
        with ExitStack() as stack:
            log = stack.enter_context(closing(TrainingLog(self.folder, step))) if is_primary_host() else None
            batches = stack.enter_context(closing(self._sharded_batches(self.training, range(step, settings.steps))))
            losses, clock = [], time.monotonic()
            for batch in batches:
                state, loss = self.programs.step(state, self._frozen, batch)
                losses.append(loss)
                step += 1
                # Waiting for the loss before this one keeps the host one step ahead of the devices, and no more.
                if len(losses) > 1 and not math.isfinite(losses[-2]):
                    return state, step - 1
                stopping = should_stop()
                due = step % settings.save_every == 0 or step == settings.steps
                if not (stopping or due or step % settings.log_every == 0):
                    continue
                if not math.isfinite(loss):
                    return state, step
                values = {"loss": float(np.mean(jax.device_get(losses)))}
                values["images_per_second"] = len(losses) * settings.batch_size / (time.monotonic() - clock)
                if log:
                    log.scalars(step, values)
                if stopping or due:
                    checkpoints.save(manager, step, state)
                if due and not stopping:
                    values |= self._evaluate(state, step, log)
                report(Progress(self.stage, step, settings.steps, **values))
                if stopping:
                    break
                losses, clock = [], time.monotonic()
        return state, None

    def _initial_state(self) -> TrainState:
        programs, network = self.programs, self.programs.settings.network
        layout = programs.shardings
        if self.init:
            params = shard({name: self.init.arrays[name] for name in layout.params}, layout.params)
        else:
            params = programs.random_params()
        statistics: dict[str, np.ndarray] = {}
        if self.autoencoder and isinstance(network, DenoiserConfig):
            if self.init and self.init.autoencoder == self.autoencoder.digest:
                statistics = {name: self.init.arrays[name] for name in layout.statistics}
            else:
                rows = min(programs.settings.batch_size, 8)
                statistics = whitening(
                    network, self.autoencoder, self.training.stream(range(_EVAL_EXAMPLES // rows), range(rows))
                )
        return programs.start(params, shard(statistics, layout.statistics))

    @cached_property
    def _frozen(self) -> Arrays:
        arrays = dict(self.autoencoder.arrays) if self.autoencoder else {}
        return shard(arrays, dict.fromkeys(arrays, replicated(self.programs.mesh)))

    def _sharded_batches(self, batches: Batches, steps: Iterable[int]) -> Generator[Batch]:
        mesh = self.programs.mesh
        with closing(batches.stream(steps, local_rows(mesh, batches.settings.batch_size))) as stream:
            for rows in stream:
                yield jax.make_array_from_process_local_data(batch_sharding(mesh), rows)

    def _evaluate(self, state: TrainState, step: int, log: TrainingLog | None) -> dict[str, float]:
        """Write a sample sheet, and measure the loss on held-out frames. Both use the same examples every time."""
        [first] = self._sharded_batches(self.validation or self.training, range(1))
        rows = jax.device_get(self.programs.preview(state, self._frozen, first))
        values = {}
        if self.validation:
            batches = self._sharded_batches(self.validation, range(math.ceil(_EVAL_EXAMPLES / len(first["key"]))))
            losses = [float(self.programs.validate(state, self._frozen, batch)) for batch in batches]
            if math.isfinite(mean := float(np.mean(losses))):  # JSON has no NaN
                values["validation_loss"] = mean
        if log:
            log.scalars(step, values)
            log.samples(step, rows)
            log.upload(step)
        return values

    def _weights(self, state: TrainState, step: int) -> Weights:
        arrays = multihost_utils.process_allgather(state.ema | state.statistics, tiled=True)
        steps = step + (self.init.steps if self.init else 0)
        latents = self.autoencoder.digest if self.autoencoder else None
        return Weights(self.programs.settings.network, arrays, steps, latents)
