"""Runs that began with `--init bundled` in the first release, whose weights have since been replaced."""

from dataclasses import dataclass

from polyp_jax.training.presets import FIRST_COMPACT
from polyp_jax.weights.folder import Weights

# The digest of each stage that was bundled, and its steps of training.
_BUNDLED = {
    "1a87a9798f88277abb6aaeb8f0a6d3135708298d0b9acb39872cebc6a3d911be": 8000,
    "2254f7ddf1d2412b6ef4fc9a82987c0eae498c7b0b0774fecfa9e3d92033b83b": 10_500,
    "cb22bbc436d806e43e96a411cbf1c5bd4075391646ed8a9d7f09fb0972bfb4c6": 10_000,
    "2e85ac094864707335ac7988b7a12f53a21cf6d93bac7e6141fad3463e972c18": 11_000,
    "1703d320f4fcd117881e5aa7da6946c2b877be7799121b57f276883eab6f5395": 8000,
}


@dataclass(frozen=True)
class _DigestOnly(Weights):
    """Weights without their arrays, which a run no longer needs once it has a checkpoint."""

    digest: str = ""


def first_release_weights(stage: str, digest: str | None) -> Weights | None:
    """What a continued run needs to know of its starting weights, if the first release bundled them."""
    if digest not in _BUNDLED:
        return None
    return _DigestOnly(FIRST_COMPACT[stage].network, {}, _BUNDLED[digest], digest=digest)
