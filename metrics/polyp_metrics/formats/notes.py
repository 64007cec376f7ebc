"""What was skipped, rescaled or assumed, said once for all the videos that it concerns."""

from collections import defaultdict

from polyp_metrics.errors import abridge

UNANNOTATED_GAPS = (
    "{n} frames are not annotated, and rates of false alarms count only those that are. "
    "If the rest are polyp-free, use --unannotated empty with --frames."
)
NO_AREA = "{n} shapes have no area, such as points and lines, and were left out."


class Notes:
    def __init__(self) -> None:
        self._counts: dict[str, int] = defaultdict(int)
        self._groups: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, text: str, group: str | None = None, count: int = 1) -> None:
        """Note `text`, unless `count` is 0. `{n}` in the text stands for the sum of its counts."""
        if count:
            self._counts[text] += count
            if group is not None:
                self._groups[text][group] = None

    def include(self, other: "Notes") -> None:
        for text, count in other._counts.items():
            self._counts[text] += count
        for text, groups in other._groups.items():
            self._groups[text] |= groups

    def sentences(self) -> tuple[str, ...]:
        return tuple(
            (f"{abridge(list(self._groups[text]))}: " if text in self._groups else "") + text.replace("{n}", str(count))
            for text, count in self._counts.items()
        )
