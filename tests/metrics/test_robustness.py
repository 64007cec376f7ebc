import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_mask, write_png
from polyp_metrics.robustness import findings, score_robustness, write_report
from polyp_metrics.robustness.wording import ranking
from polyp_metrics.storage import manifest as manifests
from polyp_metrics.storage.manifest import Manifest, PolypMove, Sample, Settings, Source, image_path, mask_path
from polyp_metrics.storage.votes import Ballot, Vote, ballot_path, write_ballot

# The source polyp is a 20 x 20 square. Against it, the control scores 2*380/800, the larger square 2*400/976 and the
# moved one 2*320/800.
BOXES = {
    "real": (10, 10, 20),
    "healthy": (0, 0, 0),
    "control": (11, 10, 20),
    "size-20": (8, 8, 24),
    "position-20": (14, 10, 20),
}
MOVES = {"size-20": (1.2, (0.0, 0.0)), "position-20": (1.0, (0.2, 0.0))}
SIZE_DROP = 1 - 800 / 976


def square(x, y, side):
    mask = np.zeros((40, 50), bool)
    mask[y : y + side, x : x + side] = True
    return mask


def build(bench, frames=3, healthy=0, rejected=(), same_picture=False):
    sources, samples = [], []
    for index in range(frames + healthy):
        name, polyp = f"f{index}", index < frames
        sources.append(Source(name, f"set{index % 2}", f"{name}.png", name, 50, 40, int(polyp), 0.2 * polyp, False))
        for variant, box in BOXES.items() if polyp else [("real", (0, 0, 0))]:
            if (variant, name) in rejected:
                samples.append(Sample(name, variant, 0, "rejected", "left the view"))
                continue
            moves = (
                [PolypMove((10, 10, 20, 20), *MOVES[variant], ((1, 0, 0), (0, 1, 0)), False)]
                if variant in MOVES
                else []
            )
            samples.append(Sample(name, variant, 0, transform=tuple(moves)))
            write_png(image_path(bench, variant, name), np.full((40, 50, 3), 0 if same_picture else index, np.uint8))
            write_png(mask_path(bench, variant, name), square(*box))
    notes = ("These frames are synthetic.",)
    manifests.write_manifest(
        bench,
        Manifest(Settings(7, "abc123", 1), tuple(BOXES), tuple(sources), tuple(samples), True, notes),
    )
    return bench


def predict(bench, out, segmenter):
    for path in bench.glob("*/masks/*.png"):
        variant = path.parent.parent.name
        write_png(out / variant / path.name, segmenter(variant, path.stem, read_mask(path)))
    return out


def perfect(variant, name, truth):
    return truth


def stuck(variant, name, truth):
    return square(*BOXES["real"])


def score(tmp_path, segmenter, **options):
    bench = build(tmp_path / "bench", **options)
    return score_robustness(bench, {"m": predict(bench, tmp_path / "m", segmenter)})


def command(*arguments):
    code = "from polyp_metrics.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, "robustness", *map(str, arguments)], capture_output=True, text=True
    )


def test_a_perfect_segmenter_drops_nothing_and_raises_no_alarm(tmp_path):
    groups = score(tmp_path, perfect).scores.groups["m"]
    for variant in ("control", "size-20", "position-20"):
        assert [groups[variant][key] for key in ("dice", "drop", "net_drop")] == [1, 0, 0]
    assert [groups["healthy"][key] for key in ("n", "dice", "drop", "fpr", "alarm_rate")] == [3, None, None, 0, 0]
    assert groups["healthy"]["alarm_rate_ci"] == pytest.approx(tuple(binomtest(0, 3).proportion_ci()))


def test_a_segmenter_stuck_on_the_source_mask_drops_what_was_worked_by_hand(tmp_path):
    result = score(tmp_path, stuck)
    groups, summary = result.scores.groups["m"], result.scores.summary["m"]
    assert groups["control"]["drop"] == pytest.approx(0.05)
    assert groups["size-20"]["drop"] == pytest.approx(SIZE_DROP)
    assert groups["position-20"]["drop"] == pytest.approx(0.2)
    assert groups["position-20"]["net_drop"] == pytest.approx(0.15)
    assert (groups["healthy"]["fpr"], groups["healthy"]["alarm_rate"]) == pytest.approx((400 / 2000, 1))
    assert summary["mean_drop"] == pytest.approx((SIZE_DROP + 0.2) / 2)
    assert summary["mean_net_drop"] == pytest.approx((SIZE_DROP + 0.2) / 2 - 0.05)
    assert summary["paper_average"] == pytest.approx((SIZE_DROP + 0.2 + 0.05) / 3)
    assert (summary["worst_edit"], summary["worst_drop_verdict"]) == ("position-20", "too few frames")
    assert findings(result)["m"][1] == "Weaknesses: none found, but there are too few frames to tell."


