"""The commands and Python examples of the READMEs and the manual run as they are printed, on small stand-ins."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

import polyp_jax
import polyp_jax.cli
import polyp_metrics.cli
from polyp_jax.benchmark.boxes import write_true_boxes
from polyp_jax.data.synthetic import synthetic_frame, write_synthetic
from polyp_metrics.formats.images import write_png
from polyp_metrics.storage.manifest import read_manifest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "metrics/README.md", ROOT / "BUILD_NOTES.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"polyp-jax": polyp_jax.cli, "polyp-metrics": polyp_metrics.cli}

# These are only parsed. The tests of each feature run it, with a local stand-in.
BEYOND_A_TEST = {
    "downloads weights": r"segmenter sam|\"sam\"|stabilityai|inception|dinov2|score_quality|polyp-metrics quality",
    "needs hours, or several hosts": r"preset (paper|sd)|train all DATA --out model|steps 2000|convert export",
    "serves until it is stopped": r"review BENCH --rater",
}


def blocks(languages):
    for page in PAGES:
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language in languages:
                yield page.name, text


def commands():
    for page, text in blocks(["sh"]):
        for line in re.findall(r"\bpolyp-(?:jax|metrics) [a-z][^#\n\"]*", text.replace("\\\n", " ")):
            yield page, " ".join(re.sub(r"\[.*?\]", "", line).split())


def runnable(examples):
    examples = [(page, text) for page, text in examples if not re.search("|".join(BEYOND_A_TEST.values()), text)]
    return [
        pytest.param(text, id=f"{page}-{number}", marks=[pytest.mark.slow] * bool(re.search("polyp.jax", text)))
        for number, (page, text) in enumerate(examples)
    ]


@pytest.mark.parametrize(("page", "line"), list(commands()))
def test_each_command_has_only_options_that_exist(page, line):
    program, *words = shlex.split(line)
    command = typer.main.get_command(PROGRAMS[program].app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert not command.make_context(program, words).args


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_and_tool_exists(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    assert all((ROOT / name).exists() for name in re.findall(r"\b(?:tools|tests)/[\w/]+\.py", text))


NETWORK = """
import torch

class PraNet(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 1, 1)

    def forward(self, pixels):
        return [super().forward(pixels) - 1] * 4
"""


def add_networks(text):
    """A stand-in for the reader's own model, as code, as weights and as ONNX files."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    Path("networks.py").write_text(NETWORK)
    Path("mylab.py").write_text(next(code for _, code in blocks(["py"]) if code.startswith("# mylab.py")))
    exec(NETWORK, scope := {})
    torch.save((net := scope["PraNet"]()).state_dict(), "pranet.pth")
    if ".onnx" in text:
        pytest.importorskip("onnx", reason="needs onnx, to write the file")
        # Five values for each cell of a stride of 8, 16 and 32, as YOLOv8 has.
        yolo = torch.nn.Sequential(
            torch.nn.Conv2d(3, 5, 1), torch.nn.ZeroPad2d((0, 121 - 352, 0, 21 - 352)), torch.nn.Flatten(2)
        )
        torch.nn.init.zeros_(yolo[0].weight), torch.nn.init.zeros_(yolo[0].bias)
        for name, network in (("net.onnx", torch.nn.Conv2d(3, 1, 1)), ("pranet.onnx", net), ("best.onnx", yolo)):
            torch.onnx.export(network, (torch.zeros(1, 3, 352, 352),), name, dynamo=False)
    with open("mylab.py", "a") as file:
        file.write("\ndef segment(image):\n    return image[..., 0] > 200\n")
        file.write("\nsegformer = torch.nn.Conv2d(3, 2, 4, 4)\n")  # two classes, at a quarter of the side
    return net


def add_annotations(text):
    """GT and PRED are masks for `segment`, and otherwise MOTChallenge text."""
    rows = "".join(f"{frame},1,{10 + frame},10,40,40,1,1,1\n" for frame in range(1, 6))
    for name in ("GT", "PRED", "OTHER", "MASKS", "MAPS", "MAPS2"):
        if " segment " in text or name.startswith("M"):
            shutil.copytree("DATA/masks", name)
        else:
            Path(name).mkdir()
            Path(name, "video.txt").write_text(rows)
    for name in ("truth.txt", "tracks.txt"):
        Path(name).write_text(rows)
    box = '{"image_id": 1, "bbox": [1, 1, 9, 9], "score": 1}'
    Path("truth.json").write_text(f'{{"images": [{{"id": 1}}], "annotations": [{box}]}}')
    Path("results.json").write_text(f"[{box}]")
    Path("videos.csv").write_text("frame,cluster\nsynthetic-0,a\nsynthetic-1,b\n")
    Path("attributes.csv").write_text("frame,centre\nsynthetic-0,Oslo\nsynthetic-1,Paris\n")
    Path("centres.csv").write_text("video,centre\nvideo,Oslo\n")
    for folder in ("SUN-SEG/TestEasyDataset/Unseen/GT", "MAPS/Unseen") * ("SUN-SEG" in text):
        for frame in range(3):
            write_png(Path(folder, f"case1/{frame}.png"), synthetic_frame(frame, 96, 120)[1])


@pytest.fixture
def desk(text, tmp_path, monkeypatch):
    """The current folder holds each file that the examples name. Returns the variables that they take for given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    if re.search("verify (track|detect)", text):
        pytest.importorskip("trackeval", reason="needs the `verify` extra")
    if "bytetrack" in text:
        pytest.importorskip("trackforge", reason="needs the `track` extra")
    if "import torch" in text:
        pytest.importorskip("torch", reason="needs PyTorch")
    for name in ("DATA", "data/Kvasir"):
        write_synthetic(Path(name), 2, 96, 120)
    image, mask = synthetic_frame(0, 96, 120)
    write_png(Path("frame.jpg"), image)
    write_png(Path("mask.png"), mask)
    add_annotations(text)
    run = ROOT / "tests/stored/1/run"
    for name in ("BENCH", *["out/benchmark"] * ("out/benchmark" in text)):
        shutil.copytree(run / "benchmark", name)
    for name in ("mine", "rival"):
        shutil.copytree(run / "predictions/model", f"predictions/{name}")
    if re.search("=boxes|boxes/", text):
        write_true_boxes(Path("BENCH"), read_manifest(Path("BENCH")))
        polyp_jax.predict("BENCH", "boxes", detector=lambda frame: [[10, 10, 40, 40, 0.9]])
    for name in ("CLIPS", "TRACKS"):
        shutil.copytree(ROOT / "tests/stored/clips-1" / name.lower(), name)
    shutil.copy("CLIPS/control/synthetic-0/preview.mp4", "video.mp4")
    net = add_networks(text) if re.search(r"mylab|\.onnx|\(net,", text) else None
    return {"image": image, "mask": mask, "net": net}


@pytest.mark.parametrize("text", runnable(commands()))
def test_each_command_runs(text, desk, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", shlex.split(text))
    with pytest.raises(SystemExit) as end:
        PROGRAMS[sys.argv[0]].main()
    assert end.value.code == 0, capsys.readouterr().err


@pytest.mark.parametrize("text", runnable(blocks(["py", "python"])))
def test_each_python_example_runs_and_prints_what_it_says(text, desk, capsys):
    exec(text, desk)
    printed = [float(line) for line in re.findall(r"^[\d.]+$", capsys.readouterr().out, re.M)]
    for number in re.findall(r"^print.*# ([\d.]+)$", text, re.M):
        assert pytest.approx(float(number)) in printed
