"""Time COCO AP by `polyp-metrics detect`, from files to scores, beside pycocotools and hotcoco.

    python tools/speed/bench_detect.py WORKLOAD [--videos 3] [--repeats 3]

WORKLOAD is a tracking workload, as for bench_track.py. Its first videos are written as a COCO data set, with every
frame listed, and a list of results.
"""

import argparse
import configparser
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from whole_command import report, run_ours, run_peer, write_scores

_KEYS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def peer_scores(peer: str, truth: str, results: str) -> dict[str, float]:
    if peer == "hotcoco":
        from hotcoco import COCO, COCOeval
    else:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    data = COCO(truth)
    evaluation = COCOeval(data, data.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {key: float(score) for key, score in zip(_KEYS, evaluation.stats, strict=False) if score >= 0}


def write_coco(workload: Path, n_videos: int, out: list[Path]) -> int:
    """Returns the number of frames."""
    images: list[dict[str, object]] = []
    objects: list[dict[str, object]] = []
    results: list[dict[str, object]] = []
    for video in sorted((workload / "gt").iterdir())[:n_videos]:
        info, before = configparser.ConfigParser(), len(images)
        info.read(video / "seqinfo.ini")
        for frame in range(1, info["Sequence"].getint("seqLength", 0) + 1):
            name = f"{video.name}_{frame:06d}.jpg"
            images.append({"id": before + frame, "file_name": name, "width": 1350, "height": 1080})
        for file, rows in ((video / "gt/gt.txt", objects), (workload / f"trackers/t/data/{video.name}.txt", results)):
            for line in file.read_text().splitlines():
                number, _, x, y, w, h, score = map(float, line.split(",")[:7])
                rest = {"id": len(rows) + 1, "area": w * h, "iscrowd": 0} if rows is objects else {"score": score}
                rows.append({"image_id": before + int(number), "category_id": 1, "bbox": [x, y, w, h], **rest})
    categories = [{"id": 1, "name": "polyp"}]
    out[0].write_text(json.dumps({"info": {}, "images": images, "annotations": objects, "categories": categories}))
    out[1].write_text(json.dumps(results))
    return len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--videos", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; the median is shown")
    options = parser.parse_args()
    # A command's peak memory starts from that of its parent, so the files are written by another process.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as writer:
        files = [Path(scratch, "truth.json"), Path(scratch, "results.json")]
        frames = writer.submit(write_coco, options.workload, options.videos, files).result()
        print(f"{frames} frames")
        ours = run_ours(["detect", *files], options.repeats)
        report("polyp-metrics", ours)
        for peer in ("pycocotools", "hotcoco"):
            report(peer, run_peer(__file__, [peer, *files], options.repeats), ours)

        more = writer.submit(write_coco, options.workload, 10 * options.videos, files).result()
        print(f"{more} frames")
        longer = run_ours(["detect", *files], options.repeats)
        report("polyp-metrics", longer)
        print(f"  {more / frames:.0f} times the frames took {longer.cpu / ours.cpu:.1f} times the CPU")


if __name__ == "__main__":
    if len(sys.argv) == 5 and sys.argv[1] in ("pycocotools", "hotcoco"):
        write_scores(sys.argv[4], peer_scores(*sys.argv[1:4]))
    else:
        main()
