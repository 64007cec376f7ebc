import json
import shutil
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_metrics.cli import main
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.quality import frechet_distance, kid, ms_ssim, score_quality
from polyp_metrics.storage.manifest import Manifest, Settings, Source, write_manifest

COUNT = 12
SQUARE = np.s_[50:150, 50:150]  # The old and new masks span 60 to 140 across, and 80 to 120 down.


def colours(images):
    return np.array([[*image.mean((0, 1)), image.std()] for image in images]) / 100


@pytest.fixture
def bench(tmp_path):
    """Each edit adds 10 to a box of 40 x 80 pixels, in a frame of 200 x 240."""
    rng, old, new = np.random.default_rng(0), np.zeros((200, 240), bool), np.zeros((200, 240), bool)
    old[80:120, 60:100], new[80:120, 100:140] = True, True
    for number in range(COUNT):
        image = cv2.resize(rng.integers(0, 240, (6, 6, 3), np.uint8), (240, 200))
        edited = image + np.uint8(10) * (old | new)[..., None]
        for variant, pixels, mask in (("real", image, old), ("moved", edited, new)):
            write_png(tmp_path / "bench" / variant / f"images/{number:02}.png", pixels)
            write_png(tmp_path / "bench" / variant / f"masks/{number:02}.png", mask)
    return tmp_path / "bench"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["polyp-metrics", "quality", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call


def frames(folder):
    return [read_frame(path) for path in sorted((folder / "images").iterdir())]


def test_the_scores_are_those_of_the_whole_frames_and_of_the_square(bench):
    result = score_quality(bench / "real", bench / "moved", features=colours)
    wholes = [frames(bench / variant) for variant in ("real", "moved")]
    crops = [[np.array(Image.fromarray(image[SQUARE]).resize((224, 224))) for image in side] for side in wholes]
    for prefix, (real, edited) in (("", wholes), ("crop_", crops)):
        assert result.summary[f"{prefix}ms_ssim"] == pytest.approx(np.mean(list(map(ms_ssim, real, edited))))
        assert result.summary[f"{prefix}frechet"] == pytest.approx(frechet_distance(colours(real), colours(edited)))
        assert result.summary[f"{prefix}kid_ci"] == kid(colours(real), colours(edited), paired=True).interval
    assert result.summary["psnr"] == pytest.approx(10 * np.log10(255**2 / (100 * 3200 / 48000)))
    assert result.summary["crop_psnr"] == pytest.approx(10 * np.log10(255**2 / (100 * 3200 / 10000)))
    assert not any("too small" in note for note in result.notes)


def test_without_masks_the_crop_is_around_the_changed_pixels(bench):
    with_masks = score_quality(bench / "real", bench / "moved", features=None)
    without = score_quality(bench / "real/images", bench / "moved/images", features=None)
    assert without.summary == with_masks.summary
    assert any("changed pixels" in note and note.endswith(": 12.") for note in without.notes)


def test_a_sham_is_cropped_around_its_hole_and_not_its_polyp(bench):
    wanted, hole = score_quality(bench / "real", bench / "moved", features=None), np.zeros((200, 240), bool)
    hole[80:120, 60:140] = True
    for number in range(COUNT):
        write_png(bench / f"moved/holes/{number:02}.png", hole)
        for variant in ("real", "moved"):
            write_png(bench / variant / f"masks/{number:02}.png", np.roll(hole, 70, axis=0))
    assert score_quality(bench / "real", bench / "moved", features=None).summary == wanted.summary


def test_a_set_against_itself_is_perfect(bench):
    scores = score_quality(bench / "real", bench / "real", features=colours).summary
    assert (scores["ms_ssim"], scores["crop_ms_ssim"], scores["frechet"], scores["psnr"]) == (1, 1, 0, None)
    assert scores["kid"] == pytest.approx(0, abs=1e-12)
    scores = score_quality(bench / "real/images", bench / "real/images", features=colours).summary
    assert (scores["n"], scores["crop_n"], scores["crop_kid"]) == (COUNT, 0, None)


def test_whatever_weakens_a_score_is_noted(bench):
    for kind in ("images", "masks"):
        (bench / f"moved/{kind}/00.png").unlink()
    for variant in ("real", "moved"):
        shutil.copy(bench / variant / "images/01.png", bench / variant / "images/02.png")
    elsewhere = read_frame(bench / "real/images/03.png")
    elsewhere[:30, :30] = 255
    write_png(bench / "moved/images/03.png", elsewhere)
    result = score_quality(bench / "real", bench / "moved", features=lambda images: np.tile(colours(images), 3))
    for part in ("no edit: 1.", "repeat another: 1.", "around the masks: 1.", "in the crop: 1.", "too small for a Fr"):
        assert part in " ".join(result.notes)
    assert (result.summary["n"], result.protocol["intervals"]["units"]) == (11, 10)


def test_clusters_are_joined_through_a_repeated_frame(bench, tmp_path):
    shutil.copy(bench / "real/images/00.png", bench / "real/images/11.png")
    (tmp_path / "c.csv").write_text("frame,cluster\n" + "".join(f"{n:02},{n // 3}\n" for n in range(COUNT)))
    result = score_quality(bench / "real", bench / "moved", features=colours, clusters=tmp_path / "c.csv")
    assert result.protocol["intervals"]["units"] == 3
    assert result.summary["kid_ci"] is None


def test_the_command_reports_each_data_set_of_a_benchmark(command, bench, tmp_path):
    sources = tuple(Source(f"{n:02}", "A" if n else "=B", "", "", 240, 200, 1, 0.1, False) for n in range(COUNT))
    write_manifest(bench, Manifest(Settings(0, "", 1), ("moved",), sources, (), True))
    (tmp_path / "net.py").write_text("def embed(images):\n    return [image.mean((0, 1)) / 255 for image in images]\n")
    options = "--features", f"{tmp_path}/net.py:embed", "--json", tmp_path / "q.json"
    status, out, _ = command(bench / "real", bench / "moved", *options)
    stored = json.loads((tmp_path / "q.json").read_text())
    assert (status, stored["schema"], len(out.splitlines())) == (0, 1, 8)
    assert "Fréchet (" in out and "FID" not in out
    assert {name: group["n"] for name, group in stored["groups"].items()} == {"A": 11, "=B": 1}
    assert stored["groups"]["=B"]["ms_ssim"] == stored["details"]["frames"]["00"]["ms_ssim"]
    assert stored["groups"]["=B"]["frechet"] is None


def test_a_missing_extra_is_named(command, bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, out, error = command(bench / "real", bench / "moved")
    assert (status, "MS-SSIM" in out, "KID" in out, "pip install '.[quality]'" in error) == (0, True, False, True)
    status, _, error = command(bench / "real", bench / "moved", "--features", "dinov2")
    assert (status, "pip install '.[quality]'" in error) == (2, True)


def shrink(*paths):
    for path in paths:
        write_png(path, read_frame(path)[:100])


FAULTS = {
    "moved/images: no such folder": lambda real, moved: shutil.rmtree(moved),
    "for 03.png": lambda real, moved: (real / "03.png").unlink(),
    "03.png: not a readable": lambda real, moved: (moved / "03.png").write_text("x"),
    "03.png: its size is 240 x 100": lambda real, moved: shrink(moved / "03.png"),
    "03.png: the five scales": lambda real, moved: shrink(real / "03.png", moved / "03.png"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_frames_exit_2_with_one_message(command, bench, message):
    FAULTS[message](bench / "real/images", bench / "moved/images")
    status, out, error = command(bench / "real/images", bench / "moved/images", "--features", "none")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("[[1.0]]", "shape (1, 1), not (16, d)"),
        ("[[float('nan')]] * len(images)", "NaN"),
        ("None", "not real numbers"),
    ],
)
def test_a_bad_extractor_exits_2_with_one_message(command, bench, tmp_path, body, message):
    (tmp_path / "net.py").write_text(f"def embed(images):\n    return {body}\n")
    status, _, error = command(bench / "real", bench / "moved", "--features", f"{tmp_path}/net.py:embed")
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
