"""What curation came to: which edits were rejected, and by whom."""

from collections import Counter
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.manifest import Manifest
from polyp_metrics.storage.results import Result
from polyp_metrics.storage.votes import read_ballots, rejections


def score_curation(bench: Path, manifest: Manifest) -> Result:
    ballots = [ballot for ballot in read_ballots(bench, manifest, "curate").values() if ballot.votes]
    if not ballots:
        raise InputError(f"{bench}: nobody has curated it yet; start with --curate --rater NAME")
    rejected = rejections(bench, manifest)
    counts = {
        "edits": Counter(sample.variant for sample in manifest.kept if sample.variant != "real"),
        "seen": Counter(variant for _, variant in {vote.sample for ballot in ballots for vote in ballot.votes}),
        "rejected": Counter(variant for _, variant in rejected),
    }
    named = [{"id": name, "variant": variant, "by": curators} for (name, variant), curators in rejected.items()]
    return Result(
        {"rejected": "by any curator; an edit that nobody has seen is kept"},
        {"raters": len(ballots)} | {key: count.total() for key, count in counts.items()},
        {variant: {key: count[variant] for key, count in counts.items()} for variant in counts["edits"]},
        details={"rejected": named},
    )


def rejection_table(result: Result) -> Table:
    rows = [[edit["id"], edit["variant"], ", ".join(edit["by"])] for edit in result.details["rejected"]]
    title = "Curators: {raters}. Seen: {seen} of {edits} edits. Rejected: {rejected}".format_map(result.summary)
    return Table(["Frame", "Variant", "Rejected by"], rows, title)
