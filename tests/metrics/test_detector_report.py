"""The report on detectors: its scores are those of `detect`, and it finds the flaws that were planted."""

import json
import zlib
from dataclasses import replace

import numpy as np
import planted
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import polyp_jax
from polyp_jax.benchmark.boxes import write_detections, write_true_boxes
from polyp_metrics.cli import app
from polyp_metrics.detection import DetectionProtocol, score_detection
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_mask, write_png
from polyp_metrics.robustness import score_robustness, write_report
from polyp_metrics.storage.manifest import hole_path, image_path, mask_path, read_manifest, write_manifest
from polyp_metrics.storage.variants import PAPER_VARIANTS

LADDERS = "real healthy control-fill control-move scale-30 scale-50 relocate-periphery defocus-1 defocus-5"
FEW = {name: PAPER_VARIANTS[name] for name in ("real", "healthy", "control", "size-30")}
SAME_AS_DETECT = ("tp", "fp", "fn", "precision", "recall", "f1", "ap50", "ap", "alarm_rate", "fp_per_frame")


@pytest.fixture(scope="module")
def ladders(tmp_path_factory):
    return planted.build(
        tmp_path_factory.mktemp("bench"), 10, {name: planted.VARIANTS[name] for name in LADDERS.split()}
    )


@pytest.fixture
def bench(tmp_path):
    """As the first release built it, with no boxes.json."""
    return planted.build(tmp_path / "bench", 6, FEW)


def boxes_of(mask):
    found = ndimage.find_objects(ndimage.label(mask, np.ones((3, 3)))[0])
    return np.array([[x.start, y.start, x.stop - x.start, y.stop - y.start, 0.9] for y, x in found]).reshape(-1, 5)


def boxing(segmenter):
    return lambda truth, path: boxes_of(segmenter(truth, path))


def erratic(truth, path):
    """Loose boxes, misses, and false boxes with scores on both sides of the threshold, some of them equal."""
    generator = np.random.default_rng(zlib.crc32(f"{path.parent.parent.name}/{path.name}".encode()))
    boxes = np.vstack([boxes_of(truth)[: generator.integers(5)], generator.uniform(5, 60, (generator.integers(3), 5))])
    boxes[:, :2] += generator.uniform(0, 6, (len(boxes), 2))
    boxes[:, 4] = generator.integers(1, 10, len(boxes)) / 10
    return boxes


def found_by(detector, bench):
    return {
        variant: {id: detector(read_mask(mask_path(bench, variant, id)), image_path(bench, variant, id)) for id in ids}
        for variant, ids in read_manifest(bench).kept_ids.items()
    }


def save(detector, bench, out):
    for variant, boxes in found_by(detector, bench).items():
        write_detections(out / f"{variant}.json", read_manifest(bench), boxes)
    return out


def detection(bench, folder, **options):
    return score_robustness(bench, {}, detectors={"m": folder}, **options).scores.details["detection"]


@pytest.mark.parametrize(
    ("segmenter", "kinds"),
    [
        (planted.perfect, []),
        (planted.blind_to_small, ["scale"]),
        (planted.blind_at_the_periphery, ["relocate"]),
        (planted.fails_under_blur, ["defocus"]),
    ],
)
def test_a_planted_flaw_is_the_only_weakness(ladders, tmp_path, segmenter, kinds):
    summary = detection(ladders, save(boxing(segmenter), ladders, tmp_path))["summary"]["m"]
    assert (summary["weaknesses"], summary["editor_harm"]) == (kinds, False)


def test_a_box_that_is_always_as_many_pixels_too_wide_has_a_drop_but_no_weakness(ladders, tmp_path):
    found = detection(ladders, save(boxing(planted.grown(4)), ladders, tmp_path))
    assert found["groups"]["m"]["scale-30"]["net_drop_f1"] > 0.5
    assert found["summary"]["m"]["weaknesses"] == []


@pytest.mark.parametrize("with_boxes", [False, True])
def test_every_score_is_what_detect_gives_for_the_variants_files(bench, tmp_path, with_boxes):
    if with_boxes:
        write_true_boxes(bench, read_manifest(bench))
    groups = detection(bench, save(erratic, bench, tmp_path / "m"), score_threshold=0.3)["groups"]["m"]
    for variant, ours in groups.items():
        for truth in ("masks", "boxes.json")[: 1 + with_boxes]:
            files = bench / variant / truth, tmp_path / "m" / f"{variant}.json"
            theirs = score_detection(*files, protocol=DetectionProtocol(score_threshold=0.3)).summary
            assert [ours[key] for key in SAME_AS_DETECT] == pytest.approx([theirs[key] for key in SAME_AS_DETECT])
    assert 0 < groups["real"]["ap"] < groups["real"]["ap50"] < 1 and groups["healthy"]["alarm_rate"] > 0