def test_a_drop_is_taken_over_the_frames_that_the_variant_kept(tmp_path):
    def blind_to_f0(variant, name, truth):
        return truth & (name != "f0")

    result = score(tmp_path, blind_to_f0, rejected={("size-20", "f0"), ("control", "f1")}).scores
    assert result.groups["m"]["real"]["dice"] == pytest.approx(2 / 3)
    assert [result.groups["m"]["size-20"][key] for key in ("n", "drop", "n_net_drop", "net_drop")] == [2, 0, 1, 0]
    assert any("Rejected edits: 2" in note for note in result.notes)


def test_a_variant_with_every_sample_rejected_has_no_scores_and_still_a_report(tmp_path):
    result = score(tmp_path, stuck, frames=1, rejected={("size-20", "f0"), ("control", "f0")})
    stored = json.loads(write_report(result, tmp_path / "out").with_suffix(".json").read_text())
    assert [stored["groups"]["m"]["size-20"][key] for key in ("n", "dice", "drop", "drop_ci")] == [0, None, None, None]
    assert stored["summary"]["m"]["mean_drop"] == pytest.approx(0.2)
    assert stored["summary"]["m"]["paper_average"] is None


@pytest.mark.parametrize("empty", [["healthy"], ["size-20", "position-20"], list(BOXES)[1:]])
def test_the_report_says_which_variants_kept_nothing_and_why(tmp_path, empty):
    bench = build(tmp_path / "bench", rejected={(variant, f"f{index}") for variant in empty for index in range(3)})
    folders = {s.__name__: predict(bench, tmp_path / s.__name__, s) for s in (perfect, stuck)}
    result = score_robustness(bench, folders)
    page = write_report(result, tmp_path / "out").read_text()
    assert re.findall(r"No (\S+) sample was kept.*because: left the view", page) == empty
    assert ("false alarms were not measured" in page) == ("healthy" in empty)
    assert (result.scores.summary["stuck"]["mean_drop"] is None) == ("size-20" in empty)
    for path in (tmp_path / "out").iterdir():
        assert not re.search(r"\b(nan|NaN|None)\b", re.sub(r'base64,[^"]*|None found', "", path.read_text())), path.name


def test_a_real_healthy_frame_is_scored_under_fpr_and_not_under_dice(tmp_path):
    real = score(tmp_path, stuck, healthy=1).scores.groups["m"]["real"]
    assert [real[key] for key in ("n", "n_healthy", "dice", "fpr_healthy", "alarm_rate")] == [4, 1, 1, 0.2, 1]


def test_a_benchmark_of_healthy_frames_alone_gets_a_report(tmp_path):
    result = score(tmp_path, stuck, frames=0, healthy=2)
    assert result.scores.summary["m"]["dice"] is None
    assert "real, no polyp" in write_report(result, tmp_path / "out").read_text()


def test_faint_maps_in_the_healthy_folder_are_not_taken_for_labels(tmp_path):
    def faint(variant, name, truth):
        return np.where(truth, 255, 1).astype(np.uint8)

    assert score(tmp_path, faint).scores.groups["m"]["healthy"]["fpr"] == 0


def test_labels_are_read_as_labels_and_the_result_says_so(tmp_path):
    result = score(tmp_path, lambda variant, name, truth: truth.astype(np.uint8)).scores
    assert result.groups["m"]["real"]["dice"] == 1
    assert any("0/1 labels" in note for note in result.notes)


def test_labels_in_one_variant_among_maps_are_pointed_out(tmp_path):
    result = score(tmp_path, lambda variant, name, truth: truth.astype(np.uint8) if variant == "size-20" else truth)
    assert any("3 predictions hold low levels such as 1" in note for note in result.scores.notes)
    assert result.scores.groups["m"]["size-20"]["dice"] == 1


