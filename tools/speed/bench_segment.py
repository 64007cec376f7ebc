"""Time the six-column polyp table, from files to scores, beside pysodmetrics.

    python tools/speed/bench_segment.py DATA/polyps/test DATA/pranet-maps

Each side runs as a whole command. docs/verify.md says how to install pysodmetrics.
"""

import argparse
from pathlib import Path

from whole_command import report, run_ours, run_peer, write_scores


def peer_scores(truth: Path, prediction: Path) -> dict[str, float]:
    """The scores by pysodmetrics, which is asked for the six columns and nothing else."""
    import cv2
    import py_sod_metrics as sod

    overlap = sod.FmeasureV2({"dice": sod.DICEHandler(True, False), "iou": sod.IOUHandler(True, False)})
    meters = [overlap, sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()]
    for path in sorted(truth.glob("*/masks/*")):
        if (predicted := prediction / path.parent.parent.name / f"{path.stem}.png").exists():
            levels, mask = (cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in (predicted, path))
            levels, mask = sod.utils.prepare_data(levels, mask)
            for meter in meters:
                meter.step(levels, mask, normalize=False)
    found = {key: value for meter in meters for key, value in meter.get_results().items()}
    return {
        "dice": found["dice"]["dynamic"].mean(),
        "iou": found["iou"]["dynamic"].mean(),
        "weighted_f": found["wfm"],
        "s_measure": found["sm"],
        "e_measure_max": found["em"]["curve"].max(),
        "mae": found["mae"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", type=Path, help="a folder of data sets, each with masks/")
    parser.add_argument("prediction", type=Path, help="a folder of maps for each data set")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; the median is shown")
    parser.add_argument("--as-peer", metavar="FILE", help=argparse.SUPPRESS)
    options = parser.parse_args()
    folders = [options.truth, options.prediction]
    if options.as_peer:
        write_scores(options.as_peer, peer_scores(*folders))
        return
    ours = run_ours(["segment", *folders, "--protocol", "pranet", "--missing", "skip"], options.repeats)
    print(f"The six-column table on {ours.scores['n']} masks")
    report("polyp-metrics", ours)
    report("pysodmetrics", run_peer(__file__, [*folders, "--as-peer"], options.repeats), ours)


if __name__ == "__main__":
    main()
