"""How good the averaged weights are, on the same examples with the same noise each time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from polyp_jax.data.pixels import to_image
from polyp_jax.models.networks import Arrays
from polyp_jax.training.batches import Batches, Crops
from polyp_jax.training.feed import feed
from polyp_jax.training.nearness import nearest, patch_in
from polyp_jax.training.objectives import Batch
from polyp_jax.training.step import Programs, Samples, TrainState

BATCHES = 4  # and no more than the steps so far, so that a trial of two steps on a CPU is not mostly scoring
_STEPS = range(2**31 - BATCHES, 2**31)  # no run reaches these, so their holes and colours are new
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
        values = {"training_sample_error": [each.error for each in samples]}
        if self.held_out:
            samples = self._samples(state, self.held_out)
            values["sample_error"] = [each.error for each in samples]
            values["validation_loss"] = [
                jax.device_get(self.programs.validate(state, self.frozen, each))
                for each in self._feed(state, self.held_out)
            ]
        means = {name: float(np.mean(each)) for name, each in values.items()}
        finite = {name: mean for name, mean in means.items() if math.isfinite(mean)}  # JSON has no NaN
        return finite, list(map(np.asarray, samples[0].sheet))

    def nearness(self, state: TrainState) -> dict[str, float]:
        """How like the training frames the held-out fills are, and the real tissue that was in their place."""
        if self.held_out is None:
            return {}
        pairs = [
            (patch_in(to_image(np.nan_to_num(fill)), hole, float(span)), patch_in(real, hole, float(span)))
            for sheet, batch, _ in self._samples(state, self.held_out)
            for fill, real, hole, span in zip(sheet[-1], batch["pixels"], batch["hole"], batch["span"], strict=True)
        ]
        patches = [patch for pair in pairs for patch in pair if patch is not None][: 2 * _MOST_PATCHES]
        if not patches:
            return {}
        searched = self.training.frames[:: math.ceil(len(self.training.frames) / _MOST_SEARCHED)]
        found = nearest(patches, (self.training.store.load(index).image for index in searched))
        return {"sample_nearness": float(found[::2].mean()), "real_nearness": float(found[1::2].mean())}

    def _samples(self, state: TrainState, crops: Crops) -> list[Samples]:
        return jax.device_get([self.programs.preview(state, self.frozen, batch) for batch in self._feed(state, crops)])

    def _feed(self, state: TrainState, crops: Crops) -> Iterator[Batch]:
        settings = self.programs.settings
        return feed(Batches(crops, settings.seed, settings.batch_size), _STEPS[: int(state.step)], self.programs.mesh)
