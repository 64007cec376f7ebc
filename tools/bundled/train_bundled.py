"""Train the bundled model, and pack it in float16.

    python tools/bundled/train_bundled.py DATA/polyps/train --work runs/bundled

Give it the training frames alone. Run it again to continue after any interruption. With `--init MODEL`, the stages
train on from that model's weights and keep its autoencoder, and one that is given 0 steps stays as it is.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from polyp_jax import train
from polyp_jax.training.loop import Progress
from polyp_jax.training.presets import PRESETS
from polyp_jax.training.starting import borrowed
from polyp_jax.weights.folder import (
    BUNDLED,
    STAGES,
    ModelConfig,
    read_config,
    read_weights,
    write_config,
    write_weights,
)
from polyp_jax.weights.seen import write_seen

STEPS = {"autoencoder": 8000, "segmenter": 11_500, "background": 13_430, "boundary": 2000, "blend": 1000}

# Every report made with the model shows these. They must agree with docs/model-card.md.
NOTES = (
    "These edits come from the small bundled model, which was trained for a few hours on a CPU. Size and position "
    "edits are mostly real tissue, bent along with the polyp. A large fill is smoother than real tissue, and its fine "
    "texture is borrowed from elsewhere in the frame.",
    "No clinician has judged these edits. Read each drop net of control, and each alarm beside sham. "
    "For research only.",
)


def show(now: Progress) -> None:
    held_out = "" if now.validation_loss is None else f", held out {now.validation_loss:.4f}"
    detail = "" if now.loss is None else f": loss {now.loss:.4f}{held_out}, {now.images_per_second:.0f} images/s"
    print(f"{now.stage} {now.step}/{now.steps}{detail}", flush=True)


def seed_from_background(model: Path, start: Path) -> None:
    """The other two denoisers start from the background's U-Net, and measure a whitening of their own."""
    background = read_weights(model, "background")
    for stage in ("blend", "boundary"):
        network = PRESETS["compact"][stage].network
        write_weights(start, stage, replace(borrowed(network, background), config=network))


def pack(model: Path, out: Path) -> None:
    for stage in STAGES:
        # The denoisers name their autoencoder by its digest, which rounding would change. It is small anyway.
        write_weights(out, stage, read_weights(model, stage), "float32" if stage == "autoencoder" else "float16")
    write_seen(out, [], started_from=model)
    write_config(out, ModelConfig(notes=NOTES, stages=read_config(out).stages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="holds the checkpoints")
    parser.add_argument("--init", type=Path, help="a model folder to train on from; it must not change meanwhile")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    for name, steps in STEPS.items():
        parser.add_argument(f"--{name}", type=int, default=steps, metavar="STEPS")
    options = parser.parse_args()
    model, start = options.work / "model", options.work / "start"

    def train_each(stages: tuple[str, ...], init: Path | None) -> None:
        for stage in stages:
            if steps := getattr(options, stage):
                train(stage, options.data, model, steps=steps, init=init, progress=show)

    train_each(
        ("segmenter", "background") if options.init else ("autoencoder", "segmenter", "background"), options.init
    )
    if not options.init:
        seed_from_background(model, start)
    train_each(("boundary", "blend"), options.init or start)
    pack(model, options.out)


if __name__ == "__main__":
    main()
