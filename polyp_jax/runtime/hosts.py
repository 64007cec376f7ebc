"""Several processes as one program: joining them, and keeping them of one mind about errors and folders."""

import logging
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from polyp_jax.runtime.files import write_whole
from polyp_metrics.errors import InputError

_MESSAGE_BYTES = 4096
_SECONDS_TO_APPEAR = 5  # for a new file, on a network file system
_SECONDS_TO_LEAVE = 60  # that a process which ends waits for the others
_LOST = re.compile(r"gloo|nccl|coordination|heartbeat|barrier|UNAVAILABLE|DEADLINE_EXCEEDED", re.IGNORECASE)


class HostLost(RuntimeError):
    """Another process died. End this one with `os._exit`, since an orderly exit waits for the dead one."""


def join_hosts(coordinator: str | None, num_processes: int | None = None, process_id: int | None = None) -> None:
    """Join `jax.distributed`, before any other use of JAX. With no coordinator, the process works alone.

    `coordinator` is process 0's `HOST:PORT`, or `auto` to have JAX ask Cloud TPU, Slurm or Open MPI for all three.
    """
    if coordinator in (None, "auto") and (num_processes, process_id) != (None, None):
        raise InputError("--num-processes and --process-id go with --coordinator HOST:PORT")
    if coordinator is None:
        return
    if coordinator == "auto":
        try:
            jax.distributed.initialize(shutdown_timeout_seconds=_SECONDS_TO_LEAVE)
        except ValueError as error:
            raise InputError("--coordinator auto found no Cloud TPU, Slurm or Open MPI job; give HOST:PORT") from error
        return
    address = re.fullmatch(r"([^\s/]+):(\d{1,5})", coordinator)
    if not address or not 0 < int(address[2]) < 2**16:
        raise InputError(f"the coordinator, {coordinator!r}, must be HOST:PORT or auto")
    if num_processes is None or process_id is None or not 0 <= process_id < num_processes:
        raise InputError("--coordinator HOST:PORT needs --num-processes N, and a --process-id from 0 to N - 1")
    one_machine = address[1] in ("localhost", "127.0.0.1", "[::1]")
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if one_machine else None,  # JAX's default is every interface
        shutdown_timeout_seconds=_SECONDS_TO_LEAVE,
    )


def leads() -> bool:
    """Whether this is the one process that writes logs and models."""
    return jax.process_index() == 0


def exchange(text: str) -> list[str]:
    """Every process's text, in their order. It waits for all of them."""
    if jax.process_count() == 1:
        return [text]
    if not jax.distributed.is_initialized():
        raise InputError(f"these devices belong to {jax.process_count()} hosts; add --coordinator auto on each")
    mine = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES, b"\0")
    rows = multihost_utils.process_allgather(np.frombuffer(mine, np.uint8))
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows]


@contextmanager
def together() -> Iterator[None]:
    """Bad input that any process meets in this block ends them all, so that none waits for one that has left."""
    try:
        yield
    except (InputError, OSError) as error:
        exchange(str(error))
        raise
    for index, message in enumerate(exchange("")):
        if message:
            raise InputError(f"process {index}: {message}")


def check_agreed(digest: str, what: str) -> None:
    digests = exchange(digest)
    if odd := [index for index, each in enumerate(digests) if each != digests[0]]:
        raise InputError(f"process {odd[0]} and process 0 differ in {what}; give every process the same command")


def check_shared(folder: epath.Path) -> None:
    """Refuse a folder in which some process cannot see what process 0 writes."""
    if jax.process_count() == 1:
        return
    probe = folder / exchange(f".shared-{uuid.uuid4().hex}")[0]
    with together():
        if leads():
            write_whole(probe, b"")
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not (seen := probe.exists()) and time.monotonic() < deadline:
        time.sleep(0.2)
    answers = exchange("seen" if seen else "")
    if leads():
        probe.unlink()
    if "" in answers:
        raise InputError(
            f"{folder}: is not shared: process {answers.index('')} cannot see what process 0 writes there. "
            "Use a gs:// folder or a network file system for --out"
        )


@contextmanager
def watching_hosts() -> Iterator[None]:
    """Turn the runtime's error about a dead peer into `HostLost`."""
    several = jax.process_count() > 1
    if several and jax.default_backend() == "cpu" and jax.__version_info__ >= (0, 12):
        logging.getLogger("polyp_jax").warning("several CPU processes can hang under jax 0.12; install 'jax<0.12'")
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, TimeoutError) as error:
        if isinstance(error, InputError) or not (several and _LOST.search(str(error))):
            raise
        raise HostLost(
            "lost contact with another process. Start the same command again on every host, and it continues "
            f"from what was last saved. The cause: {str(error).splitlines()[0][:300]}"
        ) from error
