import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from polyp_jax.data.store import FrameStore
from polyp_jax.training.batches import Batches
from polyp_jax.training.settings import PRESETS
from polyp_metrics.formats.datasets import find_frames

TINY = PRESETS["tiny"]["autoencoder"]


class Numbers:
    """A store whose frames are their own numbers."""

    def __init__(self):
        self.loaded = []

    def load(self, index):
        self.loaded.append(index)
        return index


def numbered(count, **changes):
    return Batches(Numbers(), tuple(range(count)), lambda frame, *_: {"frame": frame}, replace(TINY, **changes))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 6), st.integers(0, 99))
def test_each_epoch_holds_every_frame_once_and_no_two_rows_share_a_key(count, batch_size, seed):
    batches = list(numbered(count, batch_size=batch_size, seed=seed).stream(range(count), range(batch_size)))
    epochs = np.concatenate([batch["frame"] for batch in batches]).reshape(batch_size, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert len({tuple(key) for batch in batches for key in batch["key"]}) == count * batch_size


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 5), st.integers(0, 7), st.integers(1, 4))
def test_a_row_does_not_depend_on_where_the_stream_starts_or_who_reads_it(step, row, threads):
    whole = list(numbered(11).stream(range(6), range(8), threads=1))[step]
    part = next(numbered(11).stream(range(step, 9), range(row, 8), threads))
    for name in whole:
        np.testing.assert_array_equal(part[name], whole[name][row:])


def test_the_stream_reads_two_batches_ahead_and_no_further():
    batches = numbered(1000)
    stream = batches.stream(itertools.count(), range(8))
    for _ in range(5):
        next(stream)
    stream.close()
    assert len(batches.store.loaded) == (5 + 2) * 8


def test_the_store_holds_no_more_than_its_budget(frames):
    budget = 3 * 5 * 32 * 32
    store = FrameStore(find_frames(frames), 32, cache_bytes=budget)
    store.check(range(12))
    size = sum(array.nbytes for array in vars(store.load(0)).values())
    assert 0 < store.load.cache_info().currsize * size <= budget
