"""The blinded test's result: how often each kind of frame was judged real, and how far the raters agree."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.stats import resampling
from polyp_metrics.stats.resampling import Estimate, bootstrap
from polyp_metrics.stats.tables import Table, format_cell
from polyp_metrics.storage.manifest import read_manifest
from polyp_metrics.storage.results import Result
from polyp_metrics.storage.votes import Ballot, read_ballots

Answers = Mapping[tuple[str, str], Sequence[bool]]  # for each variant and id, whether each rater said "real"


def score_review(bench: str | Path) -> Result:
    """`summary` holds `real`, `edited` and `agreement`, `groups` each variant, and `details["raters"]` each rater."""
    manifest = read_manifest(Path(bench))
    ballots = [ballot for ballot in read_ballots(Path(bench), manifest, "blind").values() if ballot.votes]
    if not ballots:
        raise InputError(f"{bench}: has no votes of a blinded test yet; start one with --rater NAME")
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
        ("Samples were taken as independent, and the raters as given.",),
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
