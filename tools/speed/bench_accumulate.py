"""Time Dice and IoU in a training loop, beside torchmetrics on the CPU.

    python tools/speed/bench_accumulate.py DATA/polyps/test DATA/pranet-maps

Both get the same PyTorch batches of real masks and maps, at 352 pixels. It needs `pip install torchmetrics`,
which cannot be imported beside a torch-fidelity that lacks torchvision.
"""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torchmetrics.classification import BinaryStatScores
from torchmetrics.segmentation import DiceScore, MeanIoU

from polyp_metrics import DiceAccumulator, SegmentationAccumulator
from polyp_metrics.formats.images import read_map, read_mask
from polyp_metrics.formats.pairing import pair_files

Batches = Sequence[tuple[torch.Tensor, torch.Tensor]]
Scores = tuple[float, float]

SIZE, BATCH = (352, 352), 16


def ours(kind: type[SegmentationAccumulator], batches: Batches, logits: bool) -> Scores:
    scores = kind()
    for truth, output in batches:
        scores.update(truth, output, logits=logits)
    summary = scores.result().summary
    return summary["dice"], summary["iou"]


def with_segmentation_metrics(batches: Batches, logits: bool) -> Scores:
    dice, iou = DiceScore(1), MeanIoU(1)
    for truth, output in batches:
        predicted = output >= (0 if logits else 0.5)
        dice.update(predicted, truth)
        iou.update(predicted, truth)
    return float(dice.compute()), float(iou.compute())


def with_counts(batches: Batches, logits: bool) -> Scores:
    """One metric that counts each image's pixels once, with its checks of the input turned off."""
    counts = BinaryStatScores(multidim_average="samplewise", validate_args=False)
    for truth, output in batches:
        counts.update(output >= (0 if logits else 0.5), truth)
    tp, fp, _, fn, _ = counts.compute().T
    return float((2 * tp / (2 * tp + fp + fn)).mean()), float((tp / (tp + fp + fn)).mean())


def measure(loops: Mapping[str, Callable[[], Scores]], images: int, repeats: int) -> dict[str, tuple[float, Scores]]:
    """Milliseconds of wall time for an image, in the best run: other work slows PyTorch's threads far more than us."""
    runs: dict[str, list[tuple[float, Scores]]] = {name: [] for name in loops}
    for _ in range(repeats):  # In turns, so that each meets the same load.
        for name, loop in loops.items():
            start, scores = time.perf_counter(), loop()
            runs[name].append((1000 * (time.perf_counter() - start) / images, scores))
    return {name: min(own) for name, own in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", type=Path)
    parser.add_argument("prediction", type=Path)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    pairs = pair_files(options.truth, options.prediction, "skip").pairs[::4]
    truth = torch.tensor(np.array([cv2.resize(read_mask(pair.truth).view(np.uint8), SIZE) for pair in pairs]))[:, None]
    maps = np.array(
        [cv2.resize(read_map(pair.prediction) / np.float32(255), SIZE) for pair in pairs if pair.prediction]
    )
    probabilities = torch.tensor(maps)[:, None].clamp(0, 1)
    print(f"{len(pairs)} images; PyTorch has {torch.get_num_threads()} threads")
    for title, masks, output, logits in (
        ("bool masks, probabilities", truth.bool(), probabilities, False),
        ("int64 masks, probabilities", truth.long(), probabilities, False),
        ("int64 masks, logits", truth.long(), probabilities.logit(1e-6), True),
    ):
        batches = list(zip(masks.split(BATCH), output.split(BATCH), strict=True))
        loops = {
            "DiceAccumulator": partial(ours, DiceAccumulator),
            "DiceScore and MeanIoU": with_segmentation_metrics,
            "BinaryStatScores": with_counts,
        } | ({"SegmentationAccumulator": partial(ours, SegmentationAccumulator)} if logits else {})
        runs = measure(
            {name: partial(each, batches, logits) for name, each in loops.items()}, len(pairs), options.repeats
        )
        print(title)
        for name, (took, (dice, iou)) in runs.items():
            print(
                f"  {name:<24}{took:6.3f} ms {took / runs['DiceAccumulator'][0]:5.1f}x   Dice {dice:.5f}  IoU {iou:.5f}"
            )


if __name__ == "__main__":
    main()
