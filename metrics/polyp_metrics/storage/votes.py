"""What reviewers said of a benchmark's samples: one ballot file for each rater and mode."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import list_folder, read_text, write_atomic
from polyp_metrics.storage.manifest import Manifest, Settings
from polyp_metrics.storage.origins import difference
from polyp_metrics.storage.variants import Variant
from polyp_metrics.storage.versions import decode_versioned

BALLOT_VERSION = 1
REVIEW_FOLDER = "review"
REJECTED_IN_REVIEW = "rejected in review"

Mode = Literal["blind", "curate"]
ANSWERS: dict[Mode, tuple[str, str]] = {"blind": ("real", "edited"), "curate": ("keep", "reject")}


@dataclass(frozen=True)
class Vote:
    id: str
    variant: str
    answer: str


@dataclass(frozen=True)
class Ballot:
    """One rater's votes, in the order they were cast. The other fields say which benchmark they were cast on."""

    rater: str
    mode: Mode
    settings: Settings
    votes: tuple[Vote, ...] = ()
    version: int = BALLOT_VERSION
    sources: dict[str, str] = field(default_factory=dict)  # the hash of each judged frame; the first release had none
    definitions: dict[str, Variant] = field(default_factory=dict)

    def with_votes(self, votes: tuple[Vote, ...], manifest: Manifest) -> "Ballot":
        judged = {vote.id for vote in votes}
        sources = {source.id: source.sha256 for source in manifest.sources if source.id in judged}
        definitions = {vote.variant: manifest.definitions[vote.variant] for vote in votes}
        return replace(self, votes=votes, sources=sources, definitions=definitions)


def ballot_path(bench: Path, rater: str, mode: Mode) -> Path:
    """A rater's name may hold anything, and is the same in any letter case."""
    return bench / REVIEW_FOLDER / f"{mode}-{hashlib.sha256(rater.casefold().encode()).hexdigest()[:16]}.json"


def write_ballot(path: Path, ballot: Ballot) -> None:
    write_atomic(path, msgspec.json.format(msgspec.json.encode(ballot), indent=1), durable=True)


def read_ballots(bench: Path, manifest: Manifest, mode: Mode) -> dict[Path, Ballot]:
    """Every ballot of this mode in `bench/review/`, whatever its file is called."""
    paths = list_folder(bench / REVIEW_FOLDER) if (bench / REVIEW_FOLDER).exists() else []
    kept = {(sample.id, sample.variant) for sample in manifest.kept}
    ballots, raters = {}, dict[str, Path]()
    for path in (path for path in paths if path.suffix.lower() == ".json"):
        ballot = decode_versioned(read_text(path), Ballot, BALLOT_VERSION, path)
        if ballot.mode != mode:
            continue
        judged = {(vote.id, vote.variant) for vote in ballot.votes}
        if (change := difference(manifest, ballot.settings, ballot.sources, ballot.definitions)) or judged - kept:
            raise InputError(f"{path}: holds votes on another benchmark, one with {change or 'other samples'}")
        if len(judged) < len(ballot.votes) or any(vote.answer not in ANSWERS[mode] for vote in ballot.votes):
            raise InputError(f"{path}: each sample needs one vote, either {' or '.join(ANSWERS[mode])}")
        if (other := raters.setdefault(ballot.rater.casefold(), path)) != path:
            raise InputError(f"{other} and {path} both hold the votes of {ballot.rater}; keep one of them")
        ballots[path] = ballot
    return ballots


def curated(bench: Path, manifest: Manifest) -> Manifest:
    """The manifest, with each edit that any curator rejected marked so. An edit that nobody has seen stays."""
    ballots = read_ballots(bench, manifest, "curate").values()
    rejected = {(vote.id, vote.variant) for ballot in ballots for vote in ballot.votes if vote.answer == "reject"}
    samples = tuple(
        replace(each, verdict="rejected", reason=REJECTED_IN_REVIEW) if (each.id, each.variant) in rejected else each
        for each in manifest.samples
    )
    return replace(manifest, samples=samples)
