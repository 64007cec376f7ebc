"""Segmentation from files to scores."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from polyp_metrics.errors import InputError
from polyp_metrics.segmentation import score_segmentation

POLYP = np.zeros((20, 30), np.uint8)
POLYP[4:12, 6:16] = 255
HALF = POLYP * (np.arange(30) < 11)  # Dice 2/3
EMPTY = POLYP * 0

PUBLISHED = {
    "CVC-ClinicDB": (0.899, 0.849, 0.896, 0.936, 0.979, 0.009),
    "CVC-300": (0.871, 0.797, 0.843, 0.925, 0.972, 0.010),
    "CVC-ColonDB": (0.709, 0.640, 0.696, 0.819, 0.869, 0.045),
}


def lay_out(root, truth, predictions, **others):
    for folder, files in {"gt": truth, "pred": predictions, **others}.items():
        (root / folder).mkdir()
        for name, array in files.items():
            path = root / folder / (name if "." in name else f"{name}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(path)
    return root / "gt", root / "pred"


def command(*arguments):
    code = "from polyp_metrics.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_pranets_published_cells_are_reproduced_and_its_missing_maps_reported(real_data, tmp_path):
    folders = real_data / "polyps/test", real_data / "pranet-maps"
    refused = command("segment", *folders, "--protocol", "pranet")
    assert refused.returncode == 2 and "21 of 622" in refused.stderr
    command("segment", *folders, "--protocol", "pranet", "--missing", "skip", "--json", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())
    assert result["details"]["missing"] == [f"CVC-ColonDB__{number}" for number in range(77, 98)]
    for name, cells in PUBLISHED.items():
        keys = ("dice", "iou", "weighted_f", "s_measure", "e_measure_max", "mae")
        assert [result["groups"][name][key] for key in keys] == pytest.approx(cells, abs=0.0015)


@pytest.mark.parametrize(("protocol", "dice"), [("default", 0.905), ("soft", 0.902), ("max", 0.909), ("pooled", 0.946)])
def test_the_other_protocols_give_their_known_dice_on_clinicdb(real_data, protocol, dice):
    folders = real_data / "polyps/test/CVC-ClinicDB", real_data / "pranet-maps/CVC-ClinicDB"
    assert score_segmentation(*folders, protocol).summary["dice"] == pytest.approx(dice, abs=0.0005)


@pytest.mark.parametrize("protocol", ["default", "pranet", "soft", "max", "pooled"])
@pytest.mark.parametrize(("healthy", "polyp"), [("a", "b"), ("video-1/a", "video-2/b")])
def test_a_healthy_map_that_peaks_at_1_among_ordinary_maps_has_fpr_0(tmp_path, protocol, healthy, polyp):
    folders = lay_out(tmp_path, {healthy: EMPTY, polyp: POLYP}, {healthy: POLYP // 255, polyp: POLYP})
    summary = score_segmentation(*folders, protocol).summary
    assert (summary["fpr"], summary["fpr_healthy"], summary["alarm_rate"]) == (0, 0, 0)


def test_a_folder_that_never_exceeds_1_holds_labels_and_the_result_says_so(tmp_path):
    result = score_segmentation(*lay_out(tmp_path, {"x/a": POLYP, "y/a": POLYP}, {"x/a": HALF // 255, "y/a": POLYP}))
    assert (result.groups["x"]["dice"], result.groups["y"]["dice"]) == pytest.approx((2 / 3, 1))
    assert len(result.notes) == 1 and "x: no file exceeds 1" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a", HALF > 0),
        ("a", HALF.astype(np.uint16)),
        ("a", HALF.astype(np.uint16) * 257),
        ("a.tif", HALF / np.float32(255)),
    ],
)
def test_a_prediction_scores_alike_at_any_depth(tmp_path, name, stored):
    summary = score_segmentation(*lay_out(tmp_path, {"a": POLYP}, {name: stored})).summary
    assert (summary["dice"], summary["mae"]) == pytest.approx((2 / 3, 40 / 600))


@pytest.mark.parametrize(
    ("predictions", "dice", "note"),
    [
        ({"a": POLYP[::2, ::2]}, 1, "1 of 1 predictions were resized"),
        ({"a": POLYP // 3}, 0, "no prediction reaches the threshold"),
        ({"a": POLYP, "stray": POLYP}, 1, "stray.png"),
    ],
)
def test_anything_odd_about_the_predictions_is_said(tmp_path, predictions, dice, note):
    result = score_segmentation(*lay_out(tmp_path, {"a": POLYP}, predictions))
    assert result.summary["dice"] == pytest.approx(dice, abs=0.03)
    assert note in " ".join(result.notes)


def test_healthy_maps_that_look_stretched_are_pointed_out(tmp_path):
    result = score_segmentation(*lay_out(tmp_path, dict.fromkeys("abcde", EMPTY), dict.fromkeys("abcde", HALF)))
    assert "min-max stretched" in result.notes[0]


@pytest.mark.parametrize(
    ("missing", "n", "dice", "said"), [("skip", 1, 1, "skipped"), ("empty", 2, 0.5, "scored as empty")]
)
def test_a_missing_prediction_is_an_error_unless_a_flag_says_what_to_do(tmp_path, missing, n, dice, said):
    folders = lay_out(tmp_path, {"a": POLYP, "lost": POLYP}, {"a": POLYP})
    with pytest.raises(InputError, match="1 of 2 predictions are missing: lost"):
        score_segmentation(*folders)
    result = score_segmentation(*folders, missing=missing)
    assert [result.summary[key] for key in ("n", "n_missing", "dice")] == [n, 1, dice]
    assert f"{said}: lost" in result.notes[0]


@pytest.mark.parametrize(
    ("truth", "predictions"), [({}, {}), ({"a": POLYP}, {}), ({}, {"a": POLYP}), ({"a": POLYP}, {"b": POLYP})]
)
@pytest.mark.parametrize("missing", ["error", "empty", "skip"])
def test_no_files_or_none_that_pair_is_an_error_that_names_the_folders(tmp_path, truth, predictions, missing):
    folders = lay_out(tmp_path, truth, predictions)
    with pytest.raises(InputError) as raised:
        score_segmentation(*folders, missing=missing)
    assert all(str(folder) in str(raised.value) for folder in folders)


@pytest.mark.parametrize(
    ("truth", "predictions"),
    [
        (["masks/1", "images/1"], ["1"]),
        (["Ground Truth/p1.tif"], ["1"]),
        (["x/masks/1", "y/masks/1"], ["x/1", "y/1"]),
        (["x/1", "y/1"], ["x__1", "y__1"]),
        (["x/masks/1"], ["1"]),
    ],
)
def test_the_usual_layouts_pair(tmp_path, truth, predictions):
    result = score_segmentation(*lay_out(tmp_path, dict.fromkeys(truth, POLYP), dict.fromkeys(predictions, HALF)))
    assert (result.summary["n"], result.summary["dice"], result.notes) == (len(predictions), pytest.approx(2 / 3), ())


def test_one_flat_folder_never_stands_for_two_data_sets(tmp_path):
    with pytest.raises(InputError, match="pairs with a mask"):
        score_segmentation(*lay_out(tmp_path, {"x/1": POLYP, "y/1": POLYP}, {"1": POLYP}))


def test_a_copy_of_the_truth_among_the_predictions_is_never_scored_in_their_place(tmp_path):
    with pytest.raises(InputError, match="both directly and in gt"):
        score_segmentation(*lay_out(tmp_path, {"a": POLYP}, {"a": HALF, "gt/a": POLYP}))


def test_a_transposed_prediction_is_refused(tmp_path):
    with pytest.raises(InputError, match="swapped"):
        score_segmentation(*lay_out(tmp_path, {"a": POLYP}, {"a": POLYP.T}))


def test_videos_are_resampled_whole(tmp_path):
    names = [f"{video}/{frame}" for video in "xy" for frame in range(10)]
    folders = lay_out(tmp_path, dict.fromkeys(names, POLYP), {name: POLYP if "x" in name else EMPTY for name in names})
    assert score_segmentation(*folders, videos=True).summary["dice_ci"] == (0, 1)
    assert score_segmentation(*folders, intervals=True).summary["dice_ci"] == pytest.approx((0.27, 0.73), abs=0.05)


def test_a_comparison_is_paired_on_the_images_that_both_methods_have(tmp_path):
    truth = dict.fromkeys("abc", POLYP)
    folders = lay_out(tmp_path, truth, truth | {"c": EMPTY}, rival=dict.fromkeys("ab", HALF))
    dice = score_segmentation(*folders, compare=tmp_path / "rival", missing="skip").details["comparison"]["summary"][
        "dice"
    ]
    assert [dice[key] for key in ("n", "first", "second", "difference")] == pytest.approx([2, 1, 2 / 3, 1 / 3])


def test_the_command_prints_a_table_and_writes_json_and_scores_for_each_image(tmp_path):
    folders = lay_out(tmp_path, {"=a": POLYP, "b": POLYP}, {"=a": HALF, "b": POLYP})
    flags = ["--format", "csv", "--intervals", "--json", tmp_path / "r.json", "--per-image", tmp_path / "i.csv"]
    (row,) = csv.DictReader(command("segment", *folders, *flags).stdout.splitlines())
    assert [float(row[key]) for key in ("Dice", "Dice_low", "Dice_high")] == pytest.approx([5 / 6, 0, 1])
    assert json.loads((tmp_path / "r.json").read_text())["summary"]["dice"] == float(row["Dice"])
    images = list(csv.DictReader((tmp_path / "i.csv").read_text().splitlines()))
    assert [(image["name"], image["tp"], image["fn"]) for image in images] == [("'=a", "40", "40"), ("b", "80", "0")]


@pytest.mark.parametrize("table_format", ["text", "markdown", "latex"])
def test_the_command_prints_a_comparison(tmp_path, table_format):
    folders = lay_out(tmp_path, dict.fromkeys(["x/a", "y/a"], POLYP), dict.fromkeys(["x/a", "y/a"], HALF))
    done = command("segment", *folders, "--compare", folders[0], "--format", table_format)
    assert "-0.3333 [-" in done.stdout.replace("$", "")


def test_a_damaged_file_exits_2_with_one_message(tmp_path):
    folders = lay_out(tmp_path, {"a": POLYP}, {"a": POLYP})
    (folders[1] / "a.png").write_bytes(b"not an image")
    done = command("segment", *folders)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "a.png: not a readable" in done.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, polyp_metrics.cli; print(*{'numpy', 'cv2', 'scipy', 'jax', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
