"""Check that the metrics work without JAX. Run it with the Python of an environment that holds only ./metrics:

python -m venv alone && alone/bin/pip install ./metrics && alone/bin/python tools/checks/check_metrics_alone.py
"""

import json
import math
import subprocess
import sys
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path

from PIL import Image


def check_absent(module: str) -> None:
    try:
        import_module(module)
    except ModuleNotFoundError:
        print(f"import {module} fails, as it should")
    else:
        sys.exit(f"{module} can be imported, so this environment holds more than the metrics")


def check_scores(command: str, truth: Path, predictions: Path, **expected: float) -> None:
    result = truth.with_name(f"{command}.json")
    program = Path(sysconfig.get_path("scripts"), "polyp-metrics")
    subprocess.run([program, command, truth, predictions, "--json", result], check=True)
    scores = json.loads(result.read_text())["summary"]
    for key, value in expected.items():
        if scores[key] is None or not math.isclose(scores[key], value, abs_tol=1e-9):
            sys.exit(f"{command}: {key} is {scores[key]}, not {value}")


def write_mask(path: Path, corners: tuple[int, int, int, int]) -> Path:
    mask = Image.new("L", (20, 20))
    mask.paste(255, corners)
    mask.save(path)
    return path


def main() -> None:
    for module in ("jax", "polyp_jax"):
        check_absent(module)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # Two squares of 100 pixels that share 50, in a frame of 400.
        masks = write_mask(folder / "mask.png", (0, 0, 10, 10)), write_mask(folder / "map.png", (5, 0, 15, 10))
        check_scores("segment", *masks, dice=1 / 2, iou=1 / 3, fpr=50 / 300, mae=100 / 400)
        check_scores("detect", *masks, tp=0, fp=1, fn=1)

        # One polyp in four frames: found in three, under a new id in the third, then one false box of low score.
        truth, found = folder / "truth.txt", folder / "found.txt"
        truth.write_text("".join(f"{frame},1,0,0,10,10\n" for frame in (1, 2, 3, 4)))
        found.write_text("1,1,0,0,10,10,0.9\n2,1,0,0,10,10,0.9\n3,2,0,0,10,10,0.9\n4,3,50,50,10,10,0.1\n")
        check_scores("detect", truth, found, precision=3 / 4, recall=3 / 4, ap50=76 / 101)
        deta, assa = 3 / 5, (2 / 4 + 2 / 4 + 1 / 4) / 3
        check_scores("track", truth, found, id_switches=1, mota=1 / 4, idf1=1 / 2, hota=math.sqrt(deta * assa))
    print("segment, detect and track give the scores worked by hand")


if __name__ == "__main__":
    main()
