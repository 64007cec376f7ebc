"""The report finds the flaws that were planted, and only those."""

import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import planted
import pytest
from scipy import ndimage

from polyp_metrics.formats.images import write_png
from polyp_metrics.robustness import RobustnessResult, findings, score_robustness, write_report
from polyp_metrics.robustness.clusters import FrameClusters
from polyp_metrics.robustness.outlines import outline_error, rings_of
from polyp_metrics.robustness.significance import judge_losses
from polyp_metrics.robustness.tables import variant_table
from polyp_metrics.robustness.wording import doubts, ranking
from polyp_metrics.storage.manifest import mask_path, read_manifest, write_manifest


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return planted.build(tmp_path_factory.mktemp("bench"), frames=10)


@pytest.fixture
def score(bench, tmp_path):
    def score(bench=bench, **segmenters):
        folders = {name: planted.predict(bench, tmp_path / name, each) for name, each in segmenters.items()}
        return score_robustness(bench, folders)

    return score


def failing_on(*variants, frames=None):
    def segment(truth, path):
        return truth & (path.parent.parent.name not in variants or (frames is not None and path.stem not in frames))

    return segment


def dice(truth, predicted):
    return 2 * (truth & predicted).sum() / (truth.sum() + predicted.sum())


def disc(radius, centre=(150, 150)):
    return np.hypot(*(np.indices((300, 340)) - np.array(centre)[:, None, None])) <= radius


@pytest.mark.parametrize(
    ("flaw", "kind", "start"),
    [
        (planted.blind_to_small, "scale", "scale-30"),
        (planted.blind_at_the_periphery, "relocate", "relocate-periphery"),
        (planted.fails_under_blur, "defocus", "defocus-3"),
    ],
)
def test_a_planted_flaw_is_the_first_weakness_with_the_level_at_which_it_begins(score, flaw, kind, start):
    result = score(m=lambda truth, path: planted.grown(2)(flaw(truth, path), path))
    summary, first = result.scores.summary["m"], result.scores.details["diagnoses"]["m"]["weaknesses"][0]
    assert (summary["weaknesses"][0], summary["editor_harm"]) == (kind, False)
    assert set(summary["weaknesses"]) <= {kind, "hide"} if kind == "scale" else summary["weaknesses"] == [kind]
    assert [level["variant"] for level in first["breaks_at"]] == [start]
    assert first["worst"]["missed_rate"] > 0.8 > 0.2 > first["worst"]["baseline_missed_rate"]
    rebuilt = RobustnessResult(
        result.scores, result.bench, result.manifest, result.pixels, result.folders, result.units
    )
    assert findings(rebuilt) == findings(result)
    assert f"Weakness 1, {kind}: it breaks at {start}" in findings(result)["m"][1]


def test_a_constant_outline_error_is_no_weakness_though_its_net_drop_is_large(score):
    result = score(perfect=planted.perfect, grown=planted.grown(6), square=planted.grown(9, cv2.MORPH_RECT))
    for name, summary in result.scores.summary.items():
        assert (summary["weaknesses"], summary["editor_harm"]) == ([], False)
        adjusted = [each["adjusted_drop"] for each in result.scores.groups[name].values() if each["adjusted_drop"]]
        assert np.abs([0, *adjusted]).max() < 0.02
    groups = result.scores.groups["grown"]
    assert groups["scale-30"]["net_drop"] > 0.2 and groups["hide-5"]["net_drop"] > 0.1 > 0 > groups["scale-200"]["drop"]
    split = result.scores.details["directions"]["grown"]
    assert [side["adjusted_drop"] for side in split.values()] == pytest.approx([0, 0], abs=0.003)
    assert doubts(result) == []


def test_an_error_that_grows_with_the_polyp_is_no_weakness_since_dice_does_not_fall(score):
    def misses_a_third(truth, path):
        return truth & (np.cumsum(truth).reshape(truth.shape) > truth.sum() / 3)

    def thin_in_proportion(truth, path):
        depth = ndimage.distance_transform_edt(truth)
        return depth > np.quantile(depth[truth], 0.3) if truth.any() else truth

    result = score(third=misses_a_third, thin=thin_in_proportion).scores
    assert result.groups["thin"]["scale-200"]["adjusted_drop"] > 0.05
    assert [each["weaknesses"] for each in result.summary.values()] == [[], []]


