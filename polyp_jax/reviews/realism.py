"""The blinded test's result: how often each kind of frame was judged real, and how far the raters agree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from polyp_jax.reviews.curation import score_curation
from polyp_metrics.errors import InputError
from polyp_metrics.stats import resampling
from polyp_metrics.stats.resampling import Estimate, bootstrap
from polyp_metrics.stats.tables import Table, format_cell
from polyp_metrics.storage.manifest import Manifest, read_manifest
from polyp_metrics.storage.results import Result
from polyp_metrics.storage.votes import Ballot, Mode, ballot_files, check_mode, joined, read_ballots, rejections

Answers = Mapping[tuple[str, str], Sequence[bool]]  # for each variant and id, whether each rater said "real"


def score_review(bench: str | Path, *, mode: Mode = "blind") -> Result:
    """`summary` holds `real`, `edited` and `agreement`, `groups` each variant, and `details["raters"]` each rater.

    With `mode="curate"`, it counts the edits that curators saw, and `details["rejected"]` names those they rejected.
    """
    check_mode(mode)
    manifest = read_manifest(Path(bench))
    if mode == "curate":
        return score_curation(Path(bench), manifest)
    ballots, notes = _counted_ballots(Path(bench), manifest)
    if not ballots:
        cause = " ".join(notes) or "Start one with --rater NAME."
        raise InputError(f"{bench}: has no votes of a blinded test to count yet. {cause}")
    answers = _answers(ballots)
    alpha = agreement(list(answers.values()))
    variants = [variant for variant in manifest.variants if any(variant == each for each, _ in answers)]
    protocol = {
        "judged_real": "the mean over samples of the share of their votes that said real",
        "intervals": f"95% Wilson over samples; for agreement, {resampling.METHOD}",
        "agreement": "Krippendorff's alpha, over the samples with two or more votes",
    }
    return Result(
        protocol,
        _real_and_edited(answers) | {"raters": len(ballots), "agreement": alpha.value, "agreement_ci": alpha.interval},
        {name: _share([votes for (variant, _), votes in answers.items() if variant == name]) for name in variants},
        ("Samples were taken as independent, and the raters as given.", *notes),
        {"raters": {ballot.rater: _real_and_edited(_answers([ballot])) for ballot in ballots}},
    )


def review_table(result: Result) -> Table:
    summary = result.summary
    shares = [("real", summary["real"]), ("all edits", summary["edited"])]
    shares += [(variant, scores) for variant, scores in result.groups.items() if variant != "real"]
    rows = [[name, s["n"], s["votes"], Estimate(s["judged_real"], s["judged_real_ci"])] for name, s in shares]
    alpha = format_cell(Estimate(summary["agreement"], summary["agreement_ci"]))
    title = f"Raters: {summary['raters']}. Agreement (Krippendorff's alpha): {alpha}"
    return Table(["Frames", "Samples", "Votes", "Judged real [95%]"], rows, title)


def agreement(samples: Sequence[Sequence[bool]]) -> Estimate:
    """Krippendorff's alpha for two answers. It allows raters to have seen different samples."""
    counts = [(sum(votes), len(votes) - sum(votes)) for votes in samples if len(votes) > 1]
    if not counts:
        return Estimate(None)

    def alpha(sums: np.ndarray) -> np.ndarray:
        yes, no, unlike = sums.T
        with np.errstate(divide="ignore", invalid="ignore"):
            return 1 - (yes + no - 1) * unlike / (yes * no)

    return bootstrap(np.array([(yes, no, yes * no / (yes + no - 1)) for yes, no in counts]), alpha, span=(-1, 1))


def _counted_ballots(bench: Path, manifest: Manifest) -> tuple[list[Ballot], list[str]]:
    """Each rater's votes but those on rejected edits, and a note on whatever was joined or left out."""
    rejected, curators = rejections(bench, manifest), read_ballots(bench, manifest, "curate")
    ballots, notes, left_out = [], [], set()
    for key, files in ballot_files(bench, manifest, "blind").items():
        ballot = joined(files.values())
        if len(files) > 1:
            notes.append(f"{' and '.join(repr(each.rater) for each in files.values())} were counted as one rater.")
        if disputed := len({vote.sample for each in files.values() for vote in each.votes}) - len(ballot.votes):
            notes.append(f"Samples that {ballot.rater} answered both ways: {disputed}. The page asks for them again.")
        if key in curators and curators[key].votes:
            notes.append(f"{ballot.rater} also curated the edits. If that came first, their test was not blind.")
        left_out |= {vote.sample for vote in ballot.votes} & rejected.keys()
        if votes := tuple(vote for vote in ballot.votes if vote.sample not in rejected):
            ballots.append(replace(ballot, votes=votes))
    if left_out:
        names = ", ".join(f"{variant}/{name}" for name, variant in sorted(left_out))
        notes.append(f"Votes on edits that a curator rejected were left out: {names}.")
    return ballots, notes


def _answers(ballots: Sequence[Ballot]) -> Answers:
    answers: dict[tuple[str, str], list[bool]] = {}
    for vote in (vote for ballot in ballots for vote in ballot.votes):
        answers.setdefault((vote.variant, vote.id), []).append(vote.answer == "real")
    return answers


def _real_and_edited(answers: Answers) -> dict[str, Any]:
    return {
        name: _share([votes for (variant, _), votes in answers.items() if (variant == "real") == (name == "real")])
        for name in ("real", "edited")
    }


def _share(samples: Sequence[Sequence[bool]]) -> dict[str, Any]:
    """Votes on one sample are not independent, so it counts once. A bootstrap has no width when all votes agree."""
    share, interval, n = None, None, len(samples)
    if n:
        share, z = float(np.mean([np.mean(votes) for votes in samples])), NormalDist().inv_cdf(0.975)
        centre, half = n * share + z**2 / 2, z * (n * share * (1 - share) + z**2 / 4) ** 0.5
        interval = max(0.0, (centre - half) / (n + z**2)), min(1.0, (centre + half) / (n + z**2))
    return {"n": n, "votes": sum(map(len, samples)), "judged_real": share, "judged_real_ci": interval}
