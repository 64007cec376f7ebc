"""What reviewers said of a benchmark's samples: one ballot file for each rater and mode."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import list_folder, read_text, write_atomic
from polyp_metrics.storage.manifest import REVIEW_FOLDER, Manifest, Settings
from polyp_metrics.storage.origins import difference
from polyp_metrics.storage.variants import Variant
from polyp_metrics.storage.versions import decode_versioned

BALLOT_VERSION = 1
REJECTED_IN_REVIEW = "rejected in review"

Mode = Literal["blind", "curate"]
ANSWERS: dict[Mode, tuple[str, str]] = {"blind": ("real", "edited"), "curate": ("keep", "reject")}

# Keyboards curl apostrophes and lengthen hyphens, and Turkish has other capitals for i.
_SAME_LETTERS = str.maketrans("\u2018\u2019\u02bc\u2010\u2013\u0131", "'''--i")


@dataclass(frozen=True)
class Vote:
    id: str
    variant: str
    answer: str

    @property
    def sample(self) -> tuple[str, str]:
        return self.id, self.variant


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


def check_mode(mode: str) -> None:
    if mode not in ANSWERS:
        raise InputError(f"unknown mode {mode!r}; choose from {', '.join(ANSWERS)}")


def rater_key(name: str) -> str:
    """What all ways to type one name have in common: any Unicode form, letter case or spacing. Accents count."""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())
    seen = "".join(sign for sign in folded if not sign.isspace() and unicodedata.category(sign) != "Cf")
    return seen.translate(_SAME_LETTERS).replace("i\u0307", "i")


def ballot_path(bench: Path, rater: str, mode: Mode) -> Path:
    """Where a new ballot goes. A rater's name may hold anything."""
    return bench / REVIEW_FOLDER / f"{mode}-{hashlib.sha256(rater_key(rater).encode()).hexdigest()[:16]}.json"


def write_ballot(path: Path, ballot: Ballot) -> None:
    write_atomic(path, msgspec.json.format(msgspec.json.encode(ballot), indent=1), durable=True)


def ballot_files(bench: Path, manifest: Manifest, mode: Mode) -> dict[str, dict[Path, Ballot]]:
    """Every ballot of this mode in `bench/review/`, whatever its file is called, by `rater_key`.

    The first release took some forms of one name for two raters, so a rater may have several files.
    """
    paths = list_folder(bench / REVIEW_FOLDER) if (bench / REVIEW_FOLDER).exists() else []
    kept = {(sample.id, sample.variant) for sample in manifest.kept}
    files, spellings = dict[str, dict[Path, Ballot]](), dict[str, Path]()
    for path in (path for path in paths if path.suffix.lower() == ".json"):
        ballot = decode_versioned(read_text(path), Ballot, BALLOT_VERSION, path)
        if ballot.mode != mode:
            continue
        judged = {vote.sample for vote in ballot.votes}
        if (change := difference(manifest, ballot.settings, ballot.sources, ballot.definitions)) or judged - kept:
            raise InputError(f"{path}: holds votes on another benchmark, one with {change or 'other samples'}")
        if len(judged) < len(ballot.votes) or any(vote.answer not in ANSWERS[mode] for vote in ballot.votes):
            raise InputError(f"{path}: each sample needs one vote, either {' or '.join(ANSWERS[mode])}")
        if (other := spellings.setdefault(ballot.rater, path)) != path:
            raise InputError(
                f"{other} and {path} both hold the votes of {ballot.rater}; "
                "keep one of them or, if they are of two people, change `rater` in one"
            )
        files.setdefault(rater_key(ballot.rater), {})[path] = ballot
    return files


def joined(ballots: Iterable[Ballot]) -> Ballot:
    """One rater's files as one ballot. They do not say which of two answers to a sample came last.

    So a rejection stands, as it does between curators, and in the blinded test neither answer counts.
    """
    first, *others = ballots
    answers: dict[tuple[str, str], set[str]] = {}
    for vote in (vote for ballot in (first, *others) for vote in ballot.votes):
        answers.setdefault(vote.sample, set()).add(vote.answer)
    settled = ((sample, {"reject"} if "reject" in given else given) for sample, given in answers.items())
    return replace(first, votes=tuple(Vote(*sample, *given) for sample, given in settled if len(given) == 1))


def read_ballots(bench: Path, manifest: Manifest, mode: Mode) -> dict[str, Ballot]:
    """One ballot for each rater, by `rater_key`."""
    return {key: joined(files.values()) for key, files in ballot_files(bench, manifest, mode).items()}


def rejections(bench: Path, manifest: Manifest) -> dict[tuple[str, str], list[str]]:
    """The id and variant of each edit that a curator rejected, in the benchmark's order, with who did."""
    curators: dict[tuple[str, str], list[str]] = {}
    for ballot in read_ballots(bench, manifest, "curate").values():
        for vote in (vote for vote in ballot.votes if vote.answer == "reject"):
            curators.setdefault(vote.sample, []).append(ballot.rater)
    return {key: sorted(curators[key]) for each in manifest.samples if (key := (each.id, each.variant)) in curators}


def curated(bench: Path, manifest: Manifest) -> Manifest:
    """The manifest, with each edit that any curator rejected marked so. An edit that nobody has seen stays."""
    rejected = rejections(bench, manifest)
    samples = tuple(
        replace(each, verdict="rejected", reason=REJECTED_IN_REVIEW) if (each.id, each.variant) in rejected else each
        for each in manifest.samples
    )
    return replace(manifest, samples=samples)
