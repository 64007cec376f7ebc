"""The raters whom one server serves. Each ballot is locked, so that no other command writes over its votes."""

import threading
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from polyp_jax.reviews.queues import shown_variants
from polyp_jax.reviews.rating import Rating
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import read_manifest
from polyp_metrics.storage.votes import Mode, ballot_path, curated, rater_key, read_ballots

MAX_NAME = 200


class RaterError(InputError):
    """A name that cannot be used. The message tells nothing of any sample, so the page may show it."""


class Panel:
    """With a `rater`, it serves nobody else."""

    def __init__(
        self,
        bench: Path,
        rater: str | None,
        mode: Mode,
        frames: int | None = None,
        variants: str | Sequence[str] | None = None,
    ) -> None:
        self.bench, self.manifest, self.mode, self.rater = bench, read_manifest(bench), mode, rater
        self._frames, self._variants = frames, shown_variants(self.manifest, mode, variants)
        self._ratings, self._locks, self._guard = dict[str, Rating](), ExitStack(), threading.Lock()
        usable = curated(bench, self.manifest) if mode == "blind" else self.manifest
        if not any(sample.variant in self._variants for sample in usable.kept):
            cause = "; the blinded test leaves out rejected edits, and removed polyps unless real frames lack one too"
            raise InputError(f"{bench}: has no edits to review{cause if mode == 'blind' else ''}")
        if rater is None:
            read_ballots(bench, self.manifest, mode)  # A damaged one is named now, and not when a rater comes.
        else:
            self.rating(rater)

    def rating(self, name: str) -> Rating:
        name, key = unicodedata.normalize("NFC", " ".join(name.split())), rater_key(name)
        if not key or len(name) > MAX_NAME or any(unicodedata.category(sign) in ("Cc", "Cs") for sign in name):
            raise RaterError(f"a review needs the rater's name, as text of at most {MAX_NAME} characters")
        if self.rater is not None and key != rater_key(self.rater):
            raise RaterError(f"this review now takes the votes of {self.rater} only, not those of {name}")
        with self._guard, ExitStack() as held:
            if key not in self._ratings:
                path = ballot_path(self.bench, name, self.mode)
                try:
                    held.enter_context(FileLock(path.with_name(f".{path.stem}.lock"), timeout=0, thread_local=False))
                except Timeout:
                    raise RaterError(f"{name} is already reviewing this benchmark, through another command") from None
                self._ratings[key] = Rating(self.bench, self.manifest, name, self.mode, self._variants, self._frames)
                self._locks.push(held.pop_all())
            return self._ratings[key]

    def __enter__(self) -> "Panel":
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()
