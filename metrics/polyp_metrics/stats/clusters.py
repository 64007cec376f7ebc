"""Which frames are resampled together: those of one video or patient, and copies."""

from collections.abc import Mapping


def join_frames(*labellings: Mapping[str, str]) -> dict[str, int]:
    """A number for each frame of the first labelling. Frames that share a label in any of them share their number."""
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import.

    joined = DisjointSet(labellings[0])
    for labels in labellings:
        firsts: dict[str, str] = {}
        for name, label in labels.items():
            joined.merge(firsts.setdefault(label, name), name)
    numbers: dict[str, int] = {}
    return {name: numbers.setdefault(joined[name], len(numbers)) for name in labellings[0]}
