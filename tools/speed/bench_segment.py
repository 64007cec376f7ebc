"""Time the six-column polyp table, from files to scores, beside pysodmetrics: for one method, or for ten.

    python tools/speed/bench_segment.py DATA/polyps/test DATA/pranet-maps
    python tools/speed/bench_segment.py DATA/polyps/test DATA/pranet-maps --methods /tmp/methods

Each side runs as a whole command. The ten methods are the given maps, shifted and made harder or softer. pysodmetrics
shares nothing between maps, so it scores a sample of them, and the time of its loop is scaled up to all of them.
docs/verify.md says how to install it.
"""

import argparse
import shutil
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from whole_command import report, run_ours, run_peer, run_table, write_scores

METHODS = 10
SAMPLED = 4  # The sample has every fourth frame, from each method in turn.


def write_methods(truth: Path, prediction: Path, folder: Path) -> None:
    """A mask that has no map gets that of the frame before it."""
    for index, path in enumerate(sorted(truth.glob("*/masks/*"))):
        name = Path(path.parent.parent.name, f"{path.stem}.png")
        if (prediction / name).exists():
            levels = cv2.imread(str(prediction / name), cv2.IMREAD_GRAYSCALE)
        for method in range(METHODS):
            curve = np.rint(255 * np.linspace(0, 1, 256) ** (1 + (-1) ** method * method / 30)).astype(np.uint8)
            (target := folder / f"m{method}" / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(target), np.roll(cv2.LUT(levels, curve), method, axis=method % 2))
        if index % SAMPLED == 0:
            (target := folder / "sample" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / f"m{index // SAMPLED % METHODS}" / name, target)


def peer_scores(truth: Path, prediction: Path) -> dict[str, float]:
    """The scores by pysodmetrics, which is asked for the six columns and nothing else."""
    import py_sod_metrics as sod

    wall, cpu = time.perf_counter(), time.process_time()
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
        "loop_wall": time.perf_counter() - wall,
        "loop_cpu": time.process_time() - cpu,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", type=Path, help="a folder of data sets, each with masks/")
    parser.add_argument("prediction", type=Path, help="a folder of maps for each data set")
    parser.add_argument("--methods", type=Path, help="where to keep the ten methods' maps; without it, time one")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; the median is shown")
    parser.add_argument("--as-peer", metavar="FILE", help=argparse.SUPPRESS)
    options = parser.parse_args()
    folders = [options.truth, options.prediction]
    if options.as_peer:
        write_scores(options.as_peer, peer_scores(*folders))
        return
    if options.methods:
        if not options.methods.exists():
            write_methods(*folders, options.methods)
        folders[1] = options.methods / "sample"
    ours = run_ours(["segment", *folders, "--protocol", "pranet", "--missing", "skip"], options.repeats)
    peer = run_peer(__file__, [*folders, "--as-peer"], options.repeats)
    wall, cpu = peer.scores.pop("loop_wall"), peer.scores.pop("loop_cpu")
    print(f"The six-column table on {ours.scores['n']} masks")
    report("polyp-metrics", ours)
    report("pysodmetrics", peer, ours)
    if not options.methods:
        return
    methods = [f"m{method}={options.methods / f'm{method}'}" for method in range(METHODS)]
    for title, flags in (("paired tests", ["--no-figures"]), ("paired tests and figures", [])):
        table = run_table([options.truth, *methods, "--protocol", "pranet", *flags], options.repeats)
        rest = sum(method["n"] for method in table.scores.values()) / ours.scores["n"] - 1
        print(f"{METHODS} methods on {table.scores['m0']['n']} masks, with {title}; pysodmetrics' time is an estimate")
        report("polyp-metrics", table)
        estimate = replace(peer, wall=peer.wall + rest * wall, cpu=peer.cpu + rest * cpu)
        report("pysodmetrics", estimate, replace(table, scores=ours.scores))


if __name__ == "__main__":
    main()
