"""The picture ladders on a video file with boxes."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest

import polyp_jax
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics import InputError
from polyp_metrics.formats.images import read_frame
from polyp_metrics.robustness.trackers.scoring import score_clips
from polyp_metrics.tracking import ReadOptions

LENGTH = 6
BOXES = [[frame, 7, 10 + frame, 20, 30, 40] for frame in (2, 3, 5)]


def write_video(path, length=LENGTH):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (120, 96))
    image = cv2.cvtColor(synthetic_frame(0, 96, 120)[0], cv2.COLOR_RGB2BGR)
    for _ in range(length):
        video.write(image)
    video.release()
    return path


def mot(rows):
    return "".join(",".join(map(str, row)) + ",1,1,1\n" for row in rows)


def frame_list(length=LENGTH):
    """At half the video's size, and with no ids."""
    corners = {frame: [x / 2, y / 2, (x + w) / 2, (y + h) / 2] for frame, _, x, y, w, h in BOXES}
    frames = [[{"bbox": corners[frame]}] if frame in corners else [] for frame in range(1, length + 1)]
    return json.dumps({"width": 60, "height": 48, "frames": frames})


def make(folder, name, text, length=LENGTH, **options):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    options = {"variants": "noise-5"} | options
    return polyp_jax.clips(write_video(folder / "v.mp4", length), folder / "out", boxes=folder / name, **options)


def truth_of(folder):
    return np.loadtxt(folder / "gt/gt.txt", delimiter=",")[:, :6].tolist()


def test_the_picture_changes_in_view_and_the_boxes_stay(tmp_path):
    record = make(tmp_path, "gt.txt", mot(BOXES), variants="noise-5, Underexpose")
    assert [event.name for event in record.events] == ["real", *(f"underexpose-{n}" for n in range(1, 6)), "noise-5"]
    assert (record.sources[0].frames, record.sources[0].fps) == (LENGTH, 30)
    assert all(truth_of(tmp_path / "out" / event.name / "v") == BOXES for event in record.events)

    def frame(event, number=1):
        return read_frame(tmp_path / f"out/{event}/v/img1/{number:06}.jpg").astype(float)

    assert np.abs(frame("real") - synthetic_frame(0, 96, 120)[0]).mean() < 8
    assert np.all(np.diff([frame(event.name).mean() for event in record.events[:6]]) < 0)
    assert frame("noise-5")[:4, :4].max() < 10
    assert (frame("noise-5", 1) - frame("noise-5", 2)).std() > 10


def test_boxes_at_another_size_and_without_ids_give_only_deta(tmp_path):
    make(tmp_path, "v.json", frame_list())
    assert truth_of(tmp_path / "out/real/v") == [[frame, -1, *box] for frame, _, *box in BOXES]
    for event, rows in (("real", BOXES), ("noise-5", BOXES[:1])):
        (tmp_path / "tracks" / event).mkdir(parents=True)
        (tmp_path / "tracks" / event / "v.txt").write_text(mot(rows))
    scores = score_clips(tmp_path / "out", {"it": tmp_path / "tracks"}).scores
    entries = scores.groups["it"]["noise-5"]
    assert entries["deta_drop"] == pytest.approx(2 / 3)
    assert {entries[key] for key in ("hota", "assa", "mota", "idf1", "switches")} == {None}
    assert "no track ids" in " ".join(scores.notes)


def test_frames_that_count_from_0_move_to_their_pictures(tmp_path):
    rows = [[frame - 1, *rest] for frame, *rest in BOXES]
    make(tmp_path / "proven", "gt.txt", mot([[0, 7, 1, 1, 5, 5], *rows]))
    make(tmp_path / "stated", "gt.txt", mot(rows), reading=ReadOptions(frame_offset=1))
    assert truth_of(tmp_path / "proven/out/real/v")[1:] == truth_of(tmp_path / "stated/out/real/v") == BOXES


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("v.json", frame_list(5), "lists 5 of the 6 frames"), ("gt.txt", mot([[9, 1, 1, 1, 5, 5]]), "has frame 9")],
)
def test_boxes_of_another_length_are_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        make(tmp_path, name, text)
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "gt.txt").write_text(mot(BOXES))
    (tmp_path / "v.mp4").write_bytes(b"not a video")
    with pytest.raises(InputError, match="not a video"):
        polyp_jax.clips(tmp_path / "v.mp4", tmp_path / "out", boxes=tmp_path / "gt.txt")
    with pytest.raises(InputError, match="--boxes"):
        polyp_jax.clips(tmp_path / "v.mp4", tmp_path / "out")


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for length in (10, 150):
        tracemalloc.start()
        make(tmp_path / str(length), "gt.txt", mot(BOXES), length, variants="underexpose-1")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 140 * 96 * 120 * 3 / 4


def test_a_real_video_keeps_every_box(real_data, tmp_path):
    video = real_data / "video"
    polyp_jax.clips(video / "seq1.mp4", tmp_path, boxes=video / "gt", variants="cast-3", frames=3)
    listed = json.loads((video / "gt/seq1.json").read_text())["frames"][:3]
    corners = [[number, *each["bbox"]] for number, boxes in enumerate(listed, 1) for each in boxes]
    assert [[n, x, y, x + w, y + h] for n, _, x, y, w, h in truth_of(tmp_path / "cast-3/seq1")] == corners
