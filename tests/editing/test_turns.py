"""Threads that share batches. A hang here is a deadlock."""

import threading
import time
from contextlib import closing

import numpy as np
import pytest

from polyp_jax.editing import turns
from polyp_jax.editing.turns import Batched, as_finished, once, side_by_side


def recorded(function, size, sizes):
    def run(rows):
        sizes.append(len(rows))
        return [function(row) for row in rows]

    return Batched(run, size)


def test_only_the_last_batch_has_room_left():
    sizes = []
    negate = recorded(lambda row: -row, 8, sizes)
    answers = side_by_side(lambda item: negate(item) if item % 3 == 0 else item, range(300))
    assert answers == [-item if item % 3 == 0 else item for item in range(300)]
    assert sorted(sizes) == [4, *[8] * 12]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_stages_shared_work_threads_and_cores_gives_the_plain_answers(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    cores, threads, size = (int(rng.integers(1, most)) for most in (6, 30, 10))
    monkeypatch.setattr(turns, "cores", lambda: cores)
    routes, sizes, shared, made = [rng.integers(4, size=rng.integers(5)) for _ in range(60)], [], {}, []
    stages = [recorded(lambda row, k=k: 3 * row + k, size, sizes) for k in range(3)]

    def background(group):
        made.append(group)
        return stages[0](group)

    def work(value):
        group = value // 7
        for step in routes[value].tolist():
            value = stages[step](value) if step < 3 else value + once(shared, group, lambda: background(group))
        return value

    answers = dict(as_finished(work, range(60), threads))
    assert len(made) == len(set(made)) and max(sizes) <= size
    shared.clear()
    assert answers == {item: work(item) for item in range(60)}


def test_no_more_edits_compute_than_there_are_cores_and_they_go_on_while_the_device_works(monkeypatch):
    monkeypatch.setattr(turns, "cores", lambda: 3)
    computing, most, last_began = set(), [], threading.Event()
    device = Batched(lambda rows: [last_began.wait(20)], 1)

    def work(item):
        computing.add(item)
        time.sleep(0.002)
        most.append(len(computing))
        computing.remove(item)
        return device(item) if item < 4 else item < 19 or last_began.set() or True

    assert all(side_by_side(work, range(20)))
    assert max(most) <= 3


def test_after_an_error_the_items_in_hand_are_finished_and_no_more_are_begun():
    same, finished = Batched(list, 4), []
    with pytest.raises(ZeroDivisionError):
        for place, _ in as_finished(lambda item: 1 / (same(item) - 10), range(10**9), 6):
            finished.append(place)
    assert set(finished) == set(range(len(finished) + 1)) - {10}


def test_an_error_in_a_batch_or_in_shared_work_reaches_the_caller():
    failing, shared = Batched(lambda rows: 1 / 0, 3), {}
    for work in (failing, lambda item: once(shared, "fill", lambda: failing(item))):
        with pytest.raises(ZeroDivisionError):
            side_by_side(work, range(9))


def test_an_interrupt_drops_the_batches_that_wait_and_leaves_no_thread():
    before, sizes = threading.active_count(), []
    slow = recorded(lambda _: time.sleep(0.05), 1, sizes)
    with closing(as_finished(slow, range(1000), 100)) as answers:
        next(answers)
    assert len(sizes) < 100
    time.sleep(0.2)
    assert threading.active_count() <= before
