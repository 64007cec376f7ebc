"""Does training on edits help? One U-Net trained three ways, for the same steps (Polyp-E, Table III).

    python tools/quality/bench_augment.py DATA/polyps DATA/other-scope/BKAI --work runs/augment

DATA/polyps holds `train/`, `test/` and `sequences.csv`. Run it again to continue.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from frame_choice import copy_frames, distinct_frames, videos_of

from polyp_jax import augment, load_segmenter, train
from polyp_metrics.formats.datasets import Frame, find_frames, read_pair
from polyp_metrics.segmentation.overlap import confusion
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.resampling import bootstrap_mean
from polyp_metrics.stats.tables import Table

ARMS = {  # Training turns, zooms and recolours the frames of every arm.
    "ordinary": ("real",),
    "mild": ("size-30", "position-20"),
    "strong": ("scale-50", "scale-150", "relocate-periphery", "fade-3", "hide-3"),
}
POOLS = {  # CVC-300 is in neither, since it repeats frames of CVC-ColonDB.
    "In distribution": ("Kvasir", "CVC-ClinicDB"),
    "Out of it": ("CVC-ColonDB", "ETIS-LaribPolypDB"),
}
SMALLER = "crop = 128\nbatch_size = 8\n[network]\nsize = 128\n"  # than the preset, so that nine runs fit in an hour


def dice_of_run(work: Path, arm: str, seed: int, steps: int, frames: list[Frame]) -> np.ndarray:
    model = work / "models" / f"{arm}-{seed}-{steps}"
    if not (scores := model.with_suffix(".npy")).exists():
        train("segmenter", work / arm, model, preset="compact", config=work / "unet.toml", steps=steps, seed=seed)
        segmenter = load_segmenter(model)
        pairs = map(read_pair, frames)
        np.save(scores, [DICE.value(confusion(truth, segmenter.segment(image) > 127)) for image, truth in pairs])
        shutil.rmtree(model)
    return np.load(scores)


def gain_table(dice: dict[str, np.ndarray], frames: list[Frame], videos: dict[str, str]) -> Table:
    """`dice[arm]` has a row for each seed, and a column for each frame."""
    sets = np.array([frame.dataset for frame in frames])
    clusters = np.array([videos.get(frame.id, frame.id) for frame in frames])
    groups = {str(name): sets == name for name in dict.fromkeys(sets)}
    groups |= {name: np.isin(sets, pool) for name, pool in POOLS.items()}
    gains = {arm: (dice[arm] - dice["ordinary"]).mean(0) for arm in ARMS if arm != "ordinary"}
    rows = [
        [name, int(chosen.sum())]
        + [", ".join(f"{score:.3f}" for score in dice[arm][:, chosen].mean(1)) for arm in ARMS]
        + [
            bootstrap_mean(gain[chosen], clusters=list(clusters[chosen]), span=DICE.drop_range)
            for gain in gains.values()
        ]
        for name, chosen in groups.items()
    ]
    header = ["Test frames", "n", *ARMS, *(f"Gain, {arm}" for arm in gains)]
    return Table(header, rows, "Dice of each seed, and the mean gain with its interval over videos")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path, help="frames of another scope; each counts as its own video")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=200, help="of the training sets")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    work, test = options.work, find_frames(options.data / "test")
    videos, frames = videos_of(test, options.data / "sequences.csv"), test + find_frames(options.other)
    copy_frames(distinct_frames(find_frames(options.data / "train"), options.frames), work / "frames")
    (work / "unet.toml").write_text(SMALLER)
    dice = {}
    for arm, variants in ARMS.items():
        print(f"{arm}: {len(augment(work / 'frames', work / arm, variants=variants))} training pictures", flush=True)
        dice[arm] = np.array([dice_of_run(work, arm, seed, options.steps, frames) for seed in range(options.seeds)])
    print(gain_table(dice, frames, videos).to_markdown())


if __name__ == "__main__":
    main()
