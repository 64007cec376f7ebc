"""The robustness study (Polyp-E, Table II): the bundled U-Net on every frame, and SAM on a few of each data set.

    python tools/bench_study.py DATA/polyps/test --work runs/study

It needs the `sam` extra. Run it again to continue. It writes the reports `WORK/all/` and `WORK/few/`.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from frame_choice import distinct_frames

from polyp_jax import predict, run
from polyp_jax.benchmark.folder import BenchmarkFolder
from polyp_jax.cli.bars import Bars
from polyp_metrics import score_robustness, write_report
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.robustness.tables import alarm_table, comparison_table, direction_table, drop_table, net_drop_table
from polyp_metrics.storage.manifest import read_manifest, write_manifest


def copy_part(bench: Path, ids: set[str], out: Path) -> None:
    """The same folder as a build of these frames alone, since a sample does not depend on the others."""
    whole = read_manifest(bench)
    part = replace(
        whole,
        sources=tuple(source for source in whole.sources if source.id in ids),
        samples=tuple(sample for sample in whole.samples if sample.id in ids),
    )
    for sample in part.samples:
        for path in BenchmarkFolder(bench, whole).files(sample) if sample.verdict == "kept" else ():
            (copy := out / path.relative_to(bench)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    write_manifest(out, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sam-frames", type=int, default=60)
    options = parser.parse_args()
    whole, few = options.work / "all", options.work / "few"
    ids = {frame.id for frame in distinct_frames(find_frames(options.data), options.sam_frames)}
    with Bars() as bars:
        everything = run(options.data, whole, progress=bars)
        copy_part(whole / "benchmark", ids, few / "benchmark")
        predict(few / "benchmark", few / "sam", segmenter="sam", progress=bars)
    both = score_robustness(
        few / "benchmark", {"unet": whole / "predictions/unet", "sam": few / "sam"}, prompted=["sam"]
    )
    write_report(both, few)
    kinds = (drop_table, net_drop_table, direction_table, alarm_table)
    tables = [table(result) for result in (everything, both) for table in kinds]
    print(*(table.to_markdown() for table in [*tables, comparison_table(both)]), sep="\n")


if __name__ == "__main__":
    main()
