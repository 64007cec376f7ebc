"""How a command ends on bad input: one message on stderr, and exit status 2."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from polyp_metrics.errors import InputError, InputWarning


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Turn InputError and OSError into a message. Any other error is a fault of ours, and keeps its traceback."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow warns about a file just before we refuse it.
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = partial(_show, warnings.showwarning)
            yield
    except (InputError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2) from None
    except MemoryError:
        print("error: there is not enough memory for this input", file=sys.stderr)
        raise SystemExit(2) from None


def _show(usual: Callable[..., None], message: Warning | str, *details: Any) -> None:
    if isinstance(message, InputWarning):
        print(f"note: {message}", file=sys.stderr)
    else:
        usual(message, *details)
