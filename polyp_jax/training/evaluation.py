"""How good the averaged weights are, on the same examples with the same noise each time."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from polyp_jax.data.pixels import to_image
from polyp_jax.models.networks import Arrays
from polyp_jax.training.batches import Batches, Crops, stack
from polyp_jax.training.feed import feed
from polyp_jax.training.mesh import batch_sharding, local_rows
from polyp_jax.training.nearness import nearest, patch_in
from polyp_jax.training.step import MOST_SAMPLES, Programs, TrainState

BATCHES = 4  # and no more than the steps so far, so that a trial of two steps on a CPU is not mostly scoring
_STEPS = range(2**31 - BATCHES, 2**31)  # no run reaches these, so their holes and colours are new
_ROWS = MOST_SAMPLES // BATCHES  # of each batch are sampled
_MOST_SEARCHED = 2000  # training frames
_MOST_PATCHES = 12


@dataclass(frozen=True)
class Evaluator:
    programs: Programs
    frozen: Arrays
    training: Crops
    held_out: Crops | None

    def score(self, state: TrainState) -> tuple[dict[str, float], list[np.ndarray]]:
        """Figures for the log, and the rows of a sample sheet."""
        samples = self._samples(state, self.training)
        values: dict[str, Any] = {"training_sample_error": samples.errors}
        if self.held_out:
            samples = self._samples(state, self.held_out)
            batches = feed(self._batches(self.held_out), _STEPS[: int(state.step)], self.programs.mesh)
            values["sample_error"] = samples.errors
            values["validation_loss"] = [float(self.programs.validate(state, self.frozen, each)) for each in batches]
        means = {name: float(np.mean(each)) for name, each in values.items()}
        finite = {name: mean for name, mean in means.items() if math.isfinite(mean)}  # JSON has no NaN
        return finite, [np.asarray(row[:_ROWS]) for row in samples.sheet]

    def nearness(self, state: TrainState) -> dict[str, float]:
        """How like the training frames the held-out fills are, and the real tissue that was in their place."""
        if self.held_out is None:
            return {}
        sheet, batch, _ = self._samples(state, self.held_out)
        pairs = [
            (patch_in(to_image(np.nan_to_num(fill)), hole, float(span)), patch_in(real, hole, float(span)))
            for fill, real, hole, span in zip(sheet[-1], batch["pixels"], batch["hole"], batch["span"], strict=True)
        ]
        patches = [patch for pair in pairs for patch in pair if patch is not None][: 2 * _MOST_PATCHES]
        if not patches:
            return {}
        searched = self.training.frames[:: math.ceil(len(self.training.frames) / _MOST_SEARCHED)]
        found = nearest(patches, (self.training.store.load(index).image for index in searched))
        return {"sample_nearness": float(found[::2].mean()), "real_nearness": float(found[1::2].mean())}

    def _samples(self, state: TrainState, crops: Crops) -> Any:
        """`Samples` on the host. They are the same on any mesh, so a resumed run can compare with its earlier errors.

        A device takes no more of them at once than it does in a training step.
        """
        settings, mesh, batches = self.programs.settings, self.programs.mesh, self._batches(crops)
        wanted = [(step, row) for step in _STEPS[: int(state.step)] for row in range(min(_ROWS, batches.size))]
        size = min(batches.size // settings.accumulate, mesh.size * math.ceil(_ROWS / mesh.size))
        parts = []
        for first in range(0, len(wanted), size):
            rows = stack(batches.example(*wanted[(first + row) % len(wanted)]) for row in local_rows(mesh, size))
            batch = jax.make_array_from_process_local_data(batch_sharding(mesh), rows)
            parts.append(self.programs.preview(state, self.frozen, batch))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(wanted)], *parts)

    def _batches(self, crops: Crops) -> Batches:
        return Batches(crops, self.programs.settings.seed, self.programs.settings.batch_size)
