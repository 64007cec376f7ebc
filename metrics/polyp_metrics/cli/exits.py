"""How a command ends on bad input: one message on stderr, and exit status 2."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from polyp_metrics.errors import InputError


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Turn InputError and OSError into a message. Any other error is a fault of ours, and keeps its traceback."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow warns about a file just before we refuse it.
            yield
    except (InputError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2) from None