def test_a_segmenter_near_zero_on_real_frames_gets_a_warning(tmp_path):
    notes = score(tmp_path, lambda variant, name, truth: ~truth).scores.notes
    assert any("wrong preprocessing" in note for note in notes)


def test_copies_of_one_frame_are_resampled_as_one(tmp_path):
    result = score(tmp_path, stuck, same_picture=True).scores
    assert result.protocol["intervals"]["units"] == 1
    assert result.groups["m"]["size-20"]["drop_ci"] is None


def test_clusters_widen_the_interval_of_frames_that_fail_together(tmp_path):
    def blind_to_one_video(variant, name, truth):
        return truth & (variant == "real" or int(name[1:]) >= 6)

    alone = score(tmp_path, blind_to_one_video, frames=24).scores
    (tmp_path / "videos.csv").write_text("frame,cluster\n" + "".join(f"f{i},v{i // 6}\n" for i in range(24)))
    grouped = score_robustness(tmp_path / "bench", {"m": tmp_path / "m"}, clusters=tmp_path / "videos.csv").scores
    assert alone.groups["m"]["size-20"]["drop_ci"][0] > 0 > grouped.groups["m"]["size-20"]["drop_ci"][0]
    assert (alone.summary["m"]["worst_drop_verdict"], grouped.summary["m"]["worst_drop_verdict"]) == (
        "beyond noise",
        "too few frames",
    )
    assert [any("independent" in note for note in result.notes) for result in (alone, grouped)] == [True, False]


def test_segmenters_are_compared_on_the_same_frames(tmp_path):
    bench = build(tmp_path / "bench", frames=12)
    folders = {s.__name__: predict(bench, tmp_path / s.__name__, s) for s in (perfect, stuck)}
    result = score_robustness(bench, folders)
    (pair,) = result.scores.details["comparisons"]
    assert ranking(result) == "The segmenters are not ranked, because a control costs stuck too much."
    assert pair["mean_net_drop"] == pytest.approx(0.05 - (SIZE_DROP + 0.2) / 2)
    assert (pair["dice"], pair["dice_p_value"]) == (0, 1)
    assert pair["mean_drop"] == pytest.approx(-(SIZE_DROP + 0.2) / 2)
    assert pair["mean_drop_p_value"] < 0.005


def test_breakdowns_split_the_frames_by_data_set(tmp_path):
    def stuck_on_set1(variant, name, truth):
        return stuck(variant, name, truth) if name == "f1" else truth

    by_set = score(tmp_path, stuck_on_set1).scores.details["breakdowns"]["m"]["dataset"]
    assert (by_set["set0"]["n"], by_set["set0"]["mean_drop"]) == (2, 0)
    assert (by_set["set1"]["n"], by_set["set1"]["mean_drop"]) == (1, pytest.approx((SIZE_DROP + 0.2) / 2))


@pytest.mark.parametrize("control", [True, False])
def test_a_loss_on_shrunk_polyps_is_not_hidden_by_a_gain_on_enlarged_ones(tmp_path, control):
    bench = build(tmp_path / "bench", frames=2, rejected=[] if control else [("control", "f0")])
    stored = manifests.read_manifest(bench)
    samples = tuple(
        replace(s, transform=(replace(s.transform[0], scale=0.8),)) if (s.variant, s.id) == ("size-20", "f0") else s
        for s in stored.samples
    )
    manifests.write_manifest(bench, replace(stored, samples=samples))

    def needs_a_large_polyp(variant, name, truth):
        return truth & ((variant == "size-20") == (name == "f1"))

    result = score_robustness(bench, {"m": predict(bench, tmp_path / "m", needs_a_large_polyp)})
    assert result.scores.groups["m"]["size-20"]["drop"] == 0
    split = result.scores.details["directions"]["m"]
    assert [(side["n"], side["drop"]) for side in (split["shrunk"], split["enlarged"])] == [(1, 1), (1, -1)]
    assert split["shrunk"]["net_drop"] == (1 if control else None)
    table = re.search(r'<table id="directions".*?</table>', write_report(result, tmp_path / "out").read_text(), re.S)[0]
    assert re.search(r"shrunk.*>1\.000.*enlarged.*>-1\.000", table, re.S)


