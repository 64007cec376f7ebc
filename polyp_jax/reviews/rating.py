"""One rater at work: their samples in order, and votes that are on the disk before the page moves on."""

import hashlib
import threading
from pathlib import Path

from polyp_jax.reviews.queues import blind_queue, curation_queue
from polyp_metrics.storage.manifest import Manifest
from polyp_metrics.storage.votes import (
    Ballot,
    Mode,
    Vote,
    ballot_files,
    ballot_path,
    curated,
    joined,
    rater_key,
    write_ballot,
)


class Rating:
    """A sample's `place` is its index in `samples`. Its token stands for it on the page, and tells nothing of it."""

    def __init__(
        self, bench: Path, manifest: Manifest, rater: str, mode: Mode, variants: set[str], frames: int | None
    ) -> None:
        self._manifest, self._lock = manifest, threading.Lock()
        path = ballot_path(bench, rater, mode)
        while path.exists():  # It may hold a ballot whose rater was renamed by hand.
            path = path.with_stem(f"{path.stem}-new")
        fresh = {path: Ballot(rater, mode, manifest.settings)}
        self._files = ballot_files(bench, manifest, mode).get(rater_key(rater), fresh)
        judged = {vote.sample for ballot in self._files.values() for vote in ballot.votes}
        if mode == "blind":
            self.samples = blind_queue(curated(bench, manifest), rater, variants, frames, judged)
        else:
            self.samples = curation_queue(manifest, variants, frames, judged)
        self.places = {(sample.id, sample.variant): place for place, sample in enumerate(self.samples)}
        # Tokens outlast the server, so a tab that was left open through a restart still votes on what it shows.
        review, hashes = (rater_key(rater), mode, manifest.settings), {s.id: s.sha256 for s in manifest.sources}
        edits = {name: repr((review, name, variant.digest)) for name, variant in manifest.definitions.items()}
        shown = (f"{edits[sample.variant]}{sample.id}{hashes[sample.id]}" for sample in self.samples)
        self.tokens = [hashlib.sha256(text.encode()).hexdigest()[:32] for text in shown]
        self._join()

    def next_open(self, start: int = 0) -> int | None:
        """The first place from `start` on that has no vote."""
        return next((place for place in range(start, len(self.samples)) if place not in self.answers), None)

    def answer(self, place: int, answer: str | None) -> str | None:
        """Cast or change one vote, or with None take it back. Returns the answer that it had."""
        key = self.samples[place].id, self.samples[place].variant
        new = (Vote(*key, answer),) if answer else ()
        with self._lock:
            before = self.answers.get(place)
            holders = [path for path, held in self._files.items() if any(vote.sample == key for vote in held.votes)]
            try:
                for path in holders or list(self._files)[:1]:
                    votes = self._files[path].votes
                    at = next((index for index, vote in enumerate(votes) if vote.sample == key), len(votes))
                    ballot = self._files[path].with_votes(votes[:at] + new + votes[at + 1 :], self._manifest)
                    write_ballot(path, ballot)
                    self._files[path] = ballot
            finally:
                self._join()
        return before

    def _join(self) -> None:
        self.ballot = joined(self._files.values())
        self.answers = {self.places[v.sample]: v.answer for v in self.ballot.votes if v.sample in self.places}
