"""Orbax checkpoints of one stage's run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from polyp_jax.training.step import TrainState
from polyp_metrics.errors import InputError

_FOLDER = "checkpoints"


def has_checkpoint(folder: epath.Path) -> bool:
    """Whether a save was ever completed. It changes nothing, and waits for no other process."""
    return (folder / _FOLDER).exists() and bool(ocp.utils.checkpoint_steps(folder / _FOLDER))


@dataclass
class _LastAndBest:
    """Orbax's own policy wants the score before the save. A run saves first, in case it is killed while scoring."""

    errors: Mapping[int, float]

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        steps = [each.step for each in checkpoints]
        return [step in (*sorted(steps)[-2:], best_step(steps, self.errors)) for step in steps]


def best_step(steps: Iterable[int], errors: Mapping[int, float]) -> int | None:
    """Of these steps, the one whose held-out samples had the lowest error."""
    return min((step for step in steps if step in errors), key=errors.__getitem__, default=None)


@contextmanager
def open_checkpoints(folder: epath.Path, errors: Mapping[int, float]) -> Iterator[ocp.CheckpointManager]:
    """Saves run in the background, and one that was interrupted is deleted. The caller adds to `errors` by step."""
    options = ocp.CheckpointManagerOptions(preservation_policy=_LastAndBest(errors), cleanup_tmp_directories=True)
    manager = ocp.CheckpointManager(folder / _FOLDER, options=options)
    try:
        yield manager
    except BaseException:
        if jax.process_count() == 1:  # with several, the save may be waiting for one that has died
            with suppress(ValueError):  # the first error is the one to report
                manager.close()
        raise
    manager.close()


def save(manager: ocp.CheckpointManager, step: int, state: TrainState) -> None:
    wait(manager)
    manager.save(step, args=ocp.args.StandardSave(state._asdict()), force=True)


def wait(manager: ocp.CheckpointManager) -> None:
    """Wait for the save that runs in the background. If it failed, the error is raised here."""
    try:
        manager.wait_until_finished()
    except ValueError as error:  # as TensorStore reports a full disk or a refusing bucket
        raise OSError(f"{manager.directory}: cannot write a checkpoint: {_cause(error)}") from error


def restore(manager: ocp.CheckpointManager, step: int, like: TrainState) -> TrainState:
    """Read straight into the shardings of `like`, whatever mesh the checkpoint was saved from."""
    try:
        return TrainState(**manager.restore(step, args=ocp.args.StandardRestore(like._asdict())))
    except jax.errors.JaxRuntimeError:
        raise  # a full device or a lost host does not mean that the checkpoint is damaged
    except Exception as error:  # Orbax raises a bare Exception for an array that it cannot read
        raise InputError(
            f"{manager.directory / str(step)}: cannot read this checkpoint; if it is damaged, delete it to go back "
            f"to the one before: {_cause(error)}"
        ) from error


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
