"""One rater at work: what comes next, and votes that are on the disk before the page moves on."""

import hashlib
import threading
from pathlib import Path

from polyp_jax.reviews.queues import blind_queue, curation_queue
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import Sample, read_manifest
from polyp_metrics.storage.votes import Ballot, Mode, Vote, ballot_path, read_ballots, write_ballot


class Rating:
    def __init__(self, bench: Path, rater: str, mode: Mode, frames: int | None) -> None:
        self.bench, self.manifest, self._frames = bench, read_manifest(bench), frames
        stored = read_ballots(bench, self.manifest, mode).items()
        own = [(path, ballot) for path, ballot in stored if ballot.rater.casefold() == rater.casefold()]
        fresh = ballot_path(bench, rater, mode), Ballot(rater, mode, self.manifest.settings)
        self._path, self.ballot = own[0] if own else fresh
        self._lock = threading.Lock()
        self._remaining = self._unjudged()
        if not curation_queue(self.manifest):
            raise InputError(f"{bench}: has no edits to review")

    def state(self) -> tuple[Sample | None, str, int, int]:
        """The sample to show, a token that stands for it and tells nothing of it, the votes cast, and those to come."""
        with self._lock:
            return next(iter(self._remaining), None), self._token(), len(self.ballot.votes), len(self._remaining)

    def answer(self, token: str, answer: str | None) -> None:
        """Vote, or with None take the last vote back. A page that shows another sample by now changes nothing."""
        with self._lock:
            if token != self._token() or not (self._remaining or answer is None):
                return
            votes = self.ballot.votes[:-1]
            if answer is not None:
                votes = (*self.ballot.votes, Vote(self._remaining[0].id, self._remaining[0].variant, answer))
            write_ballot(self._path, ballot := self.ballot.with_votes(votes, self.manifest))
            self.ballot = ballot
            self._remaining = self._unjudged()

    def _token(self) -> str:
        """It outlasts the server, so a page that was left open through a restart still counts."""
        shown = self.ballot.rater, self.ballot.mode, self.ballot.settings, len(self.ballot.votes), self._remaining[:1]
        return hashlib.sha256(repr(shown).encode()).hexdigest()[:32]

    def _unjudged(self) -> list[Sample]:
        if self.ballot.mode == "blind":
            return blind_queue(self.manifest, self.ballot.rater, self._frames, {vote.id for vote in self.ballot.votes})
        wanted = {source.id for source in self.manifest.sources[: self._frames]}
        judged = {(vote.id, vote.variant) for vote in self.ballot.votes}
        return [s for s in curation_queue(self.manifest) if s.id in wanted and (s.id, s.variant) not in judged]
