"""The edits of a benchmark, arranged by kind and from mild to strong. No kind is known by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from polyp_metrics.robustness.amounts import scale_changes
from polyp_metrics.robustness.clusters import Key, Values
from polyp_metrics.storage.manifest import Manifest
from polyp_metrics.storage.variants import Variant


@dataclass(frozen=True)
class Step:
    """A variant, or only those of its samples (`ids`) that went in one `direction`."""

    variant: str
    direction: str = ""
    ids: frozenset[str] | None = None

    def of(self, values: Values) -> Values:
        return values if self.ids is None else {id: value for id, value in values.items() if id in self.ids}


Arm = Sequence[Step]
"""Steps from mild to strong. Shrinking and enlarging are two arms of a ladder, and a place is an arm by itself."""


def find_ladders(manifest: Manifest) -> dict[str, list[Arm]]:
    """The arms of each kind of edit that kept a sample."""
    kept, changes = {sample.variant for sample in manifest.kept}, scale_changes(manifest)
    kinds: dict[str, list[Variant]] = {}
    for name in manifest.with_role("edit"):
        if name in kept:
            kinds.setdefault(manifest.definitions[name].kind, []).append(manifest.definitions[name])
    return {kind: [arm for arm in _arms(variants, changes) if arm] for kind, variants in kinds.items()}


def _arms(variants: Sequence[Variant], changes: Mapping[Key, float]) -> Iterator[Arm]:
    ordered = sorted((each for each in variants if each.strength is not None), key=lambda each: abs(each.strength or 0))
    for negative in (True, False):
        names = [each.name for each in ordered if ((each.strength or 0) < 0) == negative]
        # In a variant that shrinks some polyps and enlarges others, a loss and a gain can cancel.
        halves = [pair for name in names if (pair := _halves(name, changes))]
        yield [shrunk for shrunk, _ in halves]
        yield [Step(name) for name in names]
        yield [enlarged for _, enlarged in halves]
    yield from ([Step(each.name)] for each in variants if each.strength is None)


def _halves(name: str, changes: Mapping[Key, float]) -> tuple[Step, Step] | None:
    own = {id: change for (variant, id), change in changes.items() if variant == name}
    shrunk = frozenset(id for id, change in own.items() if change < 0)
    enlarged = frozenset(own) - shrunk
    return (Step(name, "shrunk", shrunk), Step(name, "enlarged", enlarged)) if shrunk and enlarged else None
