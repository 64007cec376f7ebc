"""The background stage beside `cv2.inpaint`, on holes cut from healthy tissue, where the right answer is known.

    python tools/bench_fill.py DATA/polyps/test --frames 100 --sheet fills.png

The perceptual distance is one minus the cosine between DINOv2-small's patch features of the fill and of the true
tissue, averaged over the patches in the hole. It needs `pip install torch transformers`, and downloads the network.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import AutoModel

from polyp_jax import Editor
from polyp_jax.benchmark.segmenters import load_segmenter
from polyp_jax.data.fill import smooth_fill
from polyp_jax.data.holes import HOLE_MARGIN, healthy_hole, polyp_hole
from polyp_jax.data.pixels import Image, Mask, erode, resize, to_image, to_pixels
from polyp_jax.data.sheets import sheet
from polyp_jax.data.store import is_held_out
from polyp_jax.data.window import Window
from polyp_jax.editing.baseline import baseline_fill
from polyp_jax.editing.scene import Scene
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.formats.images import write_png

SIDE, PATCH = 224, 14
MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
LESION_SHARE = 0.1  # a fill counts as a lesion when the segmenter marks this much of it


def fills(editor: Editor, scene: Scene, hole: Mask, seed: int) -> dict[str, Image]:
    painted = {
        "ours": editor.backgrounds([scene], [seed])[0],
        "cv2.inpaint, Telea": baseline_fill(scene, hole),
        "cv2.inpaint, Navier-Stokes": baseline_fill(scene, hole, cv2.INPAINT_NS),
        "smooth fill, no network": to_image(smooth_fill(to_pixels(scene.image), scene.tissue & ~hole)),
    }
    return {name: np.where(hole[..., None], image, scene.image) for name, image in painted.items()}


def distances(network: torch.nn.Module, crops: list[np.ndarray], hole: np.ndarray) -> np.ndarray:
    """Each crop's distance from the first."""
    batch = torch.from_numpy((np.stack(crops) / 255 - MEAN) / SPREAD).permute(0, 3, 1, 2)
    with torch.no_grad():
        features = torch.nn.functional.normalize(network(batch).last_hidden_state[:, 1:], dim=-1).numpy()
    weights = resize(hole, SIDE // PATCH, SIDE // PATCH).ravel()
    return np.average(1 - (features * features[0]).sum(-1), axis=1, weights=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--held-out", action="store_true", help="only the training frames that training leaves out")
    parser.add_argument("--sheet", type=Path, help="write the first twelve holes here")
    options = parser.parse_args()
    editor, segmenter = Editor(options.model), load_segmenter(options.model or "unet")
    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    frames = [frame for frame in find_frames(options.data) if is_held_out(frame) or not options.held_out]
    rng = np.random.default_rng(0)

    names, scores, lesions, pictures = [], [], [], []
    for index in rng.permutation(len(frames)):
        source = Scene(*read_pair(frames[index]))
        core = erode(healthy_hole(source.mask, source.tissue, rng), HOLE_MARGIN * source.unit)
        if not core.any():
            continue
        scene = Scene(source.image, core)
        hole = polyp_hole(core, scene.view)
        images = {"the true tissue": scene.image} | fills(editor, scene, hole, int(index))
        window = Window.around(hole, SIDE, 512)
        crops = [window.cut(image) for image in images.values()]
        names = list(images)
        scores.append(distances(network, crops, window.cut(hole)))
        lesions.append([(segmenter.segment(image)[hole] > 127).mean() > LESION_SHARE for image in images.values()])
        pictures.append([crop.astype(np.uint8) for crop in crops[:3]])
        if len(scores) == options.frames:
            break

    table = np.array(scores)
    resampled = table[rng.integers(len(table), size=(2000, len(table)))].mean(1)
    print(f"{len(table)} holes\n{'fill':28}distance  minus ours [95%]         ours is closer  seen as a lesion")
    for column, name in enumerate(names):
        low, high = np.quantile(resampled[:, column] - resampled[:, 1], [0.025, 0.975])
        gap, wins = (table[:, column] - table[:, 1]).mean(), (table[:, 1] < table[:, column]).sum()
        versus = f"{gap:+.3f} [{low:+.3f}, {high:+.3f}]  {wins:14}" if column > 1 else " " * 39
        print(f"{name:28}{table[:, column].mean():8.3f}  {versus}  {np.array(lesions)[:, column].sum():16}")
    if options.sheet:
        write_png(options.sheet, sheet([a + b for a, b in zip(pictures[:12:2], pictures[1:12:2], strict=False)]))


if __name__ == "__main__":
    main()
