"""How the report names a level of a ladder, whatever the model under test."""

from collections.abc import Mapping, Sequence

from polyp_metrics.robustness.ladders import Step
from polyp_metrics.robustness.weaknesses import Diagnosis
from polyp_metrics.storage.variants import Variant

CAVEAT_MARK = "\N{DAGGER}"


def name_level(step: Step, variants: Mapping[str, Variant]) -> str:
    """As in "size-30, shrunk". A level that the editor does not make well is marked."""
    mark = CAVEAT_MARK * bool(variants[step.variant].caveat)
    return f"{step.variant}{mark}{', ' * bool(step.direction)}{step.direction}"


def describe_break(step: Step, variants: Mapping[str, Variant]) -> str:
    """As in "defocus-3 (blur of 2.5% of the view)"."""
    variant = variants[step.variant]
    return f"{name_level(step, variants)} ({variant.label or variant.description})"


def on_unproven(diagnosis: Diagnosis, variants: Mapping[str, Variant]) -> list[str]:
    losses = [f"{level.loss:.3f} at {name_level(level.step, variants)}" for level in diagnosis.unproven]
    return [f"It loses {join_words(losses)}, but with so many levels that may be noise."] if losses else []


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
