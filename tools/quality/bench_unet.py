"""A segmenter's Dice on each data set of real frames, at a threshold of 0.5.

python tools/quality/bench_unet.py DATA/polyps/test
"""

import argparse
from pathlib import Path

import numpy as np

from polyp_jax import load_segmenter
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.segmentation.overlap import confusion
from polyp_metrics.segmentation.scores import DICE
from polyp_metrics.stats.resampling import bootstrap_mean
from polyp_metrics.stats.tables import Table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--segmenter", default="unet")
    options = parser.parse_args()
    model, scores = load_segmenter(options.segmenter), {}
    for frame in find_frames(options.data):
        image, truth = read_pair(frame)
        if truth.any():
            scores.setdefault(frame.dataset, []).append(DICE.value(confusion(truth, model.segment(image, truth) > 127)))
    rows = [[name, len(dice), bootstrap_mean(dice)] for name, dice in scores.items()]
    rows.append(["Mean over the sets", "", float(np.mean([np.mean(dice) for dice in scores.values()]))])
    print(Table(["Set", "Frames", "Dice [95%]"], rows).to_markdown())


if __name__ == "__main__":
    main()
