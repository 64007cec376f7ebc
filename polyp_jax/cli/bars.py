"""Progress on stderr: a bar in a terminal, and a plain line now and then in a log."""

import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 10


class Bars:
    """Shows nothing until the first update, so that bad input prints its one message and no more."""

    def __init__(self, heading: str = "") -> None:
        self._heading = heading
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        label, detail = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
        columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), detail
        self._bars = Progress(*columns, console=self._console, redirect_stdout=False, speed_estimate_period=300)
        self._tasks: dict[str, TaskID] = {}
        self._last_line = -float("inf")

    def __call__(self, label: str, done: int, total: int, detail: str = "") -> None:
        if self._heading:
            self._console.print(self._heading)
            self._heading = ""
        if self._console.is_terminal:
            if label not in self._tasks:
                self._bars.start()
                self._tasks[label] = self._bars.add_task(label, total=total, completed=done, detail=detail)
            self._bars.update(self._tasks[label], completed=done, detail=detail)
        elif done == total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self._console.print(f"{label}: {done}/{total} {detail}".rstrip())

    def __enter__(self) -> "Bars":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._tasks:
            self._bars.stop()
