"""`review`: serve the page on this machine alone."""

import logging
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from polyp_jax.reviews.panel import Panel
from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.interop.plugins import require_extra
from polyp_metrics.storage.votes import Mode, check_mode

_LOOPBACK = "127.0.0.1"


@plain_numbers
def review(
    bench: str | Path,
    rater: str | None,
    *,
    mode: Mode = "blind",
    frames: int | None = None,
    variants: str | Sequence[str] | None = None,
    port: int = 8765,
    ready: Callable[[str], None] = lambda _: None,
) -> None:
    """Serve the page until Ctrl-C. `ready` gets its address; port 0 takes any that is free.

    If `rater` is None, the page asks each rater for a name. `frames` limits the review to that many source frames, and
    `variants` to those variants or ladders. Calling it again continues at the first sample that has no vote.
    """
    require_extra("review", "the review page", "flask")
    check_mode(mode)
    if frames is not None and frames < 1:
        raise InputError("a review needs at least 1 frame")
    from werkzeug.serving import make_server

    from polyp_jax.reviews.app import make_app

    with Panel(Path(bench), rater, mode, frames, variants) as panel, _listening(port) as listener:
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        server = make_server(_LOOPBACK, port, make_app(panel), threaded=True, fd=listener.fileno())
        ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
        server.serve_forever()


def _listening(port: int) -> socket.socket:
    """Left to itself, Werkzeug ends the whole program when the port is taken."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}; choose another --port: {error.strerror}") from error
