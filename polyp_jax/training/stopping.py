"""The ways in which a run ends before its last step."""

import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from jax.experimental import multihost_utils

_POLLS = itertools.count()  # JAX's sync point needs a number that keeps rising from one stage to the next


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


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether to save and stop, after SIGTERM or Ctrl-C. All processes must call it."""
    requested = threading.Event()
    if jax.process_count() > 1:

        def should_stop() -> bool:
            # JAX's runtime catches SIGTERM on any host, and has all of them agree on one step.
            if multihost_utils.reached_preemption_sync_point(next(_POLLS)):
                requested.set()
            return requested.is_set()

        yield should_stop
        return

    def on_signal(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield requested.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
