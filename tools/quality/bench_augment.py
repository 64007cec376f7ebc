"""Does training on edits help? One U-Net trained three ways, for the same steps (Polyp-E, Table III).

    python tools/quality/bench_augment.py DATA/polyps --work runs/augment

DATA/polyps holds `train/` and `test/`. Run it again to continue.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from frame_choice import copy_frames, distinct_frames

from polyp_jax import augment, load_segmenter, train
from polyp_metrics.formats.datasets import Frame, find_frames, read_pair
from polyp_metrics.segmentation.overlap import confusion
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.resampling import bootstrap_mean
from polyp_metrics.stats.tables import Table

ARMS = ("real", "paste", "diffusion")
POOLS = {  # CVC-300 is in neither, since it repeats frames of CVC-ColonDB.
    "In distribution": ("Kvasir", "CVC-ClinicDB"),
    "Out of it": ("CVC-ColonDB", "ETIS-LaribPolypDB"),
}


def dice_of_run(work: Path, arm: str, seed: int, steps: int, frames: list[Frame]) -> np.ndarray:
    model = work / "models" / f"{arm}-{seed}-{steps}"
    if not (scores := model.with_suffix(".npy")).exists():
        train("segmenter", work / arm, model, preset="compact", steps=steps, seed=seed)
        segmenter = load_segmenter(model)
        pairs = map(read_pair, frames)
        np.save(scores, [DICE.value(confusion(truth, segmenter.segment(image) > 127)) for image, truth in pairs])
        shutil.rmtree(model)
    return np.load(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=200, help="of the training sets")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    work, test = options.work, find_frames(options.data / "test")
    copy_frames(distinct_frames(find_frames(options.data / "train"), options.frames), work / "frames")
    augment(work / "frames", work / "real", variants="real")
    for editor in ARMS[1:]:
        augment(work / "frames", work / editor, editor=editor)
    seeds = range(options.seeds)
    dice = {arm: np.array([dice_of_run(work, arm, seed, options.steps, test) for seed in seeds]) for arm in ARMS}

    sets = np.array([frame.dataset for frame in test])
    groups = {name: sets == name for name in dict.fromkeys(sets)}
    groups |= {name: np.isin(sets, pool) for name, pool in POOLS.items()}
    rows = [
        [str(name), int(chosen.sum())]
        + [", ".join(f"{score:.3f}" for score in dice[arm][:, chosen].mean(1)) for arm in ARMS]
        + [bootstrap_mean((dice[arm] - dice["real"])[:, chosen].mean(0), span=DICE.drop_range) for arm in ARMS[1:]]
        for name, chosen in groups.items()
    ]
    header = ["Test frames", "n", "Real", "+ paste", "+ diffusion", "Gain, paste", "Gain, diffusion"]
    print(Table(header, rows, "Dice of each seed, and the mean gain with its interval over frames").to_markdown())


if __name__ == "__main__":
    main()
