"""The robustness study (Polyp-E, Table II): the bundled U-Net on every frame, and SAM on a few of each data set.

    python tools/quality/bench_study.py DATA/polyps/test --work runs/study

It needs the `sam` extra. Run it again to continue. It writes the reports `WORK/all/` and `WORK/few/`.
"""

import argparse
from pathlib import Path

from frame_choice import copy_frames, distinct_frames

from polyp_jax import run
from polyp_jax.cli.bars import Bars
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.robustness.tables import alarm_table, comparison_table, direction_table, drop_table, net_drop_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sam-frames", type=int, default=60)
    options = parser.parse_args()
    copy_frames(distinct_frames(find_frames(options.data), options.sam_frames), options.work / "frames")
    with Bars() as bars:
        everything = run(options.data, options.work / "all", progress=bars)
        both = run(options.work / "frames", options.work / "few", segmenters=["unet", "sam"], progress=bars)
    kinds = (drop_table, net_drop_table, direction_table, alarm_table)
    tables = [table(result) for result in (everything, both) for table in kinds]
    print(*(table.to_markdown() for table in [*tables, comparison_table(both)]), sep="\n")


if __name__ == "__main__":
    main()
