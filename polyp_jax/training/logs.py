"""What a run writes for people: JSON lines, TensorBoard events and sample sheets."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from etils import epath

from polyp_jax.data.pixels import to_image
from polyp_jax.data.sheets import sheet
from polyp_jax.runtime.files import is_remote, write_file


def read_log(folder: epath.Path, step: int) -> dict[int, dict[str, float]]:
    """The lines up to this step."""
    path, lines = folder / "log.jsonl", {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, LookupError, TypeError):  # a damaged line of a log is no reason to stop a run
            if (values := json.loads(line))["step"] <= step:
                lines[values["step"]] = values
    return lines


class TrainingLog:
    """Opening it at `step` drops what a killed run logged after its last checkpoint."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._folder = folder
        self._log = folder / "log.jsonl"
        self._lines = read_log(folder, step)
        # An object in a bucket cannot be appended to, so events are kept here and uploaded at each checkpoint.
        self._local_events = tempfile.TemporaryDirectory(prefix="polyp-jax-") if is_remote(folder) else None
        self._events = self._open_events(step, purge_step=step + 1)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        """Add to the line of this step."""
        self._lines.setdefault(step, {"step": step}).update(values)
        write_file(self._log, "".join(f"{json.dumps(line)}\n" for line in self._lines.values()).encode())
        for name, value in values.items():
            self._events.add_scalar(name, value, step)

    def samples(self, step: int, rows: Sequence[np.ndarray]) -> None:
        picture = sheet([list(map(to_image, np.nan_to_num(np.asarray(row, np.float32)))) for row in rows])
        write_file(self._folder / "samples" / f"{step:07d}.png", cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
        self._events.add_image("samples", picture, step, dataformats="HWC")

    def upload(self, step: int) -> None:
        """Put the events so far in the bucket, if there is one."""
        if self._local_events:
            self._close_events()
            self._events = self._open_events(step)

    def close(self) -> None:
        self._close_events()
        if self._local_events:
            self._local_events.cleanup()

    def _open_events(self, step: int, purge_step: int | None = None) -> Any:
        from tensorboardX import SummaryWriter  # slow to import, and a finished run does not need it

        folder = self._local_events.name if self._local_events else str(self._folder / "tensorboard")
        return SummaryWriter(folder, purge_step=purge_step, flush_secs=10, filename_suffix=f".{step:07d}")

    def _close_events(self) -> None:
        self._events.close()
        for path in Path(self._local_events.name).iterdir() if self._local_events else ():
            write_file(self._folder / "tensorboard" / path.name, path.read_bytes())
            path.unlink()