@pytest.mark.parametrize("radius", [9, 20, 80])
@pytest.mark.parametrize(
    "error",
    [
        planted.grown(1),
        planted.grown(12),
        planted.grown(-3),
        planted.shifted(7, -5),
        lambda truth, path: planted.shifted(0, 6)(planted.grown(3)(truth, path), path),
        lambda truth, path: truth | disc(20, (30, 300)),
        lambda truth, path: truth & False,
        lambda truth, path: truth | True,
    ],
)
def test_an_error_carried_to_another_size_costs_what_it_really_costs_there(error, radius):
    source, other = disc(40), disc(radius)
    carried = outline_error(rings_of(source), error(source, None)).dice_on(rings_of(other))
    assert carried == pytest.approx(dice(other, error(other, None)), abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_any_error_carried_to_its_own_mask_gives_its_own_dice(seed):
    generator = np.random.default_rng(seed)
    truth, predicted = ndimage.gaussian_filter(generator.normal(size=(2, 90, 120)), (0, 9, 9)) > 0.02
    rings = rings_of(truth)
    assert outline_error(rings, predicted).dice_on(rings) == pytest.approx(dice(truth, predicted))


def test_the_p_value_of_a_loss_is_the_share_of_sign_flips_that_are_as_large():
    clusters = FrameClusters({f"f{i}": i for i in range(8)})
    columns = [{f"f{i}": float(i < failures) for i in range(8)} for failures in (0, 3, 8)]
    verdicts = judge_losses(columns, ["real"] * 3, clusters)
    assert [(each.alone, each.among_all) for each in verdicts] == [(1, False), (1 / 8, False), (1 / 256, True)]


@pytest.mark.parametrize(
    ("failures", "elsewhere", "rescued", "found"),
    [(3, 0, 0, True), (2, 0, 0, False), (3, 15, 0, False), (3, 0, 1, False)],
)
def test_three_outright_failures_stand_out_in_a_model_that_is_steady_elsewhere(failures, elsewhere, rescued, found):
    table = np.zeros((14, 60))
    table[:failures, 0], table[13, 0] = 1, -rescued
    for frame in range(3):
        table[frame, 1 + 15 * frame :][:elsewhere] = 1
    clusters = FrameClusters({f"f{i}": i for i in range(14)})
    first, *_ = judge_losses([dict(zip(clusters.of_frame, c, strict=True)) for c in table.T], ["real"] * 60, clusters)
    assert first.among_all == found and (not found or first.alone == pytest.approx(60**-3))


@pytest.mark.parametrize("frames", [10, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("miss", "uneven"), [(0.1, False), (0, True), (0.05, True)])
def test_chance_alone_stands_out_in_at_most_5_per_cent_of_seeds(frames, miss, uneven):
    clusters, levels, seeds, found = FrameClusters({f"f{i}": i for i in range(frames)}), 40, 100, 0
    for seed in range(seeds):
        generator = np.random.default_rng(seed)
        spread = np.where(uneven & (np.arange(levels + 1) > levels - 4), 0.15, 0.03)
        scores = generator.normal(0.8, spread, (frames, levels + 1)) * (generator.random((frames, levels + 1)) > miss)
        losses = [dict(zip(clusters.of_frame, scores[:, 0] - column, strict=True)) for column in scores.T[1:]]
        found += any(each.among_all for each in judge_losses(losses, ["real"] * levels, clusters))
    assert found <= 0.05 * seeds


@pytest.mark.slow
def test_a_segmenter_with_random_errors_gets_a_weakness_in_at_most_5_per_cent_of_seeds(score):
    found = [score(m=planted.random_errors(seed, miss=0.1 * (seed % 2))).scores.summary["m"] for seed in range(60)]
    assert sum(bool(summary["weaknesses"]) for summary in found) <= 3


def test_a_collapse_is_found_on_a_level_that_kept_four_frames(bench, score, tmp_path):
    shutil.copytree(bench, few := tmp_path / "few")
    manifest = read_manifest(few)
    samples = tuple(each for each in manifest.samples if "relocate" not in each.variant or each.id < "f4")
    write_manifest(few, replace(manifest, samples=samples))
    assert score(few, m=planted.blind_at_the_periphery).scores.summary["m"]["weaknesses"] == ["relocate"]


def test_a_segmenter_breaks_where_its_loss_is_large_and_not_where_it_can_first_be_measured(score):
    def worse_with_blur(truth, path):
        kept = {"defocus-1": 0.96, "defocus-3": 0.7, "defocus-5": 0.3}.get(path.parent.parent.name, 1)
        return truth & (np.cumsum(truth).reshape(truth.shape) <= kept * truth.sum())

    diagnosis = score(m=worse_with_blur).scores.details["diagnoses"]["m"]
    levels = diagnosis["ladders"]["defocus"]
    assert [each["loss"] for each in levels] == pytest.approx([0.04 / 1.96, 0.3 / 1.7, 0.7 / 1.3], abs=0.002)
    assert all(each["hurts"] for each in levels) and diagnosis["weaknesses"][0]["breaks_at"] == [levels[1]]


def test_a_weakness_whose_interval_includes_0_has_one_verdict_and_a_note_that_says_why(score):
    def a_little_worse(truth, path):
        return planted.grown(1)(truth, path) if path.parent.parent.name == "noise-5" else truth

    result = score(m=a_little_worse)
    assert result.scores.summary["m"]["weaknesses"] == ["noise"]
    assert result.scores.groups["m"]["noise-5"]["adjusted_drop_ci"][0] < 0
    assert any("although their interval includes 0" in note for note in result.scores.notes)
    assert [row[0] for row in variant_table(result, "m").rows if row[-1] == "hurts"] == ["noise-5"]


def test_frames_of_one_video_that_fail_together_are_not_a_weakness(bench, tmp_path):
    folder = planted.predict(bench, tmp_path / "m", failing_on("noise-5", frames={f"f{i}" for i in range(7)}))
    (tmp_path / "videos.csv").write_text("frame,cluster\n" + "".join(f"f{i},v{max(i, 6)}\n" for i in range(10)))
    results = [score_robustness(bench, {"m": folder}, clusters=file) for file in (None, tmp_path / "videos.csv")]
    assert [result.scores.summary["m"]["weaknesses"] for result in results] == [["noise"], []]


def test_a_loss_on_shrunk_polyps_is_found_though_enlarged_ones_gain_as_much(score, tmp_path):
    def needs_it_large(truth, path):
        resized, enlarged = path.parent.parent.name == "size-30", int(path.stem[1:]) % 2
        return truth & (resized == enlarged)

    paper = {name: planted.VARIANTS[name] for name in ("real", "control", "size-30", "position-20")}
    result = score(planted.build(tmp_path / "paper", 14, paper), m=needs_it_large)
    assert result.scores.groups["m"]["size-30"]["net_drop"] == 0
    assert "it breaks at size-30, shrunk" in findings(result)["m"][1]


def test_a_control_that_hurts_is_said_first_and_nothing_is_ranked(score, tmp_path):
    result = score(fragile=failing_on(*list(planted.VARIANTS)[1:15]), fine=planted.grown(2))
    summary = result.scores.summary
    assert [(each["editor_harm"], each["weaknesses"]) for each in summary.values()] == [(True, []), (False, [])]
    assert "not ranked" in ranking(result) and "may hide one" in findings(result)["fragile"][1]
    page = write_report(result, tmp_path / "out").read_text()
    assert "loses least" not in page
    assert page.index("The editor itself costs fragile 1.000 Dice on control") < page.index("<table")


def test_the_segmenter_that_loses_least_is_named_but_not_for_failing_everywhere(score):
    brittle = failing_on(*(name for name, variant in planted.VARIANTS.items() if variant.role == "edit"))
    result = score(dead=lambda truth, _: truth & False, sound=planted.grown(8), brittle=brittle)
    assert ranking(result).startswith("sound loses least") and "less than brittle" in ranking(result)
    assert "cannot be judged" in findings(result)["dead"][1]


def test_a_large_loss_on_a_control_is_mentioned_even_if_it_may_be_noise(score):
    result = score(m=failing_on("control", frames={"f0"}))
    assert not result.scores.summary["m"]["editor_harm"]
    assert doubts(result)[0] == "The editor itself costs m 0.100 Dice on control, though that may be noise."


def test_a_large_gain_on_a_control_is_mentioned_too(score):
    result = score(m=failing_on("real", frames={"f0"}))
    assert "easier to see: m gains 0.100 Dice on control" in doubts(result)[0]
    assert not any("easier to see" in each for each in doubts(score(m=planted.grown(2))))


def test_edits_without_their_control_are_judged_against_real_and_the_report_says_so(score, tmp_path):
    bare = planted.build(tmp_path / "bare", 10, {name: planted.VARIANTS[name] for name in ("real", "scale-30")})
    result = score(bare, blind=planted.blind_to_small, grown=planted.grown(4))
    assert [each["weaknesses"] for each in result.scores.summary.values()] == [["scale"], []]
    assert doubts(result) == ["There is no sample of control-fill, so a loss may be the editor's doing."]


def test_each_polyp_of_a_frame_counts_towards_the_share_missed_and_a_speck_does_not(score, tmp_path):
    bench = planted.build(tmp_path / "two", 1, {"real": planted.VARIANTS["real"]})
    mask, manifest = np.zeros(planted.SHAPE, bool), read_manifest(bench)
    mask[10:60, 10:60] = mask[100:110, 100:110] = mask[140, 5] = True
    write_png(mask_path(bench, "real", "f0"), mask)
    write_manifest(bench, replace(manifest, sources=(replace(manifest.sources[0], polyps=3),)))
    rows = np.indices(planted.SHAPE)[0]
    result = score(bench, one=lambda truth, _: truth & (rows < 100), both=lambda truth, _: truth & (rows < 102))
    assert [groups["real"]["missed_rate"] for groups in result.scores.groups.values()] == [0.5, 0]


def test_the_frames_file_holds_the_numbers_that_the_means_come_from(score, tmp_path):
    out = write_report(score(**{"=a,b": planted.random_errors(0)}), tmp_path / "out").parent
    groups = json.loads((out / "report.json").read_text())["groups"]["=a,b"]
    rows = list(csv.DictReader((out / "report.frames.csv").read_text().splitlines()))
    assert (len(rows), {row["segmenter"] for row in rows}) == (10 * len(planted.VARIANTS), {"'=a,b"})
    for key in ("dice", "missed_rate", "drop", "net_drop", "adjusted_drop"):
        mean = np.mean([float(row[key]) for row in rows if row["variant"] == "scale-50"])
        assert mean == pytest.approx(groups["scale-50"][key])
    assert {row["dice"] for row in rows if row["variant"] == "healthy"} == {""}
