import numpy as np
import pytest
from typer.testing import CliRunner

from polyp_metrics.cli import app
from polyp_metrics.formats.images import write_png
from polyp_metrics.segmentation import distances, scores, summary
from polyp_metrics.segmentation.protocols import DEFINITIONS


@pytest.fixture
def verify(tmp_path):
    """Runs the command on a healthy frame, a polyp, and a polyp in the last column."""
    generator = np.random.default_rng(0)
    for name, window in {"a": np.s_[:0], "b": np.s_[3:12, 5:14], "c": np.s_[2:9, -1]}.items():
        truth = np.zeros((20, 24), bool)
        truth[window] = True
        write_png(tmp_path / "gt" / f"{name}.png", truth)
        write_png(
            tmp_path / "pred" / f"{name}.png", (truth * 100 + generator.integers(0, 156, truth.shape)).astype(np.uint8)
        )
    return lambda *flags: CliRunner().invoke(app, ["verify", "segment", f"{tmp_path}/gt", f"{tmp_path}/pred", *flags])


@pytest.mark.parametrize("protocol", [name for name in DEFINITIONS if name != "vps"])
def test_the_implementations_agree(verify, protocol):
    done = verify("--protocol", protocol, "--hd95", "--also", "all", "--by-size")
    assert done.exit_code == 0, done.output
    assert "agree on every image (3)" in done.output


def test_a_known_difference_of_pysodmetrics_is_explained_and_passes(verify):
    pytest.importorskip("py_sod_metrics")
    done = verify()
    assert done.exit_code == 0 and "centroid is in the last row or column" in done.output


def test_a_planted_fault_in_one_score_fails_and_names_the_first_image(verify, monkeypatch):
    right = distances._missed_mass
    monkeypatch.setattr(distances, "_missed_mass", lambda soft: right(soft) + 1e-5)  # Under 1e-7 of weighted F.
    done = verify()
    assert done.exit_code == 1 and "b.png: weighted_f is" in done.output


@pytest.mark.parametrize(
    ("function", "key"),
    [("surface_dice", "nsd"), ("boundary_iou", "boundary_iou"), ("lesion_recall", "lesion_recall")],
)
def test_a_planted_fault_in_a_score_on_request_fails(verify, monkeypatch, function, key):
    monkeypatch.setattr(scores, function, lambda truth, *_: 0.123 if truth.any() else None)
    done = verify("--also", key)
    assert done.exit_code == 1 and f"b.png: {key} is 0.123 here" in done.output


def test_a_planted_fault_in_the_mean_fails(verify, monkeypatch):
    monkeypatch.setattr(summary, "best_ratio", lambda sums: sums[:, 0] / 3)
    done = verify()
    assert done.exit_code == 1 and "over all images: dice" in done.output
