"""The versioned result that every scoring command writes with `--json`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from polyp_metrics import __version__
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import check_not_input_files, read_text, write_atomic

SCHEMA = 1


@dataclass(frozen=True)
class Result:
    """Scores, with the protocol that made them. Scores are fractions, and an undefined score is None.

    A group is a data set or a video. `notes` says in words whatever was skipped, rescaled or assumed.
    `details` holds anything else, such as curves, comparisons and scores for each image.
    """

    protocol: Mapping[str, Any]
    summary: Mapping[str, Any]
    groups: Mapping[str, Mapping[str, Any]]
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        """Strict JSON: NaN and infinity become null."""
        parts = {name: getattr(self, name) for name in ("protocol", "summary", "groups", "notes", "details")}
        stored = {"schema": SCHEMA, "scored_by": f"polyp-metrics {__version__}", **parts}
        return json.dumps(_plain(stored), indent=2, allow_nan=False) + "\n"

    def write_json(self, path: Path | str) -> None:
        write_atomic(Path(path), self.to_json())


def read_result(path: Path | str) -> Result:
    """Open a file written by `--json`, or a `report.json`."""
    try:
        stored = json.loads(read_text(Path(path)))
        if stored["schema"] > SCHEMA:
            raise InputError(f"{path}: has schema {stored['schema']}, newer than {SCHEMA}; upgrade polyp-metrics")
        notes, details = tuple(stored.get("notes", ())), stored.get("details", {})
        return Result(stored["protocol"], stored["summary"], stored["groups"], notes, details)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not a result file ({type(error).__name__}: {error})") from error


def refuse_foreign_files(result: Path, suffixes: Sequence[str], inputs: Sequence[Path | None] = ()) -> None:
    """The files of these suffixes beside `result` may be replaced only if it is an earlier result of ours.

    Even then, none of them may be among the `inputs`.
    """
    taken = [path for path in (result, *map(result.with_suffix, suffixes)) if path.exists()]
    check_not_input_files(taken, inputs)
    if taken and not (result.is_file() and '"scored_by": "polyp-metrics' in read_text(result, 100)):
        raise InputError(f"{taken[0]}: is not from this command, and would be overwritten; choose another --out")


def ratio(numerator: float, denominator: float) -> float | None:
    """A quotient, or None when there is nothing to divide by."""
    return float(numerator / denominator) if denominator else None


def defined(score: float | None) -> float | None:
    """A plain float, or None in place of NaN and infinity."""
    return float(score) if score is not None and math.isfinite(score) else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return defined(value) if isinstance(value, float) else value
