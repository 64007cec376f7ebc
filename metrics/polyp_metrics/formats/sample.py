"""The start of a file, from which its format is told."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from polyp_metrics.formats.text import Row, split_rows
from polyp_metrics.storage.files import read_text

_LINES = 30
_CHARACTERS = 2**16


@dataclass(frozen=True)
class Sample:
    path: Path

    @cached_property
    def head(self) -> str:
        return read_text(self.path, _CHARACTERS)

    @cached_property
    def rows(self) -> list[Row]:
        """The first rows of a text file."""
        lines = self.head.split("\n", _LINES)[:-1]  # The last piece may end in the middle of a line.
        rows = split_rows(self.path, "\n".join(lines), strict=False)
        if len(rows) > 1:
            return rows
        return split_rows(self.path, self.head if len(self.head) < _CHARACTERS else read_text(self.path))

    @property
    def first_line(self) -> str:
        """The first row as it is written, if it lies in `head`."""
        return "".join(self.head.split("\n", self.rows[0].line)[self.rows[0].line - 1 :][:1])

    @property
    def is_list(self) -> bool:
        return self.head.lstrip().startswith("[")

    @cached_property
    def keys(self) -> list[str]:
        """The keys at the top of a JSON file. They take a pass over all of it, which `mentions` does not."""
        from polyp_metrics.formats.json_text import top_level_keys

        return [] if self.is_list else top_level_keys(self.path)

    def mentions(self, *keys: str) -> bool:
        """Whether one of `keys` holds a list near the start of a JSON file, at any depth."""
        return bool(re.search(rf'"(?:{"|".join(keys)})"\s*:\s*\[', self.head))
