"""Predictions and votes are refused on any benchmark but the one that they were made on."""

import shutil

import numpy as np
import pytest

import polyp_jax
from polyp_jax.reviews.panel import Panel
from polyp_metrics import InputError, score_detection, score_robustness, score_segmentation
from polyp_metrics.formats.images import read_frame, write_png


def bright(image):
    return (image[..., 0] > 150).astype(np.float32)


@pytest.fixture
def build(small_frames, tmp_path):
    def make(name, **options):
        options = {"limit": 1, "variants": "size-10", **options}
        polyp_jax.build(small_frames, tmp_path / name, editor="paste", checks=False, **options)
        return tmp_path / name

    return make


def change_a_frame(data):
    path = min((data / "images").iterdir())
    write_png(path, read_frame(path) ^ 1)


@pytest.mark.parametrize("change", ["seed", "frame"])
def test_maps_for_another_benchmark_are_refused(build, small_frames, tmp_path, change):
    maps = tmp_path / "maps"
    polyp_jax.predict(build("first"), maps, segmenter=bright)
    if change == "frame":
        change_a_frame(small_frames)
    second = build("second", seed=int(change == "seed"))
    with pytest.raises(InputError, match=f"another benchmark.*another {change}"):
        score_robustness(second, {"m": maps})
    for score in (score_segmentation, score_detection):
        with pytest.raises(InputError, match=f"another benchmark.*another {change}"):
            score(second / "size-10/masks", maps / "size-10")


def test_maps_serve_a_part_of_their_benchmark_and_need_no_record(build, tmp_path):
    maps = tmp_path / "maps"
    polyp_jax.predict(build("whole", limit=2, variants="size-10,size-20"), maps, segmenter=bright)
    first = score_robustness(build("part"), {"m": maps}).scores.groups
    (maps / "predictions.json").write_text('[{"image_id": 1}]')  # another program's file of that name
    assert score_robustness(tmp_path / "part", {"m": maps}).scores.groups == first


def test_a_ballot_on_other_frames_with_the_same_ids_is_refused(build, small_frames):
    with Panel(first := build("first"), "a", "curate") as panel:
        panel.rating("a").answer(0, "reject")
    with Panel(build("first", limit=2), "a", "curate") as panel:  # It may grow.
        assert panel.rating("a").answers == {0: "reject"}
    change_a_frame(small_frames)
    shutil.copytree(first / "review", (second := build("second")) / "review")
    with pytest.raises(InputError, match=r"votes on another benchmark.*another frame"):
        Panel(second, "a", "curate")
