"""A change to the pixels of an edit must raise METHOD_VERSION, so that no benchmark mixes two methods."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_jax import Editor, build
from polyp_jax.data.synthetic import synthetic_frame, write_synthetic
from polyp_jax.editing.editor import METHOD_VERSION

STORED = Path(__file__).parents[1] / "stored"
SIZE = (128, 160)
VARIANTS = ("healthy", "sham", "control", "size-30", "position-20")
STRONG = ({"scale": 0.5}, {"shift": (0.7, 0.0)})  # these pass through all three stages
OPENCV = f"opencv-{cv2.__version__.split('.')[0]}"  # versions 4 and 5 resample a pasted polyp differently
ROUNDING = 2  # levels; other processors and library versions round differently


def edits(method, folder):
    """The editor's pictures of one frame, side by side. The model is a stored one, so new weights change nothing."""
    for version in "12":
        shutil.copytree(STORED / version / "model", folder / "model", dirs_exist_ok=True)
    editor = Editor(folder / "model" if method in ("diffusion", "paper") else None, method=method)
    write_synthetic(folder / "frames", 1, *SIZE)
    build(folder / "frames", folder / "bench", variants=VARIANTS, model=editor, checks=False)
    pictures = [np.array(Image.open(path)) for path in sorted((folder / "bench").glob("*/images/*.png"))]
    pictures += [editor.edit(*synthetic_frame(0, *SIZE), **request).image for request in STRONG if method != "warp"]
    return np.hstack(pictures)


@pytest.mark.parametrize("method", ["diffusion", "warp", "paste", "paper"])
def test_the_pixels_are_those_stored_for_this_version_of_the_method(method, tmp_path):
    made, path = edits(method, tmp_path), STORED / f"method-{METHOD_VERSION}" / OPENCV / f"{method}.png"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(made).save(path)
        pytest.fail(f"this version had no picture, so {path} was written. Look at it, and commit it")
    stored = np.array(Image.open(path)).astype(int)
    assert made.shape == stored.shape and np.abs(made - stored).max() <= ROUNDING, "raise METHOD_VERSION"
