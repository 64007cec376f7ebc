"""Seconds to make and write one 60-frame clip of each event, once its background exists.

python tools/speed/bench_clips.py DATA [--frames 3]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from polyp_jax import CannotEdit, Editor
from polyp_jax.benchmark.builder import read_scene
from polyp_jax.benchmark.clips.camera import FPS
from polyp_jax.benchmark.clips.events import film, still_events
from polyp_jax.benchmark.clips.sequence import write_sequence
from polyp_jax.benchmark.clips.stage import Stage
from polyp_jax.editing.turns import side_by_side
from polyp_jax.runtime.memory import reuse_freed_memory
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.formats.images import describe_size
from polyp_metrics.storage.clip_records import ClipSource, Event

LENGTH = 60


def make(stage: Stage, event: Event) -> bool:
    source = ClipSource("clip", "", "", "", "", *stage.ink.shape[::-1], LENGTH, FPS)
    with tempfile.TemporaryDirectory() as folder, suppress(CannotEdit):
        write_sequence(Path(folder, "clip"), source, film(stage, event, LENGTH, 0), event.name)
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=3, help="how many stills to use")
    arguments = parser.parse_args()
    reuse_freed_memory()  # as the command does
    editor, events, seconds = Editor(), list(still_events(LENGTH).values()), defaultdict(list)
    for frame in find_frames(arguments.data)[: arguments.frames]:
        stage = Stage.of(read_scene(frame, None), editor, 0)
        print(f"{frame.id}: {describe_size(stage.ink)}")
        for event in events:
            start = time.perf_counter()
            if make(stage, event):
                seconds[f"{event.name}, alone"].append(time.perf_counter() - start)
        start = time.perf_counter()
        if made := sum(side_by_side(partial(make, stage), events)):
            seconds["each, side by side as in the command"].append((time.perf_counter() - start) / made)
    for name, each in seconds.items():
        print(f"{np.mean(each):5.2f} s  {name}")


if __name__ == "__main__":
    main()
