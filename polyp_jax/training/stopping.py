"""The ways in which a run ends before its last step."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from polyp_jax.training.mesh import batch_sharding

_any = jax.jit(jnp.any)


class TrainingStopped(RuntimeError):
    """A signal ended the run after a checkpoint. The same call continues it."""

    def __init__(self, stage: str, step: int) -> None:
        super().__init__(f"stopped the {stage} stage and saved step {step}; the same command continues it")


class TrainingDiverged(RuntimeError):
    """The loss stopped being finite. Neither a checkpoint nor the model holds the weights of that step."""

    def __init__(self, stage: str, step: int, saved: int) -> None:
        advice = "Nothing had been saved; try a lower learning_rate in --config"
        if saved:
            advice = (
                f"The checkpoint of step {saved} is kept, and its weights are in the model. To continue from them, "
                "give this folder as --init, with a new --out and a lower learning_rate in --config"
            )
        super().__init__(f"the {stage} loss was not finite at step {step}. {advice}")


@dataclass(frozen=True)
class StopRequests:
    """Whether any process has had a signal. All must ask at the same points, and all get the same answer.

    JAX has a service for this, but it looks for the signal once a second, and Orbax moves its count of steps.
    """

    signalled: threading.Event

    def ask(self, mesh: Mesh) -> Callable[[], bool]:
        """Gives a function that waits for the answer. So a step can be queued first, and the devices never idle."""
        if jax.process_count() == 1:
            return self.signalled.is_set
        mine = np.array([self.signalled.is_set()])
        return partial(bool, _any(jax.make_array_from_callback((mesh.size,), batch_sharding(mesh), lambda _: mine)))


@contextmanager
def stop_requests() -> Iterator[StopRequests]:
    """Meanwhile, SIGTERM and Ctrl-C ask the run to save and stop."""
    requested = threading.Event()

    def on_signal(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield StopRequests(requested)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
