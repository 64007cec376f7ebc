"""`polyp-metrics table`: its cells, its marks and its files."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from polyp_metrics import read_result
from polyp_metrics.formats.images import write_png

AWKWARD = "a_b & 50% $x^$ [β] {模} \\ é"
BOX = (10, 10, 40, 40)


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """Two sets of 24 and 6 frames. `good` is nearly right, `twin` is as good, and `poor` finds half of each polyp."""
    root, generator = tmp_path_factory.mktemp("masks"), np.random.default_rng(0)
    for dataset, n in (("large", 24), ("small", 6)):
        for k in range(n):
            side, truth = generator.integers(16, 30), np.zeros((40, 48), np.uint8)
            truth[4 : 4 + side, 6 : 6 + side] = 255
            write_png(root / f"GT/{dataset}/masks/{k}.png", truth)
            write_png(root / f"GT/{dataset}/images/{k}.png", generator.integers(256, size=(40, 48, 3), dtype=np.uint8))
            for name, shift in (("good", generator.integers(3)), ("twin", generator.integers(3)), ("poor", side // 2)):
                write_png(root / f"{name}/{dataset}/{k}.png", np.roll(truth // 4 * 3, shift, axis=1))
    return root


@pytest.fixture
def table(polyp_metrics_command, tmp_path):
    def run(truth, methods, *flags, figures=False):
        named = [f"{name}={path}" for name, path in methods.items()]
        drawing = [] if figures else ["--no-figures"]
        done = polyp_metrics_command("table", truth, *named, "--out", tmp_path / "out", *drawing, *flags)
        assert done.status == 0, done.err
        return read_result(tmp_path / "out/table.json")

    return run


@pytest.fixture
def assert_equals_single(polyp_metrics_command, tmp_path):
    def check(result, command, truth, methods, *flags):
        for name, path in methods.items():
            assert polyp_metrics_command(command, truth, path, *flags, "--json", tmp_path / "one.json").status == 0
            alone = read_result(tmp_path / "one.json")
            assert (result.groups[name], result.summary[name]) == (alone.groups, alone.summary)
            for key in ("by", "by_size", "confusion"):
                assert result.details.get(key, {}).get(name) == alone.details.get(key)

    return check


@pytest.mark.parametrize(
    "flags",
    [(), ("--protocol", "max", "--intervals"), ("--threshold", "0.8", "--also", "f2", "--hd95"), ("--protocol", "vps")],
)
def test_each_cell_equals_what_segment_gives(masks, table, assert_equals_single, tmp_path, flags):
    methods = {name: masks / name for name in ("poor", "good")}
    result = table(masks / "GT", methods, *flags)
    assert_equals_single(result, "segment", masks / "GT", methods, *flags)
    dataset = min(result.groups["good"])
    for row in csv.DictReader((tmp_path / "out/table.csv").read_text().splitlines()):
        dice = result.groups[row["method"]][dataset]["dice"]
        assert float(row[f"{dataset} dice"]) == dice
        assert all(f"{dice:.3f}" in (tmp_path / f"out/table.{kind}").read_text() for kind in ("md", "tex"))


def test_a_clear_lead_is_marked_unless_there_are_too_few_frames(masks, table, tmp_path):
    result = table(masks / "GT", {"poor": masks / "poor", "good": masks / "good"}, "--scores", "dice,mae")
    leads, markdown = result.details["leads"], (tmp_path / "out/table.md").read_text()
    assert [leads[name]["dice"]["holds"] for name in ("large", "small", "All images")] == [True, None, True]
    assert leads["large"]["mae"]["best"] == "good"
    assert leads["large"]["dice"]["adjusted_p_value"] == pytest.approx(4 / 2001)  # the least p, in four tested columns
    large, small = (result.groups["good"][name]["dice"] for name in ("large", "small"))
    assert f"**{large:.3f}**† |" in markdown and f"**{small:.3f}** |" in markdown
    assert any("No lead is marked under small" in note for note in result.notes)


def test_a_lead_must_hold_against_every_method_by_scipys_test(masks, table, polyp_metrics_command, tmp_path):
    lead = table(masks / "GT", {name: masks / name for name in ("good", "twin", "poor")}).details["leads"]["large"]
    dice = []
    for name in ("good", "twin"):
        polyp_metrics_command("segment", masks / "GT/large", masks / name / "large", "--json", tmp_path / "one.json")
        dice.append([row["dice"] for row in read_result(tmp_path / "one.json").details["images"]])
    peer = stats.permutation_test(dice, lambda a, b: np.mean(a - b), permutation_type="samples", random_state=0)
    assert lead["dice"]["p_value"] == pytest.approx(peer.pvalue, abs=0.04) and lead["dice"]["holds"] is False


def test_methods_that_print_the_same_number_are_both_bold(masks, table, tmp_path):
    result = table(masks / "GT", {"a": masks / "good", "b": masks / "good"}, "--scores", "dice", "--percent")
    latex = (tmp_path / "out/table.tex").read_text()
    assert latex.count(rf"\textbf{{{100 * result.groups['a']['large']['dice']:.1f}}}") >= 2 and r"\dagger" not in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("alone", [True, False])
def test_the_latex_compiles_alone_and_in_a_paper(masks, table, tmp_path, alone):
    table(masks / "GT", {"[good]": masks / "good", AWKWARD: masks / "poor"}, *["--intervals"] * alone)
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\begin{table}"
    paper += r"\resizebox{\linewidth}{!}{\input{table}}\end{table}\typeout{THE END}\end{document}"
    (tmp_path / "out/paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "table" if alone else "paper"]
    done = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Output written" in done.stdout and ("THE END" in done.stdout) != alone, done.stdout


def test_figures_are_drawn_and_those_of_an_earlier_run_do_not_stay(masks, table, tmp_path):
    methods = {"_good": masks / "good", AWKWARD: masks / "poor"}
    result = table(masks / "GT", methods, "--show", "large__3", figures=True)
    for stem in ("pr-curves", "f-curves", "frames"):
        assert (tmp_path / f"out/{stem}.pdf").read_bytes().startswith(b"%PDF")
    curve = result.details["curves"]["large"]["_good"]
    assert curve["recall"][127] == pytest.approx(result.groups["_good"]["large"]["recall"])
    table(masks / "GT", methods)
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"table"}


def kumc(write, folder, classes):
    """Twelve videos of one frame, AD and HP in turn, with the boxes of each method in a CSV file."""
    for video in range(12):
        corners = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True))
        found = f"<object><name>{('adenomatous', 'hyperplastic')[video % 2]}</name><bndbox>{corners}</bndbox></object>"
        write(f"KUMC/{video}/1.xml", f"<annotation>{found}</annotation>")
    rows = [(video, 1, *BOX, 1 - video / 20, name) for video, name in enumerate(classes)]
    return write(folder, [("video", "frame", "x1", "y1", "x2", "y2", "score", "class"), *rows])


def test_the_kumc_table_has_f1_for_each_class_and_their_mean(write, table, assert_equals_single, tmp_path):
    methods = {"right": kumc(write, "a.csv", ["AD", "HP"] * 6), "all AD": kumc(write, "b.csv", ["AD"] * 12)}
    result = table(tmp_path / "KUMC", methods, "--task", "detect", "--videos", "--scores", "kumc", figures=True)
    assert_equals_single(result, "detect", tmp_path / "KUMC", methods, "--videos")
    markdown = (tmp_path / "out/table.md").read_text()
    assert "| Method | KUMC F1 AD ↑ | KUMC F1 HP ↑ | KUMC Class F1 ↑ |" in markdown
    assert "| all AD | 0.667 | 0.000 | 0.333 |" in markdown  # AD: 6 hits and 6 false boxes
    assert result.details["leads"]["KUMC"]["f1:HP"]["against"]["all AD"]["difference"] == 1
    assert result.details["curves"]["KUMC"]["right"]["recall"] == pytest.approx(np.arange(1, 13) / 12)


def test_the_real_colon_table_has_the_papers_five_columns(write, table, assert_equals_single, tmp_path):
    for video in range(12):
        for folder, ids in (("REAL", [1] * 10), ("steady", [1] * 10), ("jumpy", [1] * 5 + [2] * 5)):
            write(f"{folder}/v{video}.txt", [(frame, own, *BOX, 1) for frame, own in enumerate(ids, 1)])
    methods = {name: tmp_path / name for name in ("steady", "jumpy")}
    result = table(tmp_path / "REAL", methods, "--task", "track", "--percent", figures=True)
    assert_equals_single(result, "track", tmp_path / "REAL", methods)
    assert list(result.details["columns"]) == ["deta", "assa", "hota", "mota", "idf1"]
    assert "| jumpy | **100.0** | 50.0 | 70.7 | 90.0 | 50.0 |" in (tmp_path / "out/table.md").read_text()
    assert [lead["holds"] for lead in result.details["leads"]["REAL"].values()][:2] == [False, True]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--scores", "dise"], "no score 'dise'; choose from"),
        (["--iou", "0.3"], "--iou is an option of --task detect"),
        (["--show", "nothing"], "no frame is named nothing"),
        (["--out", "{root}/good/results"], "is in the input"),
    ],
)
def test_a_wrong_option_is_named(masks, polyp_metrics_command, tmp_path, flags, cause):
    flags = [flag.format(root=masks) for flag in flags]
    done = polyp_metrics_command("table", masks / "GT", f"a={masks / 'good'}", "--out", tmp_path / "out", *flags)
    assert done.status == 2 and cause in done.err and not (tmp_path / "out").exists()


def test_boxes_given_without_a_task_get_a_hint(write, polyp_metrics_command, tmp_path):
    path = write("gt/v.txt", [(1, 1, *BOX, 1)]).parent
    done = polyp_metrics_command("table", path, f"a={path}", "--out", tmp_path / "out")
    assert done.status == 2 and "--task detect" in done.err


@pytest.mark.parametrize("name", ["table.tex", "table.json", "frames.png"])
def test_a_users_own_file_is_not_replaced(masks, polyp_metrics_command, write, tmp_path, name):
    mine = write(f"out/{name}", json.dumps("mine"))
    done = polyp_metrics_command("table", masks / "GT", f"a={masks / 'good'}", "--out", tmp_path / "out")
    assert done.status == 2 and mine.read_text() == '"mine"'


def test_attributes_and_sizes_get_tested_columns_of_their_own(masks, table, assert_equals_single, write, tmp_path):
    rows = [("large", k, "Oslo & Co" if k < 14 else "Paris") for k in range(24)]
    flags = [
        "--by",
        write("by.csv", [("set", "frame", "centre"), *rows]),
        "--by-column",
        "centre",
        "--size-edge",
        "0.25",
    ]
    methods = {name: masks / name for name in ("poor", "good")}
    result = table(masks / "GT", methods, *flags, "--scores", "dice")
    assert_equals_single(result, "segment", masks / "GT", methods, *flags)
    leads, by = result.details["leads"], result.details["by"]
    assert [leads[f"centre: {name}"]["dice"]["holds"] for name in ("Oslo & Co", "(none)")] == [True, None]
    test = leads["centre: Oslo & Co"]["dice"]["against"]["poor"]
    assert (test["n"], test["second"]) == (14, pytest.approx(by["poor"]["centre"]["Oslo & Co"]["dice"]))
    assert (
        sum(leads[f"Polyp area: {size}"]["dice"]["against"]["poor"]["n"] for size in ("under 25%", "25% or more")) == 30
    )


def test_swapped_classes_lose_in_the_columns_of_classes(table, assert_equals_single, tmp_path):
    """Of 24 frames, 16 are red. `all red` has red Dice 16/24 and green Dice 0, though it finds every polyp."""
    for k in range(24):
        for folder, channel in (("GT", int(k >= 16)), ("right", int(k >= 16)), ("all red", 0)):
            mask = np.zeros((32, 32, 3), np.uint8)
            mask[8:24, 8:24, channel] = 255
            write_png(tmp_path / f"{folder}/{k}.png", mask)
    methods = {name: tmp_path / name for name in ("right", "all red")}
    result = table(tmp_path / "GT", methods, "--classes")
    assert_equals_single(result, "segment", tmp_path / "GT", methods, "--classes")
    row = "| all red | **1.000** | **1.000** | 0.000 | 0.000 | 0.667 | 0.667 | 0.333 |"
    assert row in (tmp_path / "out/table.md").read_text()
    ((name, leads),) = result.details["leads"].items()
    tests = [leads[key]["against"]["all red"] for key in ("dice:red", "dice:green", "class_dice")]
    assert [(test["n"], round(test["difference"], 3)) for test in tests] == [(24, 0.333), (8, 1), (24, 0.667)]
    assert any(f"No lead is marked under {name} dice:green, {name} iou:green:" in note for note in result.notes)


def test_the_caption_says_that_a_method_lacks_a_data_set(masks, table, tmp_path):
    shutil.copytree(masks / "poor/large", tmp_path / "some/large")
    result = table(masks / "GT", {"good": masks / "good", "some": tmp_path / "some"}, "--missing", "skip")
    assert "Predictions are missing for some," in (tmp_path / "out/table.tex").read_text()
    assert "small" not in result.details["leads"]
    assert result.details["leads"]["All images"]["dice"]["against"]["some"]["n"] == 24


def test_detectors_are_tested_on_the_frames_that_both_have(masks, table, tmp_path):
    shutil.copytree(masks / "poor/large", tmp_path / "some/large", ignore=shutil.ignore_patterns("3.png"))
    methods = {"good": masks / "good", "some": tmp_path / "some"}
    result = table(masks / "GT", methods, "--task", "detect", "--missing", "skip", "--scores", "f1")
    test = result.details["leads"]["All images"]["f1"]["against"]["some"]
    assert (test["n"], test["first"], test["second"]) == (23, 1, result.summary["some"]["f1"])


@pytest.mark.parametrize(("task", "score"), [("track", "deta"), ("detect", "recall")])
def test_videos_are_broken_down_and_paired_where_both_have_them(
    write, table, assert_equals_single, tmp_path, task, score
):
    for video in range(14):
        for folder, frames in (("GT", 4), ("all", 4), ("half", 2 * (video > 0))):
            if frames:
                write(f"{folder}/v{video}.txt", [(frame + 1, 1, *BOX, 1) for frame in range(frames)])
    by = write("by.csv", [("video", "centre"), *((f"v{k}", "AB"[k > 11]) for k in range(14))])
    methods, flags = {name: tmp_path / name for name in ("all", "half")}, ["--by", by, "--missing", "skip"]
    result = table(tmp_path / "GT", methods, "--task", task, "--scores", score, *flags)
    assert_equals_single(result, task, tmp_path / "GT", methods, *flags)
    lead = result.details["leads"]["centre: A"][score]
    assert (lead["against"]["half"]["n"], lead["against"]["half"]["difference"], lead["holds"]) == (11, 0.5, True)
    assert "missing for half" in result.details["caption"]
