"""A function that runs in several processes, so that its speed grows with the cores.

`multiprocessing` does not serve: a fork can hang once JAX has threads, and a spawn runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

# A scheduler signals every process of a job, and the workers must outlast the step that is then saved.
_START = (
    "import signal as s; s.signal(s.SIGTERM, s.SIG_IGN); s.signal(s.SIGINT, s.SIG_IGN); "
    f"from {__name__} import serve; serve()"
)
# One thread each. And glibc keeps freed pictures for reuse: fresh pages from the system cost a third of the time.
_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1") | {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


@contextmanager
def in_processes(function: Callable[..., Any], count: int) -> Iterator[Callable[..., Any]]:
    """Gives a stand-in for `function`, which `count` threads can call at once. A worker ends when this process does."""
    idle: SimpleQueue[Any] = SimpleQueue()

    def call(*arguments: Any) -> Any:
        worker = idle.get()
        try:
            _send(arguments, worker.stdin)
            error, value = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise OSError(f"a worker ended with status {worker.wait()}; if memory ran out, lower --workers") from None
        finally:
            idle.put(worker)
        if error:
            raise error
        return value

    environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with ExitStack() as stack:
        command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
        workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) for _ in range(count)]
        for worker in workers:
            stack.callback(worker.communicate)
        for worker in workers:
            _send(function, worker.stdin)
            idle.put(worker)
        yield call


def serve() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not end up among the answers
    try:
        function = pickle.load(requests)
        while True:
            arguments = pickle.load(requests)
            try:
                answer: tuple[Exception | None, Any] = None, function(*arguments)
            except Exception as error:
                answer = error, None
            _send(answer, answers)
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _send(value: Any, pipe: Any) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
