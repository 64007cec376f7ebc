"""Which frames are resampled together: those of one video or patient, and copies."""

from collections.abc import Hashable, Iterable, Mapping


def number_labels(labels: Iterable[Hashable]) -> list[int]:
    """A number from 0 for each label, in the order in which the labels first appear."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


def join_frames(*labellings: Mapping[str, str]) -> dict[str, int]:
    """A number for each frame of the first labelling. Frames that share a label in any of them share their number."""
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import.

    joined = DisjointSet(labellings[0])
    for labels in labellings:
        firsts: dict[str, str] = {}
        for name, label in labels.items():
            joined.merge(firsts.setdefault(label, name), name)
    return dict(zip(labellings[0], number_labels(joined[name] for name in labellings[0]), strict=True))
