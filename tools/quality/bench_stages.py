"""What the blend and the boundary stage add to the edits that pass through them.

    python tools/quality/bench_stages.py DATA/polyps/test DATA/other-scope/BKAI --frames 30

Each polyp is halved, and moved by 0.7 of its box: too far for its tissue to follow, so it is pasted. Every arm makes
the same edits from the same noise, and none is rejected. It needs the `quality` extra and scikit-learn.
"""

from contextlib import suppress

import numpy as np
from frame_choice import chosen_frames, parser_with_frames
from instruments import probe_auc

from polyp_jax import Editor
from polyp_jax.editing.diffusion import Diffusion
from polyp_jax.editing.scene import CannotEdit
from polyp_jax.weights.folder import BUNDLED
from polyp_metrics.formats.datasets import read_pair
from polyp_metrics.quality import crop_around, kid, load_extractor
from polyp_metrics.stats.tables import Table

ARMS = {"both": ("blend", "boundary"), "no blend": ("boundary",), "no boundary": ("blend",), "neither": ()}


def requests(mask: np.ndarray) -> list[dict]:
    """The shift is towards the frame's other side, where there is room."""
    towards = np.sign(mask.shape[1] / 2 - np.nonzero(mask)[1].mean())
    return [{"scale": 0.5}, {"shift": (0.7 * towards, 0.0)}]


def main() -> None:
    options = parser_with_frames(__doc__).parse_args()
    editors = [Editor(method=Diffusion(options.model or BUNDLED, stages=stages)) for stages in ARMS.values()]
    extract, features, sources = load_extractor("dinov2"), [], []
    for frame in chosen_frames(options):
        image, mask = read_pair(frame)
        for request in requests(mask):
            with suppress(CannotEdit):
                edits = [editor.edit(image, mask, **request) for editor in editors]
                features.append(extract([crop_around(image, mask), *(crop_around(e.image, e.mask) for e in edits)]))
                sources.append(f"{frame.dataset}/{frame.id}")
    real, *arms = np.stack(features, axis=1)
    rows = [
        [name, kid(real, arm, paired=True, clusters=sources), probe_auc(real, arm, sources)]
        for name, arm in zip(ARMS, arms, strict=True)
    ]
    print(Table(["Stages", "Crop KID", "Probe AUC"], rows, f"{len(real)} edits", digits=2).to_markdown())


if __name__ == "__main__":
    main()
