"""Several processes as one program: joining them, sharing their errors, and checking that they agree."""

import hashlib
import logging
import platform
import re
import signal
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import msgspec
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from polyp_jax.runtime.files import write_file
from polyp_metrics.errors import InputError
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.parallel import allowed_cores

_MESSAGE_BYTES = 4096
_FILE_TIMEOUT_SECONDS = 5  # a network file system can be slow to show a new file
_SHUTDOWN_SECONDS = 60  # how long a process that ends waits for the others
_LOST = re.compile(r"gloo|nccl|coordination|heartbeat|barrier|UNAVAILABLE|DEADLINE_EXCEEDED", re.IGNORECASE)


class HostLost(RuntimeError):
    """Another process died. End this one with `os._exit`, since an orderly exit waits for the dead one."""


@plain_numbers
def join_hosts(
    coordinator: str | None,
    num_processes: int | None = None,
    process_id: int | None = None,
    local_device_ids: Sequence[int] | None = None,
) -> None:
    """Join `jax.distributed`, before any other use of JAX. With no coordinator, the process works alone.

    `coordinator` is process 0's `HOST:PORT`, or `auto` to have JAX ask Cloud TPU, Slurm or Open MPI for all three.
    `local_device_ids` are the GPUs of this machine that this process takes.
    """
    if coordinator in (None, "auto") and (num_processes, process_id) != (None, None):
        raise InputError("--num-processes and --process-id go with --coordinator HOST:PORT")
    if coordinator is None:
        if local_device_ids is not None:
            raise InputError("--local-device-ids goes with --coordinator; for one process, set CUDA_VISIBLE_DEVICES")
        return
    options: dict[str, Any] = {"local_device_ids": local_device_ids, "shutdown_timeout_seconds": _SHUTDOWN_SECONDS}
    if coordinator == "auto":
        try:
            jax.distributed.initialize(**options)
        except ValueError as error:
            raise InputError("--coordinator auto found no Cloud TPU, Slurm or Open MPI job; give HOST:PORT") from error
    else:
        address = re.fullmatch(r"([^\s/]+):(\d{1,5})", coordinator)
        if not address or not 0 < int(address[2]) < 2**16:
            raise InputError(f"the coordinator, {coordinator!r}, must be HOST:PORT or auto")
        if num_processes is None or process_id is None or not 0 <= process_id < num_processes:
            raise InputError("--coordinator HOST:PORT needs --num-processes N, and a --process-id from 0 to N - 1")
        if address[1] in ("localhost", "127.0.0.1", "[::1]"):
            options["coordinator_bind_address"] = coordinator  # JAX's default is every interface
        options["cluster_detection_method"] = "deactivate"
        jax.distributed.initialize(coordinator, num_processes, process_id, **options)
    if threading.current_thread() is threading.main_thread():
        # JAX has just put in its own handler, behind Python's back, and that one would swallow the signal.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


def own_cores() -> int:
    """This process's share of the cores that it may use. Processes on one machine may be given the same ones."""
    cores = allowed_cores()
    mine = f"{platform.node()} {cores[0]}"
    return max(1, len(cores) // _allgather_text(mine).count(mine))


def is_primary_host() -> bool:
    """Whether this is the one process that writes logs and models."""
    return jax.process_index() == 0


def _allgather_text(text: str) -> list[str]:
    """The text of every process, in order. It waits for all of them."""
    if jax.process_count() == 1:
        return [text]
    if not jax.distributed.is_initialized():
        raise InputError(f"these devices belong to {jax.process_count()} hosts; add --coordinator auto on each")
    mine = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES, b"\0")
    rows = multihost_utils.process_allgather(np.frombuffer(mine, np.uint8))
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows]


@contextmanager
def sync_errors() -> Iterator[None]:
    """If any process meets bad input in this block, all of them raise. So none waits for one that has exited."""
    try:
        yield
    except (InputError, OSError) as error:
        _allgather_text(str(error))
        raise
    for index, message in enumerate(_allgather_text("")):
        if message:
            raise InputError(f"process {index}: {message}")


def check_hosts_agree(value: object, what: str) -> None:
    """`value` is anything that msgspec can encode, and `what` names it in the message."""
    digests = _allgather_text(hashlib.sha256(msgspec.json.encode(value)).hexdigest())
    if others := [index for index, each in enumerate(digests) if each != digests[0]]:
        raise InputError(f"process {others[0]} and process 0 differ in {what}; give every process the same command")


def check_shared(folder: epath.Path) -> None:
    """Refuse a folder in which some process cannot see what process 0 writes."""
    if jax.process_count() == 1:
        return
    probe = folder / _allgather_text(f".shared-{uuid.uuid4().hex}")[0]
    with sync_errors():
        if is_primary_host():
            write_file(probe, b"")
    deadline = time.monotonic() + _FILE_TIMEOUT_SECONDS
    while not (seen := probe.exists()) and time.monotonic() < deadline:
        time.sleep(0.2)
    answers = _allgather_text("seen" if seen else "")
    if is_primary_host():
        probe.unlink()
    if "" in answers:
        raise InputError(
            f"{folder}: is not shared: process {answers.index('')} cannot see what process 0 writes there. "
            "Use a gs:// folder or a network file system for --out"
        )


@contextmanager
def detect_lost_hosts() -> Iterator[None]:
    """Turn the runtime's error about a process that died into `HostLost`."""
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