def test_a_drop_is_over_the_frames_that_both_kept_as_pycocotools_scores_them(bench, tmp_path):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    manifest, gone = read_manifest(bench), {("size-30", "f0"), ("control", "f1")}
    write_true_boxes(bench, manifest)
    save(erratic, bench, tmp_path / "m")
    samples = [replace(s, verdict="rejected") if (s.variant, s.id) in gone else s for s in manifest.samples]
    write_manifest(bench, replace(manifest, samples=tuple(samples)))

    def ap(variant, images):
        truth = coco.COCO(bench / variant / "boxes.json")
        results = truth.loadRes(json.loads((tmp_path / "m" / f"{variant}.json").read_text())["annotations"])
        peer = cocoeval.COCOeval(truth, results, "bbox")
        peer.params.imgIds = list(images)
        peer.evaluate(), peer.accumulate(), peer.summarize()
        return peer.stats[:2]

    ours = detection(bench, tmp_path / "m")["groups"]["m"]["size-30"]
    for kind, baseline, images in (("drop", "real", range(2, 7)), ("net_drop", "control", range(3, 7))):
        assert [ours[f"{kind}_ap"], ours[f"{kind}_ap50"]] == pytest.approx(ap(baseline, images) - ap("size-30", images))
        assert ours[f"n_{kind}"] == len(images)


def test_the_interval_of_recall_is_that_of_the_same_misses_by_a_segmenter_with_the_same_clusters(bench, tmp_path):
    def misses_two(truth, path):
        return truth & (path.parent.parent.name != "size-30" or path.stem not in ("f0", "f3"))

    (tmp_path / "videos.csv").write_text("frame,cluster\n" + "".join(f"f{i},v{min(i, 4)}\n" for i in range(6)))
    maps, boxes = planted.predict(bench, tmp_path / "maps", misses_two), save(boxing(misses_two), bench, tmp_path / "m")
    result = score_robustness(bench, {"m": maps}, detectors={"m": boxes}, clusters=tmp_path / "videos.csv")
    dice, ours = result.scores.groups["m"]["size-30"], result.scores.details["detection"]["groups"]["m"]["size-30"]
    assert (ours["drop_recall"], ours["drop_f1"]) == pytest.approx((2 / 6, 1 - 8 / 10))
    assert ours["net_drop_recall_ci"] == pytest.approx(dice["net_drop_ci"])
    assert "m as a detector" in write_report(result, tmp_path / "report").read_text()


def test_yolo_labels_coco_results_and_masks_made_elsewhere_give_the_same_scores(bench, tmp_path):
    def shy(truth, path):
        return planted.shifted(3, 2)(truth, path) & (path.stem != "f2")

    write_true_boxes(bench, read_manifest(bench))
    for variant, frames in found_by(boxing(shy), bench).items():
        (tmp_path / "yolo" / variant).mkdir(parents=True)
        (tmp_path / "results").mkdir(exist_ok=True)
        results = []
        for number, (id, boxes) in enumerate(frames.items(), start=1):
            for x, y, w, h, score in boxes.tolist():
                row = np.divide([x + w / 2, y + h / 2, w, h], np.tile(planted.SHAPE[::-1], 2))
                (tmp_path / "yolo" / variant / f"{id}.txt").write_text(f"0 {' '.join(map(str, row))} {score}\n")
                results.append({"image_id": number, "category_id": 1, "bbox": [x, y, w, h], "score": score})
        (tmp_path / "results" / f"{variant}.json").write_text(json.dumps(results))
    planted.predict(bench, tmp_path / "masks", shy)
    named = [f"--detector={name}={tmp_path / name}" for name in ("yolo", "results", "masks")]
    outcome = CliRunner().invoke(app, ["robustness", str(bench), *named, "--out", str(tmp_path / "report")])
    assert outcome.exit_code == 0 and "It finds 5 of 6 true boxes" in outcome.output, outcome.output
    groups = json.loads((tmp_path / "report/report.json").read_text())["details"]["detection"]["groups"]
    assert groups["yolo"] == groups["results"] == groups["masks"]
    assert groups["yolo"]["healthy"]["alarm_rate"] == 0
    assert len((tmp_path / "report/report.detectors.csv").read_text().splitlines()) == 1 + 3 * len(FEW)


def test_a_missing_variant_or_frame_is_an_error_and_not_a_miss(bench, tmp_path):
    folder = save(erratic, bench, tmp_path / "m")
    write_detections(folder / "control.json", read_manifest(bench), {"f1": np.zeros((0, 5))})
    with pytest.raises(InputError, match="no prediction for 5 frames of control"):
        detection(bench, folder)
    (folder / "control.json").unlink()
    with pytest.raises(InputError, match="no predictions for control"):
        detection(bench, folder)


