"""Seconds to make and write one 60-frame clip of each event, once its background exists.

python tools/speed/bench_clips.py DATA [--frames 3]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from polyp_jax import CannotEdit, Editor
from polyp_jax.benchmark.builder import read_scene
from polyp_jax.benchmark.clips.camera import FPS
from polyp_jax.benchmark.clips.events import film, still_events
from polyp_jax.benchmark.clips.sequence import write_sequence
from polyp_jax.benchmark.clips.stage import Stage
from polyp_jax.runtime.memory import reuse_freed_memory
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.storage.clip_records import ClipSource

LENGTH = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=3, help="how many stills to use")
    arguments = parser.parse_args()
    reuse_freed_memory()  # as the command does
    editor, seconds = Editor(), defaultdict(list)
    for frame in find_frames(arguments.data)[: arguments.frames]:
        stage = Stage.of(read_scene(frame, None), editor, 0)
        source = ClipSource(frame.id, "", "", "", "", *stage.ink.shape[::-1], LENGTH, FPS)
        print(f"{frame.id}: {source.width} x {source.height}")
        for event in still_events(LENGTH).values():
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter(), time.process_time()
                try:
                    write_sequence(Path(folder, "clip"), source, film(stage, event, LENGTH, 0), event.name)
                except CannotEdit:
                    continue
                seconds[event.name].append(np.subtract((time.perf_counter(), time.process_time()), start))
    for name, each in seconds.items():
        (wall, cpu), slowest = np.mean(each, axis=0), np.max(each, axis=0)[0]
        print(f"{name:9} {wall:5.2f} s, {cpu:5.2f} CPU s; slowest {slowest:5.2f} s of {len(each)}")


if __name__ == "__main__":
    main()
