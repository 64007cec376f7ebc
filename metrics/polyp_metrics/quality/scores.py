"""The quality scores: those of one edit, and those of the features of a set of edits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyp_metrics.quality.distributions import frechet_distance, kid
from polyp_metrics.quality.similarity import ms_ssim, psnr
from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.scores import Score


@dataclass(frozen=True, eq=False)
class View:
    """The real and the edited picture: the whole frames, or their crops."""

    pixels: tuple[np.ndarray, np.ndarray]
    enlarged: tuple[np.ndarray, np.ndarray]
    """The same, but a small crop is enlarged to the size that MS-SSIM and the networks need."""


@dataclass(frozen=True, eq=False)
class Features:
    """The features of one view, with a row and a cluster for each edit."""

    real: np.ndarray
    edited: np.ndarray
    clusters: Sequence[int]

    @cached_property  # One pass gives the value and its interval.
    def kid(self) -> Estimate:
        return kid(self.real, self.edited, paired=True, clusters=self.clusters)


MS_SSIM = Score("ms_ssim", lambda view: ms_ssim(*view.enlarged), label="MS-SSIM")
PSNR = Score("psnr", lambda view: psnr(*view.pixels), label="PSNR (dB)", range=(0, math.inf))
VIEW_SCORES = (MS_SSIM, PSNR)

FRECHET = Score(
    "frechet",
    lambda features: frechet_distance(features.real, features.edited),
    label="Fréchet",
    range=(0, math.inf),
    higher_is_better=False,
)
KID = Score(
    "kid", lambda features: features.kid.value, label="KID", range=(-math.inf, math.inf), higher_is_better=False
)
