"""The one error that bad input raises, and the one warning."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file, folder or argument cannot be used. The message names it and the cause; the commands exit 2 on it."""


class InputWarning(UserWarning):
    """Something was assumed or left out, where there is no result to hold a note. The commands print it as one."""


def abridge(names: Sequence[object], most: int = 25) -> str:
    """Names for a message. Of a long list, only the first are shown."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
