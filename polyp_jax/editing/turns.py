"""Edits made side by side, so that the host and the device work at once and batches are full.

Each edit is plain code on a thread of its own. When it needs a network, it hands in its row and gives up its core to
another edit. A batch is sent when it is full, or when no thread is left that could add to it.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from polyp_metrics.parallel import allowed_cores

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_CORES = 32
_BATCHES_IN_FLIGHT = 2  # one is copied to the device while the other runs

_this_thread = threading.local()


def cores() -> int:
    """How many edits may compute at once."""
    return min(_MOST_CORES, len(allowed_cores()))


def threads_for(batch_size: int) -> int:
    """Enough to gather a batch for each stage while another runs, and to keep every core busy meanwhile."""
    return 4 * (batch_size + cores())


def side_by_side(work: Callable[[Item], Answer], items: Sequence[Item], batch_size: int = 8) -> list[Answer]:
    """`work` of each item, in order."""
    if len(items) < 2 or hasattr(_this_thread, "crew"):
        return [work(item) for item in items]
    answers = dict(as_finished(work, items, min(len(items), threads_for(batch_size))))
    return [answers[index] for index in range(len(items))]


def as_finished(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Generator[tuple[int, Answer], None, None]:
    """Each item's place and its `work`. After an error, the items in hand are finished, and then it is raised."""
    crew, numbered, errors = _Crew(threads), enumerate(items), dict[int, BaseException]()
    finished: SimpleQueue[tuple[int, Answer] | None] = SimpleQueue()

    def take() -> tuple[int, Item] | None:
        with crew.lock:
            return None if errors or crew.stopped else next(numbered, None)

    def serve() -> None:
        _this_thread.crew = crew
        try:
            for place, item in iter(take, None):
                with crew.cores:
                    try:
                        finished.put((place, work(item)))
                    except BaseException as error:
                        errors[place] = error
        finally:
            crew.count(-1)
            finished.put(None)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for _ in [pool.submit(serve) for _ in range(threads)]:
                yield from iter(finished.get, None)
        finally:
            crew.stop()
    if errors:
        raise errors[min(errors)]


def until_stopped(steps: Iterable[Item]) -> Generator[Item, None, None]:
    """For long work under `as_finished`, so that Ctrl-C does not wait for its end."""
    for step in steps:
        if hasattr(_this_thread, "crew") and _this_thread.crew.stopped:
            raise CancelledError
        yield step


@dataclass(frozen=True, eq=False)
class Batched(Generic[Item, Answer]):
    """A function of up to `size` rows, called with one. Threads that work side by side share its calls."""

    run: Callable[[Sequence[Item]], Sequence[Answer]]
    size: int

    def __call__(self, row: Item) -> Answer:
        return _this_thread.crew.ask(self, row) if hasattr(_this_thread, "crew") else self.run([row])[0]


def once(made: dict[Hashable, Future[Answer]], key: Hashable, make: Callable[[], Answer]) -> Answer:
    """The first thread that asks for `key` makes it, and the others wait for that."""
    future = made.setdefault(key, mine := Future[Answer]())
    if future is mine:
        try:
            mine.set_result(make())
        except BaseException as error:
            del made[key]
            mine.set_exception(error)
    elif not future.done() and hasattr(_this_thread, "crew"):
        _this_thread.crew.wait_idle(future)
    return future.result()


class _Cores:
    """A semaphore that serves threads in order. With Python's own, one thread can starve half-made edits for ever."""

    def __init__(self, count: int) -> None:
        self._lock, self._free, self._line = threading.Lock(), count, deque[threading.Event]()

    def __enter__(self) -> None:
        with self._lock:
            self._free -= 1
            if self._free >= 0:
                return
            self._line.append(turn := threading.Event())
        turn.wait()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._free += 1
            if self._line:
                self._line.popleft().set()


class _Crew:
    """The threads of one job, and the rows that they have handed in."""

    def __init__(self, threads: int) -> None:
        self.lock, self.cores, self.stopped = threading.RLock(), _Cores(cores()), False
        self._busy = threads  # those that may yet hand in a row, without a batch being sent first
        self._rows: dict[Batched, list[tuple[Any, Future]]] = {}
        self._senders = ThreadPoolExecutor(_BATCHES_IN_FLIGHT)

    def ask(self, batched: Batched[Item, Answer], row: Item) -> Answer:
        sent: Future[tuple[Future[Sequence[Answer]], int]] = Future()
        with self.lock:
            self._rows.setdefault(batched, []).append((row, sent))
            if len(self._rows[batched]) == batched.size or self.stopped:
                self._send(batched)
        self.wait_idle(sent)
        batch, place = sent.result()
        self._wait(batch)
        return batch.result()[place]

    def wait_idle(self, future: Future) -> None:
        """Wait for what may come only when a batch is sent."""
        with self.lock:
            future.add_done_callback(lambda _: self.count(1))
            self.count(-1)
        self._wait(future)

    def count(self, change: int) -> None:
        with self.lock:
            self._busy += change
            if not self._busy and self._rows:
                self._send(max(self._rows, key=lambda each: len(self._rows[each])))

    def stop(self) -> None:
        """Batches that have not begun are dropped, so that Ctrl-C does not wait for them."""
        with self.lock:
            self.stopped = True
            self._senders.shutdown(wait=False, cancel_futures=True)

    def _wait(self, future: Future) -> None:
        if not future.done():
            self.cores.__exit__()
            with suppress(CancelledError):
                future.exception()
            self.cores.__enter__()

    def _send(self, batched: Batched) -> None:
        rows, tickets = zip(*self._rows.pop(batched), strict=True)
        batch: Future = Future()
        if self.stopped:
            batch.cancel()
        else:
            batch = self._senders.submit(batched.run, rows)
        for place, ticket in enumerate(tickets):
            ticket.set_result((batch, place))
