"""Draw the pictures of the README and the tutorial, from synthetic frames. It needs playwright and `chromium`.

python tools/bundled/manual_pictures.py docs/pictures
"""

import shutil
import sys
import tempfile
from pathlib import Path

import cv2
from playwright.sync_api import sync_playwright

from polyp_jax import Editor, demo, run, sweep
from polyp_jax.data.sheets import sheet
from polyp_jax.data.synthetic import synthetic_frame, write_synthetic
from polyp_jax.study import SYNTHETIC_NOTE
from polyp_metrics.formats.images import write_png
from polyp_metrics.storage.manifest import image_path, mask_path

REQUESTS = {
    "gone": {"remove": True},
    "smaller": {"scale": 0.7},
    "bigger": {"scale": 1.3},
    "elsewhere": {"shift": (0.6, -0.5)},
}


def draw_edits(path: Path) -> None:
    frame, editor = synthetic_frame(2, 192, 230), Editor()
    edits = {name: editor.edit(*frame, **request).image for name, request in REQUESTS.items()}
    pictures = {"synthetic frame": frame[0]} | edits
    for name, picture in pictures.items():
        cv2.putText(picture, name, (55, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    write_png(path, sheet([list(pictures.values())]))


def photograph(page: Path, path: Path, top: int, height: int) -> None:
    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_viewport_size({"width": 1000, "height": top + height})
        tab.goto(page.as_uri())
        tab.screenshot(path=path, clip={"x": 0, "y": top, "width": 1000, "height": height})


def main() -> None:
    out = Path(sys.argv[1])
    draw_edits(out / "edits.png")
    with tempfile.TemporaryDirectory() as scratch:
        bench = demo(work := Path(scratch) / "polyp-demo").bench
        photograph(work / "report.html", out / "report.png", top=0, height=850)
        write_synthetic(work / "frames", 16)
        run(work / "frames", work / "full", suite="full", notes=[SYNTHETIC_NOTE])
        photograph(work / "full/report.html", out / "weaknesses.png", top=610, height=508)
        frame = (locate(bench, "real", "synthetic-0") for locate in (image_path, mask_path))
        sweep(*frame, work / "strip", scales=(0.5, 1, 1.5))
        shutil.copyfile(work / "strip/sweep.png", out / "sweep.png")


if __name__ == "__main__":
    main()
