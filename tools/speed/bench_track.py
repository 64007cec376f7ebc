"""Time `polyp-metrics track`, from files to scores, beside motrics and TrackEval.

    python tools/speed/bench_track.py WORKLOAD [--repeats 3] [--trackeval-videos 2]

WORKLOAD is laid out as TrackEval expects: gt/<video>/{gt/gt.txt,seqinfo.ini} and trackers/t/data/<video>.txt.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from whole_command import report, run_ours, run_peer, write_scores

_PREDICTIONS = "trackers/t/data"
_SCALING_ROWS = 100_000


def motrics_scores(workload: Path) -> dict[str, float]:
    """By its native interface, the fastest that it has."""
    import motrics

    hits = truth = 0
    for video in sorted((workload / "gt").iterdir()):
        files = (video / "gt/gt.txt", workload / _PREDICTIONS / f"{video.name}.txt")
        true_ids, true_boxes, ids, boxes = motrics.align_frames(*map(motrics.load_motchallenge, files))
        result = motrics.evaluate(motrics.Frames(ids=true_ids, boxes=true_boxes), motrics.Frames(ids=ids, boxes=boxes))
        hits, truth = hits + result.identity.idtp, truth + result.clear.num_gt
    return {"idr": hits / truth}


def trackeval_scores(workload: Path) -> dict[str, float]:
    import trackeval

    videos = dict.fromkeys(video.name for video in (workload / "gt").iterdir())
    folders = {"GT_FOLDER": str(workload / "gt"), "TRACKERS_FOLDER": str(workload / "trackers")}
    dataset = trackeval.datasets.MotChallenge2DBox(
        folders | {"SEQ_INFO": videos, "SKIP_SPLIT_FOL": True, "BENCHMARK": "MOT15"}
    )
    quiet = dict.fromkeys(("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES", "TIME_PROGRESS"), False)
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    results, _ = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None}).evaluate([dataset], metrics)
    scores = results["MotChallenge2DBox"]["t"]["COMBINED_SEQ"]["pedestrian"]
    return {"hota": scores["HOTA"]["HOTA"].mean(), "mota": scores["CLEAR"]["MOTA"], "idf1": scores["Identity"]["IDF1"]}


def link_videos(workload: Path, videos: list[str], out: Path) -> None:
    for name in (f"{part}/{video}{end}" for video in videos for part, end in (("gt", ""), (_PREDICTIONS, ".txt"))):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).symlink_to((workload / name).resolve())


def repeat_video(files: list[Path], times: int, out: list[Path]) -> int:
    """Write one video `times` over as one long video, with new ids each time. Returns its last frame."""
    last_frame = last_id = 0
    for file in files:
        with open(file) as lines:
            for frame, track, _ in (line.split(",", 2) for line in lines):
                last_frame, last_id = max(last_frame, int(frame)), max(last_id, int(track))
    for file, copy in zip(files, out, strict=True):
        with open(copy, "w") as target:
            for k in range(times):
                with open(file) as lines:
                    rows = (line.split(",", 2) for line in lines)
                    target.writelines(f"{int(f) + k * last_frame},{int(i) + k * last_id},{rest}" for f, i, rest in rows)
    return times * last_frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="runs of polyp-metrics and motrics; the median is shown")
    parser.add_argument("--trackeval-videos", type=int, default=2, help="how many of the videos TrackEval gets")
    options = parser.parse_args()
    workload, repeats = options.workload, options.repeats
    videos = sorted(video.name for video in (workload / "gt").iterdir())

    print(f"All videos ({len(videos)})")
    ours = run_ours(["track", workload / "gt", workload / _PREDICTIONS], repeats)
    report("polyp-metrics", ours)
    report("motrics", run_peer(__file__, ["motrics", workload], repeats), ours)

    with tempfile.TemporaryDirectory() as scratch:
        part, few = Path(scratch), videos[: options.trackeval_videos]
        link_videos(workload, few, part)
        print(f"The first videos ({len(few)})")
        ours = run_ours(["track", part / "gt", part / _PREDICTIONS], repeats)
        report("polyp-metrics", ours)
        report("TrackEval", run_peer(__file__, ["trackeval", part], 1), ours)

        print("The first video, repeated into one long one")
        files = [workload / "gt" / videos[0] / "gt/gt.txt", workload / _PREDICTIONS / f"{videos[0]}.txt"]
        with open(files[0]) as lines:
            times = max(1, _SCALING_ROWS // sum(1 for _ in lines))
        long_files, runs = [part / "truth.txt", part / "tracks.txt"], []
        for factor in (times, 10 * times):
            frames = repeat_video(files, factor, long_files)
            runs.append(run_ours(["track", *long_files], repeats))
            report(f"{frames} frames", runs[-1])
        print(f"  ten times the frames took {runs[1].cpu / runs[0].cpu:.1f} times the CPU")


if __name__ == "__main__":
    peers = {"motrics": motrics_scores, "trackeval": trackeval_scores}
    if len(sys.argv) == 4 and sys.argv[1] in peers:
        write_scores(sys.argv[3], peers[sys.argv[1]](Path(sys.argv[2])))
    else:
        main()
