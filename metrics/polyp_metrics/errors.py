"""The one error that bad input raises."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file, folder or argument cannot be used. The message names it and the cause; the commands exit 2 on it."""


def abridge(names: Sequence[object], most: int = 25) -> str:
    """Names for a message. Of a long list, only the first are shown."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
