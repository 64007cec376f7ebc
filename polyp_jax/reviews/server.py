"""`review`: serve the page on this machine alone."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from polyp_jax.reviews.rating import Rating
from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.interop.plugins import require_extra
from polyp_metrics.storage.manifest import read_manifest
from polyp_metrics.storage.votes import ANSWERS, Mode, ballot_path

_LOOPBACK = "127.0.0.1"


@plain_numbers
def review(
    bench: str | Path,
    rater: str,
    *,
    mode: Mode = "blind",
    frames: int | None = None,
    port: int = 8765,
    ready: Callable[[str], None] = lambda _: None,
) -> None:
    """Serve one rater until Ctrl-C. `ready` gets the page's address; port 0 takes any that is free.

    `frames` limits the review to that many source frames. Calling it again continues after the rater's last vote.
    """
    bench, rater = Path(bench), " ".join(rater.split())
    require_extra("review", "the review page", "flask")
    if mode not in ANSWERS:
        raise InputError(f"unknown mode {mode!r}; choose from {', '.join(ANSWERS)}")
    if not rater or (frames is not None and frames < 1):
        raise InputError("a review needs the rater's name, and at least 1 frame")
    from werkzeug.serving import make_server

    from polyp_jax.reviews.app import make_app

    read_manifest(bench)  # before the lock makes a folder in it
    path = ballot_path(bench, rater, mode)
    try:
        with FileLock(path.with_name(f".{path.stem}.lock"), timeout=0), _listening(port) as listener:
            app = make_app(Rating(bench, rater, mode, frames))
            logging.getLogger("werkzeug").setLevel(logging.WARNING)
            server = make_server(_LOOPBACK, port, app, threaded=True, fd=listener.fileno())
            ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
            server.serve_forever()
    except Timeout:
        raise InputError(f"{bench}: {rater} is already reviewing it, through another command") from None


def _listening(port: int) -> socket.socket:
    """Left to itself, Werkzeug ends the whole program when the port is taken."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}; choose another --port: {error.strerror}") from error