def test_a_prompted_segmenter_needs_no_healthy_predictions_and_has_no_fpr(tmp_path):
    bench = build(tmp_path / "bench")
    shutil.rmtree(predict(bench, tmp_path / "sam", stuck) / "healthy")
    result = score_robustness(bench, {"sam": tmp_path / "sam"}, prompted=["sam"], provenance={"sam": {"hash": "f00d"}})
    assert {scores["fpr"] for scores in result.scores.groups["sam"].values()} == {None}
    assert "f00d" in write_report(result, tmp_path / "out").read_text()


def test_a_missing_prediction_is_an_error_that_lists_it(tmp_path):
    bench = build(tmp_path / "bench")
    (predict(bench, tmp_path / "m", perfect) / "size-20" / "f1.png").unlink()
    with pytest.raises(InputError, match=r"1 of 15 predictions are missing: size-20/f1\.png"):
        score_robustness(bench, {"m": tmp_path / "m"})


def test_a_benchmark_with_no_real_samples_is_refused(tmp_path):
    bench = build(tmp_path / "bench")
    manifest = manifests.read_manifest(bench)
    manifests.write_manifest(
        bench, replace(manifest, samples=tuple(s for s in manifest.samples if s.variant != "real"))
    )
    with pytest.raises(InputError, match="no `real` samples"):
        score_robustness(bench, {"m": tmp_path})


def test_the_command_writes_files_in_which_names_stay_text(tmp_path):
    bench = build(tmp_path / "bench")
    folder, out = predict(bench, tmp_path / "lr=1", stuck), tmp_path / "out"
    done = command(bench, f"<b>x={folder}", f"=1+1={folder}", f"[red]$a_b={folder}", "--out", out)
    assert done.returncode == 0, done.stderr
    assert "[red]$a_b" in done.stdout and "These frames are synthetic." in done.stderr

    page = (out / "report.html").read_text()
    assert "<b>x" not in page and "&lt;b&gt;x" in page
    assert page.index("These frames are synthetic.") < page.index("<table")
    assert page.count('src="') == page.count('src="data:') > 10 and "href=" not in page
    stored = json.loads((out / "report.json").read_text())
    assert stored["schema"] == 1 and list(stored["groups"]) == ["<b>x", "=1+1", "[red]$a_b"]
    assert stored["groups"]["=1+1"]["position-20"]["drop"] == pytest.approx(0.2)
    rows = list(csv.DictReader((out / "report.csv").read_text().splitlines()))
    assert [float(r["drop"]) for r in rows if (r["segmenter"], r["variant"]) == ("'=1+1", "control")] == pytest.approx(
        [0.05]
    )
    assert r"{[}red{]}\$a\_b" in (out / "report.tex").read_text()


def test_an_edit_that_any_curator_rejects_is_left_out(tmp_path):
    bench = build(tmp_path / "bench")
    folder = predict(bench, tmp_path / "m", lambda variant, name, truth: truth & ((variant, name) != ("size-20", "f0")))
    assert score_robustness(bench, {"m": folder}).scores.groups["m"]["size-20"]["drop"] == pytest.approx(1 / 3)
    for rater, answer in (("A", "keep"), ("B", "reject")):
        votes = Vote("f0", "size-20", answer), Vote("f1", "size-20", "keep")
        write_ballot(ballot_path(bench, rater, "curate"), Ballot(rater, "curate", Settings(7, "abc123", 1), votes))
    scores = score_robustness(bench, {"m": folder}).scores
    assert (scores.groups["m"]["size-20"]["n"], scores.groups["m"]["size-20"]["drop"]) == (2, 0)
    assert scores.details["rejected"] == [{"variant": "size-20", "reason": "rejected in review", "n": 1}]
    assert "Curated by A, B: 2 of 12 edits seen, and 1 left out: size-20/f0." in scores.notes


