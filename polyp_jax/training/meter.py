"""What the hardware does while it trains: its rate, its waiting, and a profile."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import jax
from etils import epath

from polyp_jax.training.objectives import Batch

_PROFILED = 2, 7  # the steps of this command between which the profile is taken; the first ones are not typical


@dataclass
class Meter:
    batch_size: int
    flops: int  # of one step
    peak: float  # FLOPs a second that the devices can do
    _steps: int = 0
    _waited: float = 0.0
    _since: float = field(default_factory=time.monotonic)

    def timed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        asked = time.monotonic()
        for batch in batches:
            self._waited += time.monotonic() - asked
            self._steps += 1
            yield batch
            asked = time.monotonic()

    def read(self) -> dict[str, float]:
        """Since the last `restart`. The steps must have finished."""
        seconds = time.monotonic() - self._since
        return {
            "images_per_second": self._steps * self.batch_size / seconds,
            "input_wait": self._waited / seconds,
            "flops_per_second": self._steps * self.flops / seconds,
            "flop_utilisation": self._steps * self.flops / seconds / self.peak,
        }

    def restart(self) -> None:
        self._steps, self._waited, self._since = 0, 0.0, time.monotonic()


@contextmanager
def profiled(batches: Iterable[Batch], count: int, folder: epath.Path) -> Iterator[Iterator[Batch]]:
    """Trace a few of the `count` steps that these batches feed, for TensorBoard or Perfetto."""
    first, last = min(_PROFILED[0], count - 1), _PROFILED[1]

    def traced() -> Iterator[Batch]:
        for index, batch in enumerate(batches):
            if index == first:
                tracing.enter_context(jax.profiler.trace(str(folder)))
            elif index == last:
                tracing.close()
            yield batch

    with ExitStack() as tracing:
        yield traced()