def test_a_false_box_on_a_filled_hole_is_compared_with_the_same_place_untouched(tmp_path):
    bench = planted.build(tmp_path / "bench", 4, {name: PAPER_VARIANTS[name] for name in ("real", "sham")})
    hole = np.zeros(planted.SHAPE, bool)
    hole[:10, :10] = True
    for index in range(4):
        write_png(hole_path(bench, "sham", f"f{index}"), hole)

    def reacts(truth, path):
        inside = path.stem == "f0" or (path.parent.parent.name == "sham" and path.stem != "f3")
        return np.vstack([boxes_of(truth), [2 if inside else 8, 2, 6, 6, 0.5]])

    sham = detection(bench, save(reacts, bench, tmp_path / "m"))["groups"]["m"]["sham"]
    assert [sham[f"{key}_alarm_rate"] for key in ("hole", "untouched", "net")] == [0.75, 0.25, 0.5]


def test_a_mask_that_an_edit_cuts_in_two_makes_no_weakness(bench, tmp_path):
    folder = save(boxing(planted.perfect), bench, tmp_path / "m")
    for path in (bench / "size-30/masks").iterdir():
        mask = read_mask(path).copy()
        mask[int(ndimage.center_of_mass(mask)[0])] = False
        write_png(path, mask)
    result = score_robustness(bench, {}, detectors={"m": folder})
    assert result.scores.details["detection"]["summary"]["m"]["weaknesses"] == []
    assert any("In 6 samples, the edit changed the number of true boxes" in note for note in result.scores.notes)


@pytest.mark.parametrize("with_boxes", [False, True])
def test_a_speck_is_a_polyp_with_a_warning_unless_it_is_left_out(bench, tmp_path, with_boxes):
    folder, path = save(boxing(planted.perfect), bench, tmp_path / "m"), mask_path(bench, "size-30", "f0")
    mask = read_mask(path).copy()
    mask[0, :3] = True
    write_png(path, mask)
    if with_boxes:
        write_true_boxes(bench, read_manifest(bench))
    for min_area, drop, warned in ((3, 1 / 7, True), (4, 0, False)):
        details = score_robustness(bench, {}, detectors={"m": folder}, min_area=min_area).scores.details
        assert details["detection"]["groups"]["m"]["size-30"]["drop_recall"] == pytest.approx(drop)
        assert any("specks" in caution for caution in details["cautions"]) == warned


def test_predict_continues_and_never_mixes_two_models(bench, tmp_path):
    calls, out = [], tmp_path / "m"

    def finder(frame, x=1):
        calls.append(1)
        return [[x, 2, 30, 40, 0.5]]

    polyp_jax.predict(bench, out, detector=finder)
    before = (out / "control.json").read_bytes()
    (out / "control.json").unlink()
    polyp_jax.predict(bench, out, detector=finder)
    assert (len(calls), (out / "control.json").read_bytes()) == (24 + 5 + 6, before)
    with pytest.raises(InputError, match="now gives other boxes"):
        polyp_jax.predict(bench, out, detector=lambda frame: finder(frame, 9))
    with pytest.raises(InputError, match="holds predictions made with"):
        polyp_jax.predict(bench, out, segmenter=lambda frame: frame[..., 0] > 0)
    with pytest.raises(InputError, match="not both"):
        polyp_jax.predict(bench, out, segmenter="unet", detector=finder)


def test_run_goes_from_frames_to_a_report_on_a_detector_alone(tmp_path):
    data = planted.build(tmp_path / "shapes", 3, {"real": FEW["real"]}) / "real"
    (tmp_path / "mine.py").write_text("def find(frame):\n    return [[60, 50, 50, 50, 0.2]]\n")
    options = {"variants": "defocus-1", "editor": "paste", "score_threshold": 0.1}
    result = polyp_jax.run(data, tmp_path / "out", detectors=f"{tmp_path}/mine.py:find,name=a&b", **options)
    real = result.scores.details["detection"]["groups"]["a&b"]["real"]
    assert (result.scores.groups, real["tp"] + real["fp"]) == ({}, 3)
    assert result.scores.details["provenance"]["detectors"]["a&b"]["kind"] == "function"
    truth = json.loads((tmp_path / "out/benchmark/defocus-1/boxes.json").read_text())["annotations"]
    masks = [read_mask(data / "masks" / f"f{index}.png") for index in range(3)]
    assert [each["bbox"] for each in truth] == [boxes_of(mask)[0, :4].tolist() for mask in masks]
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>a&amp;b</b>" in page and "each segmenter" not in page
