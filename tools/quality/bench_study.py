"""The study of docs/study.md: segmenters, detectors and trackers, on the test sets and on another make of scope.

    python tools/quality/bench_study.py DATA/polyps/test DATA/other-scope/BKAI --clusters DATA/polyps/sequences.csv \\
        --segmenter unet --segmenter net.onnx,size=224,normalise=imagenet,output=logits --work runs/study

It needs the `onnx`, `sam` and `track` extras. Run it again to continue. Each part writes a report in `WORK/<part>/`.
"""

import argparse
from pathlib import Path

from frame_choice import copy_frames, distinct_frames

from polyp_jax import run
from polyp_jax.cli.bars import Bars
from polyp_jax.editing.pictures import PICTURE_EDITS
from polyp_metrics.formats.datasets import find_frames

PARTS = ("paper-test", "paper-other", "full-test", "full-other", "sam2", "clips")
REPEATED = "CVC-300"  # its frames are in CVC-ColonDB too, so the subsets leave it out
# SAM 2 is slow. It gets the paper's edits, and one strong level of each ladder.
SAM_VARIANTS = ("scale-50", "relocate-periphery", "fade-5", "hide-3", *(f"{kind}-5" for kind in PICTURE_EDITS))
SPECK = 16  # pixels; a smaller region of a published mask is not a polyp that a detector should find


def data_of(part: str, options: argparse.Namespace) -> Path:
    """A whole folder for the paper's edits, and otherwise a copy of the part's few frames."""
    if whole := {"paper-test": options.test, "paper-other": options.other}.get(part):
        return whole
    test = [frame for frame in find_frames(options.test) if frame.dataset != REPEATED]
    other, few = find_frames(options.other), options.work / "frames" / part
    if part == "full-test":
        copy_frames(distinct_frames(test, options.test_frames, options.clusters), few)
    elif part == "full-other":
        copy_frames(distinct_frames(other, options.other_frames), few)
    else:
        copy_frames(distinct_frames(test + other, options.few_frames, options.clusters), few)
    return few


def run_part(part: str, options: argparse.Namespace) -> None:
    models, (kind, _, scope) = options.segmenter, part.partition("-")
    as_detectors = {"detectors": models, "min_area": SPECK}
    settings = {
        "paper": {"segmenters": models},
        "full": {"segmenters": models, "suite": "full", **as_detectors},
        "sam2": {"segmenters": [*models, "sam2"], "suite": "paper", "variants": SAM_VARIANTS},
        "clips": {"trackers": ["bytetrack"], "variants": "control", **as_detectors},
    }
    clusters = None if scope == "other" else options.clusters
    with Bars() as bars:
        run(data_of(part, options), options.work / part, clusters=clusters, progress=bars, **settings[kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", type=Path)
    parser.add_argument("other", type=Path, help="frames of another scope; each counts as its own video")
    parser.add_argument("--clusters", type=Path, required=True, help="the video of each test frame")
    parser.add_argument("--segmenter", action="append", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--test-frames", type=int, default=48, help="for the full suite")
    parser.add_argument("--other-frames", type=int, default=32, help="for the full suite")
    parser.add_argument("--few-frames", type=int, default=20, help="for SAM 2 and for the clips")
    options = parser.parse_args()
    for part in options.only:
        run_part(part, options)
        print(options.work / part / "report.html")


if __name__ == "__main__":
    main()
