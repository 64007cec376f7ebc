"""Draw the README's picture, from a synthetic frame: python tools/bundled/readme_picture.py docs/edits.png"""

import sys
from pathlib import Path

import cv2

from polyp_jax import Editor
from polyp_jax.data.sheets import sheet
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics.formats.images import write_png

REQUESTS = {
    "gone": {"remove": True},
    "smaller": {"scale": 0.7},
    "bigger": {"scale": 1.3},
    "elsewhere": {"shift": (0.6, -0.5)},
}


def main() -> None:
    frame, editor = synthetic_frame(2, 192, 230), Editor()
    pictures = {"synthetic frame": frame[0]} | {
        name: editor.edit(*frame, **how).image for name, how in REQUESTS.items()
    }
    for name, picture in pictures.items():
        cv2.putText(picture, name, (55, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    write_png(Path(sys.argv[1]), sheet([list(pictures.values())]))


if __name__ == "__main__":
    main()
