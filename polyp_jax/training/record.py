"""`run.json`: the settings and inputs that a resumed run must match, and the weights that the run has exported."""

import msgspec
from etils import epath

from polyp_jax.models.config import Config
from polyp_jax.runtime.files import format_json, read_versioned, write_file
from polyp_jax.training.settings import Settings
from polyp_metrics.errors import InputError

RUN_VERSION = 2  # of the record, and of the arrays in the checkpoints beside it
RUN_NAME = "run.json"
# The length of a run, how often it reports, how a step is fitted into memory, what is exported, and where a file is.
_FREE_TO_CHANGE = {
    "steps",
    "save_every",
    "log_every",
    "accumulate",
    "remat",
    "quick_compile",
    "keep",
    "perceptual_model",
}
_INPUTS = {"data": "the training frames", "autoencoder": "the autoencoder", "init": "the --init model"}


class RunRecord(Config, frozen=True):
    settings: Settings
    data: str  # a digest of the frames' names and contents
    autoencoder: str | None  # a digest of the frozen weights
    init: str | None  # a digest of the starting weights
    exports: dict[str, int] = msgspec.field(default_factory=dict)  # the step of each digest that the run has written
    version: int = RUN_VERSION


def read_record(folder: epath.Path) -> RunRecord | None:
    path = folder / RUN_NAME
    return read_versioned(path, RunRecord, RUN_VERSION) if path.exists() else None


def write_record(folder: epath.Path, record: RunRecord) -> None:
    write_file(folder / RUN_NAME, format_json(record))


def changed_settings(stored: Settings, wanted: Settings) -> list[str]:
    """The differences that would make it another run."""
    before, now = msgspec.structs.asdict(stored), msgspec.structs.asdict(wanted)
    return [
        "the network" if name == "network" else f"{name} (was {before[name]}, is {now[name]})"
        for name in now
        if name not in _FREE_TO_CHANGE and before[name] != now[name]
    ]


def check_same_run(folder: epath.Path, stored: RunRecord, record: RunRecord) -> None:
    changes = changed_settings(stored.settings, record.settings)
    changes += [label for name, label in _INPUTS.items() if getattr(stored, name) != getattr(record, name)]
    if changes:
        raise InputError(
            f"{folder / RUN_NAME}: this folder holds a run with other settings: {', '.join(changes)}. "
            "Repeat the first command to continue it, or choose another --out"
        )
