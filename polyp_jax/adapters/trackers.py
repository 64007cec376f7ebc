"""The trackers under test, each behind one interface: a clip in, and boxes with ids for each of its frames out."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.interop.plugins import blamed_on, import_function, names_function, require_extra

_OFFERED = ("frames", "detections", "folder")
_BYTETRACK = {"track_thresh": 0.5, "det_thresh": 0.6, "match_thresh": 0.8, "track_buffer": 30}  # the library's own
_LOWEST_SCORE = 0.1  # ByteTrack's second round takes the boxes between this and `track_thresh`


@dataclass(frozen=True)
class Tracker:
    """`function` is called once for each clip, with the `arguments` that it names."""

    name: str
    function: Callable[..., Iterable[Any]]
    arguments: tuple[str, ...]
    provenance: Mapping[str, Any]

    def track(self, length: int, folder: Path, **streams: Iterator[np.ndarray]) -> np.ndarray:
        """Rows of frame, id, x, y, width, height and score. Ids are numbered from 1, in order of appearance."""
        offered, subject, answers = {"folder": folder, **streams}, f"{folder}: {self.name}", list[np.ndarray]()
        with blamed_on(subject):
            for answer in self.function(**{name: offered[name] for name in self.arguments}):
                # A copy, since a tracker may fill the same array again.
                answers.append(np.array(() if answer is None else as_numpy(answer, "its boxes"), np.float64))
                if len(answers) > length:
                    break
        if len(answers) != length:
            given = "more" if len(answers) > length else len(answers)
            raise InputError(f"{subject}: must give one array for each of the {length} frames, and gave {given}")
        rows = np.vstack([_rows(answer, number, subject) for number, answer in enumerate(answers, start=1)])
        table = Annotations(
            rows[:, 0],
            rows[:, 2:6],
            rows[:, 1],
            rows[:, 6],
            places=rows[:, 0].astype(int),
            place_name="frame",
            source=subject,
        ).checked()
        table.require(rows[:, 1] >= 0, rows[:, 1], "the id {} is negative; leave out the boxes that have no track")
        _, firsts, ids = np.unique(rows[:, 1], return_index=True, return_inverse=True)
        rows[:, 1] = firsts.argsort().argsort()[ids] + 1
        return rows


TrackerSpec = str | Callable[..., Any] | Tracker
TrackerSpecs = TrackerSpec | list[TrackerSpec] | tuple[TrackerSpec, ...]


def load_tracker(spec: TrackerSpec) -> Tracker:
    """`bytetrack`, `module:function`, `FILE.py:function` or a callable. Text may end in `,name=NAME`."""
    if isinstance(spec, Tracker):
        return spec
    if callable(spec):
        name = getattr(spec, "__name__", type(spec).__name__)
        return _own(spec, re.sub(r"[^\w.-]", "", name), name)
    source, _, name = (part.strip() for part in str(spec).partition(",name="))
    if name and not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise InputError(f"{source}: name= takes letters, digits and . + - _, not {name!r}")
    if source.lower() == "bytetrack":
        require_extra("track", "--tracker bytetrack", "trackforge")
        library = {"source": f"trackforge {version('trackforge')}", "options": _BYTETRACK}
        return Tracker(name or "bytetrack", _bytetrack, ("detections",), {"kind": "bytetrack", **library})
    if not names_function(source):
        raise InputError(f"{source}: unknown tracker; use bytetrack, FILE.py:function or module:function")
    module, _, function = source.rpartition(":")
    return _own(import_function(source), name or f"{Path(module).name.removesuffix('.py')}.{function}", source)


def _own(function: Callable[..., Any], name: str, source: str) -> Tracker:
    with blamed_on(f"{source}: cannot read the function's parameters"):
        parameters = inspect.signature(function).parameters
    named = [each for each in parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    arguments = tuple(each.name for each in named if each.name in _OFFERED)
    if not arguments or any(each.default is each.empty and each.name not in _OFFERED for each in named):
        raise InputError(
            f"{source}: a tracker's parameters are one or more of {', '.join(_OFFERED)}; "
            f"this one has {', '.join(parameters) or 'none'}"
        )
    return Tracker(name, function, arguments, {"kind": "function", "source": source})


def _bytetrack(detections: Iterable[np.ndarray]) -> Iterator[list[list[float]]]:
    from trackforge import BYTETRACK

    tracker = BYTETRACK(**_BYTETRACK)  # type: ignore[arg-type, unused-ignore]
    for boxes in detections:
        usable = [(row[:4], row[4], 0) for row in boxes.tolist() if row[4] > _LOWEST_SCORE and min(row[2:4]) > 0]
        yield [[*box, track, score] for track, box, score, *_ in tracker.update(usable) if min(box[2:]) > 0]


def _rows(answer: np.ndarray, number: int, subject: str) -> np.ndarray:
    if not answer.size:
        return np.zeros((0, 7))
    if answer.ndim != 2 or answer.shape[1] not in (5, 6):
        raise InputError(
            f"{subject}, frame {number}: need rows of x, y, width, height, id and perhaps a score, "
            f"not the shape {answer.shape}"
        )
    scores = answer[:, 5] if answer.shape[1] == 6 else np.ones(len(answer))
    if len(np.unique(answer[:, 4])) < len(answer):
        raise InputError(f"{subject}, frame {number}: two boxes have the same id, which is the fifth column")
    return np.column_stack([np.full(len(answer), number), answer[:, 4], answer[:, :4], scores])