@pytest.mark.parametrize(
    ("argument", "cause"), [("nameless", "expected NAME=DIR"), ("m=absent", "absent: no such folder")]
)
def test_the_command_exits_2_with_one_message(tmp_path, argument, cause):
    done = command(build(tmp_path / "bench"), argument, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr and not (tmp_path / "out").exists()


def test_a_sham_is_scored_in_its_hole_beside_the_same_hole_untouched(tmp_path):
    bench = build(tmp_path / "bench", frames=4)
    stored = manifests.read_manifest(bench)
    shutil.copytree(bench / "real", bench / "sham")
    for source in stored.sources:
        write_png(manifests.hole_path(bench, "sham", source.id), square(35, 0, 10))
    shams = tuple(Sample(source.id, "sham", 0) for source in stored.sources)
    with_sham = replace(stored, variants=(*BOXES, "sham"), definitions={}, samples=stored.samples + shams)
    manifests.write_manifest(bench, with_sham)

    def jumpy(variant, name, truth):
        in_hole = name == "f0" or (variant == "sham" and name != "f3")
        return truth | square(0, 35, 3) | square(36, 1, 5 * in_hole)

    result = score_robustness(bench, {"m": predict(bench, tmp_path / "m", jumpy)})
    sham = result.scores.groups["m"]["sham"]
    assert (sham["n"], sham["dice"], sham["drop"]) == (4, None, None)
    assert (sham["alarm_rate"], sham["untouched_alarm_rate"], sham["net_alarm_rate"]) == (0.75, 0.25, 0.5)
    assert (sham["fpr"], sham["untouched_fpr"]) == (3 * 25 / 400, 25 / 400)
    assert "3 of 4 fills on healthy tissue, and 1 of" in findings(result)["m"][-1]
    assert "real, in the same hole" in write_report(result, tmp_path / "out").read_text()


def test_kept_samples_are_counted_for_whole_and_cut_polyps_apart(tmp_path):
    bench = build(tmp_path / "bench", frames=5, rejected=[("size-20", "f0")])
    stored = manifests.read_manifest(bench)
    sources = tuple(replace(source, cut=source.id in ("f0", "f1")) for source in stored.sources)
    manifests.write_manifest(bench, replace(stored, sources=sources))
    result = score_robustness(bench, {"m": predict(bench, tmp_path / "m", perfect)})
    kept = {(entry["variant"], entry["polyps"]): entry for entry in result.scores.details["kept"]}
    assert [(kept["size-20", kind]["n"], kept["size-20", kind]["kept"]) for kind in ("whole", "cut")] == [
        (3, 3),
        (2, 1),
    ]
    assert kept["size-20", "cut"]["scale_change"] == pytest.approx(0.2)
    assert kept["position-20", "whole"]["shift"] == pytest.approx(0.2)


def test_a_manifest_that_lists_only_names_gives_the_same_scores(tmp_path):
    result, path = score(tmp_path, stuck), tmp_path / "bench/manifest.json"
    stored = json.loads(path.read_text())
    del stored["definitions"]
    path.write_text(json.dumps(stored | {"version": 1}))
    assert score_robustness(path.parent, {"m": tmp_path / "m"}).scores.groups == result.scores.groups


def test_a_sample_of_a_variant_that_is_not_listed_is_refused(tmp_path):
    stored = manifests.read_manifest(bench := build(tmp_path / "bench"))
    manifests.write_manifest(bench, replace(stored, samples=(*stored.samples, Sample("f0", "blur-3", 0))))
    with pytest.raises(InputError, match=r"damaged file: .*blur-3"):
        score_robustness(bench, {"m": tmp_path})


def test_the_command_gives_drops_in_other_scores_in_their_own_direction(tmp_path):
    bench, out = build(tmp_path / "bench"), tmp_path / "out"
    done = command(
        bench, f"m={predict(bench, tmp_path / 'm', stuck)}", "--score", "iou", "--score", "hd95", "--out", out
    )
    assert done.returncode == 0, done.stderr
    moved = json.loads((out / "report.json").read_text())["groups"]["m"]["position-20"]
    assert [moved[key] for key in ("drop_iou", "drop_hd95", "net_drop_hd95")] == pytest.approx([1 - 320 / 480, 4, 3])
    assert "HD95" in done.stdout


def test_segmenters_are_compared_where_both_have_a_value_and_a_note_counts_the_rest(tmp_path):
    bench = build(tmp_path / "bench")
    folders = {
        "a": predict(bench, tmp_path / "a", lambda variant, name, truth: truth & (name != "f0")),
        "b": predict(bench, tmp_path / "b", lambda variant, name, truth: truth if name == "f0" else square(10, 10, 20)),
    }
    scores = score_robustness(bench, folders, extra_scores=["hd95"]).scores
    assert scores.groups["b"]["position-20"]["drop_hd95"] == pytest.approx(8 / 3)
    gap = scores.details["comparisons"][0]["mean_drop_hd95"]
    assert gap == pytest.approx(-1.5 * scores.summary["b"]["mean_drop_hd95"])
    assert "a: HD95 leaves out 4 of 12 polyp samples, whose prediction is empty." in scores.notes
