import numpy as np
import pytest

from polyp_jax import sweep
from polyp_jax.adapters.segmenters import ModelUnderTest
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.storage.results import read_result


@pytest.fixture
def swept(tmp_path, random_editor):
    """A 20 px square, and a segmenter that always returns it."""

    def call(left=40, **options):
        mask = np.zeros((96, 120), bool)
        mask[40:60, left : left + 20] = True
        write_png(tmp_path / "mask.png", mask)
        write_png(tmp_path / "frame.png", np.full((96, 120, 3), (190, 110, 90), np.uint8))
        stuck = ModelUnderTest("$\\stuck$", "function", "", None, {}, lambda _: mask.astype(np.uint8) * 255)
        files = tmp_path / "frame.png", tmp_path / "mask.png", tmp_path / "out"
        result = sweep(*files, segmenters=stuck, model=random_editor, **options)
        return result, {label: scores["dice"] for label, scores in result.groups[stuck.name].items()}

    return call


def test_a_stuck_segmenter_scores_what_was_worked_by_hand(swept, tmp_path):
    _, dice = swept(scales=[0.5, 1, 2])
    assert dice == pytest.approx({"real": 1, "scale 0.5": 200 / 500, "scale 1": 1, "scale 2": 800 / 2000})
    result, dice = swept(shifts=[(0.25, 0), (0, -0.5)])
    assert dice == pytest.approx({"real": 1, "shift 0.25 0": 0.75, "shift 0 -0.5": 0.5})
    assert read_result(tmp_path / "out/sweep.json").groups == result.groups
    assert read_frame(tmp_path / "out/sweep.png").shape[1] > 3 * 320


def test_a_shift_that_would_expose_a_cut_side_is_left_out_and_named(swept):
    result, dice = swept(left=0, shifts=[(0.5, 0), (0, 0.5)])
    assert list(dice) == ["real", "shift 0 0.5"]
    assert "shift 0.5 0: the view's edge cuts the polyp" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scales": [1], "shifts": [(0, 0)]}, "not both"), ({"scales": []}, "1 to 50"), ({"scales": [20]}, "a factor")],
)
def test_bad_amounts_are_refused(swept, options, message):
    with pytest.raises(InputError, match=message):
        swept(**options)
