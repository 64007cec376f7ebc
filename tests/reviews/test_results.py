import json
import re
import shutil

import pytest
from reviews.benches import COMPOSED, DECOMPOSED, old_ballot
from scipy.stats import binomtest

from polyp_jax import score_review
from polyp_jax.reviews.realism import agreement
from polyp_metrics.errors import InputError
from polyp_metrics.storage.votes import ballot_path


def cast(bench, rater, answers, seed=0):
    old_ballot(bench, rater, [(i, "real" if i < 3 else "size-20", each) for i, each in enumerate(answers)], seed=seed)


def test_agreement_equals_krippendorffs_worked_example():
    # "Computing Krippendorff's Alpha-Reliability" (2011), example A: 1 - 19 * 4 / (14 * 6).
    first, second = [0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0]
    assert agreement([*zip(first, second, strict=True), [1]]).value == pytest.approx(0.095, abs=5e-4)
    assert agreement([[1, 1, 1], [0, 0], [1, 0, 0]]).value == pytest.approx(1 - 7 * 1 / 16)
    assert agreement([[1, 1], [1, 1]]).value is agreement([[1], [0]]).value is None


def test_the_share_judged_real_has_wilsons_interval_and_counts_a_sample_once(bench, command):
    for rater in "AB":
        cast(bench, rater, ["real"] * 5 + ["edited"] * 3)
    summary = score_review(bench).summary
    assert (summary["real"]["judged_real"], summary["edited"]["judged_real"], summary["agreement"]) == (1, 0.4, 1)
    assert summary["edited"]["judged_real_ci"] == pytest.approx(binomtest(2, 5).proportion_ci(method="wilson"))
    assert summary["real"]["judged_real_ci"] == pytest.approx(binomtest(3, 3).proportion_ci(method="wilson"))
    assert re.search(r"all edits +5 +10 +0\.400", command("review", bench, "--results")[1])


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (lambda bench: cast(bench, "B", ["real"], seed=1), "another benchmark"),
        (lambda bench: cast(bench, "B", ["keep"]), "either real or edited"),
        (lambda bench: shutil.copy(ballot_path(bench, "A", "blind"), bench / "review/copy.json"), "both hold"),
        (lambda bench: (bench / "review/b.json").write_text('{"version": 2}'), "newer"),
    ],
)
def test_votes_that_would_be_miscounted_are_refused(bench, plant, message):
    cast(bench, "A", ["real"])
    plant(bench)
    with pytest.raises(InputError, match=message):
        score_review(bench)


def test_votes_on_an_edit_that_was_rejected_afterwards_do_not_count(bench):
    cast(bench, "A", ["real"] * 5 + ["edited"] * 3)
    old_ballot(bench, "a", [(3, "size-20", "reject"), (4, "size-20", "keep")], "curate")
    result = score_review(bench)
    assert (result.summary["edited"]["n"], result.summary["edited"]["judged_real"]) == (4, 0.25)
    assert result.details["raters"]["A"]["edited"]["votes"] == 4
    assert "were left out: size-20/<b>f3." in result.notes[-1]
    assert "A also curated" in result.notes[-2]


def test_two_files_of_one_rater_count_each_sample_once_and_a_contradiction_never(bench):
    cast(bench, COMPOSED, ["real", "real"])
    cast(bench, DECOMPOSED, ["real", "edited", "edited"])
    result = score_review(bench)
    assert (result.summary["raters"], result.summary["agreement"]) == (1, None)
    assert (result.summary["real"]["votes"], result.summary["real"]["judged_real"]) == (2, 0.5)
    assert re.search("counted as one rater.*answered both ways: 1", " ".join(result.notes))


def test_the_rejected_edits_are_named_with_their_curators(bench, command, tmp_path):
    assert "nobody has curated" in command("review", bench, "--results", "--curate")[2]
    old_ballot(bench, "B", [(5, "healthy", "reject"), (1, "size-20", "reject"), (2, "healthy", "keep")], "curate")
    old_ballot(bench, COMPOSED, [(5, "healthy", "keep")], "curate")
    old_ballot(bench, DECOMPOSED, [(5, "healthy", "reject")], "curate")
    _, printed, _ = command("review", bench, "--results", "--curate", "--format", "csv", "--json", tmp_path / "r.json")
    assert re.fullmatch('Frame,Variant,Rejected by\n<b>f1,size-20,B\n<b>f5,healthy,"B, Jos.+"\n', printed)
    result = json.loads((tmp_path / "r.json").read_bytes())
    assert result["summary"] == {"raters": 2, "edits": 16, "seen": 3, "rejected": 2}
    assert result["groups"]["healthy"] == {"edits": 8, "seen": 2, "rejected": 1}
