"""Animated stills: their truth, their files, and trackers whose scores are known beforehand."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import polyp_jax
import polyp_metrics.cli
from polyp_jax.adapters.trackers import load_tracker
from polyp_jax.benchmark.clips.camera import camera_path
from polyp_jax.benchmark.clips.tracks import predict_tracks
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics import InputError, read_result
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.robustness.trackers.scoring import score_clips
from polyp_metrics.storage.clip_records import read_clips
from polyp_metrics.tracking import score_tracking

FRAMES, GAPS = 20, {"hide", "leave"}
EVENTS = ["control", "approach", "recede", "hide", "leave", "blur", "glare"]
OPTIONS = {"frames": FRAMES, "editor": "paste"}
GREEN = (20, 200, 20)


def painted(*centres):
    """A synthetic frame whose polyps are green, so that their pixels can be told without any mask."""
    image, _ = synthetic_frame(0, 96, 120)
    rows, columns = np.indices((96, 120))
    mask = np.any([np.hypot(columns - x, rows - y) < 11 for x, y in centres], axis=0) & image.any(-1)
    image[mask] = GREEN
    return image, mask


def write_stills(folder, **stills):
    for name, arrays in stills.items():
        for kind, array in zip(("images", "masks"), arrays, strict=True):
            write_png(folder / kind / f"{name}.png", array)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    stills = {"one": painted((55, 45)), "two, apart": painted((35, 40), (85, 55)), "cut": painted((60, 10))}
    return write_stills(tmp_path_factory.mktemp("stills"), **stills)


@pytest.fixture(scope="module")
def clips(data, tmp_path_factory):
    record = polyp_jax.clips(data, out := tmp_path_factory.mktemp("made") / "clips", **OPTIONS)
    assert len(record.kept) == 3 * len(EVENTS)
    return out


def truth_of(folder):
    return np.loadtxt(folder / "gt/gt.txt", delimiter=",", ndmin=2)


def frames_of(folder):
    return np.array([read_frame(path) for path in sorted(folder.glob("img1/*.jpg"))], int)


def masks_of(folder):
    return np.array([Image.open(path) for path in sorted(folder.glob("masks/*.png"))])


def perfect(folder):
    rows = truth_of(folder)
    return [rows[rows[:, 0] == frame][:, [2, 3, 4, 5, 1]] for frame in range(1, FRAMES + 1)]


def forgetful(folder):
    """A polyp that was not in the last frame gets a new id."""
    ids, used = {}, 0
    for rows in perfect(folder):
        ids = {polyp: ids.get(polyp) or (used := used + 1) for polyp in rows[:, 4]}
        yield [[*row[:4], ids[row[4]]] for row in rows]


def late(folder):
    """It misses the first two frames after a gap."""
    seen = perfect(folder)
    for frame, rows in enumerate(seen):
        yield [row for row in rows if all(row[4] in earlier[:, 4] for earlier in seen[max(0, frame - 2) : frame])]


def shaky(folder):
    rng = np.random.default_rng(list(folder.name.encode()))
    for rows in forgetful(folder):
        kept = [np.abs(row + np.append(rng.normal(0, 2, 4), 0)) for row in rows if rng.random() < 0.85]
        yield kept + [[*rng.uniform(5, 50, 4), 99]] * (rng.random() < 0.2)


def tracked(clips, out, function):
    predict_tracks(clips, out, load_tracker(function), None, lambda *_: None)
    return score_clips(clips, {"it": out})


@pytest.mark.parametrize("event", ["control", "approach", "recede", "hide", "leave"])
def test_the_masks_are_where_the_polyps_pixels_are_and_the_boxes_are_theirs(clips, event):
    for folder in (clips / event).iterdir():
        frames, masks, rows = frames_of(folder), masks_of(folder), truth_of(folder)
        for frame, mask in zip(frames, masks > 0, strict=True):
            green, near = frame[..., 1] > frame[..., 0] + 15, np.ones((5, 5), np.uint8)
            assert green[cv2.erode(mask.view(np.uint8), near) > 0].all()
            assert not green[cv2.dilate(mask.view(np.uint8), near) == 0].any()
        boxes = []
        for frame, polyp in np.argwhere([np.bincount(mask.ravel(), minlength=3)[1:] for mask in masks]):
            y, x = np.nonzero(masks[frame] == polyp + 1)
            boxes.append([frame + 1, polyp + 1, x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1])
        assert rows[:, :6].tolist() == boxes


def test_each_event_does_what_it_says(clips):
    area = {event: (masks_of(clips / event / "one") > 0).sum((1, 2)) for event in EVENTS}
    assert area["approach"][-1] / area["control"][-1] == pytest.approx(1.8**2, rel=0.05)
    assert area["recede"][-1] / area["control"][-1] == pytest.approx(0.5**2, rel=0.1)
    assert {event for event in EVENTS if not area[event].all()} == GAPS
    control = frames_of(clips / "control/one")
    for event in read_clips(clips).events[3:]:
        changed = np.flatnonzero((frames_of(clips / event.name / "one") != control).any((1, 2, 3))) + 1
        assert changed[0] > 2 and changed[-1] < FRAMES - 2
        assert event.gap or changed.tolist() == list(range(event.burst[0], event.burst[1] + 1))


def test_the_tissue_drifts_and_the_border_does_not(clips):
    outside = ~painted((55, 45))[0].any(-1)
    outside = cv2.erode(outside.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    assert all(frames_of(clips / event / "one")[:, outside].max() < 25 for event in EVENTS)  # JPEG's ringing
    assert np.ptp(truth_of(clips / "control/one")[:, 2:4], axis=0).max() >= 2


@pytest.mark.parametrize("seed", range(20))
def test_the_camera_never_looks_beyond_the_view(seed):
    rng, (view, polyp) = np.random.default_rng(seed), np.zeros((2, 200, 300), bool)
    view[20:180, 50:290], polyp[rng.integers(20, 180), rng.integers(50, 290)] = True, True
    for camera in camera_path(view, polyp, 100, seed):
        first, last = ([[50, 20], [289, 179]] - camera[:, 2]) / camera[0, 0]
        assert (first >= [50, 20]).all() and (last <= [289, 179]).all()


def test_a_tracker_that_returns_the_truth_scores_1_on_every_clip(clips, tmp_path):
    scores = tracked(clips, tmp_path, perfect).scores
    assert len(scores.details["clips"]["it"]) == 3 * len(EVENTS)
    for entries in (*scores.details["clips"]["it"].values(), *scores.groups["it"].values()):
        assert [entries[name] for name in ("hota", "deta", "assa", "mota", "idf1")] == [1] * 5
    for event in (*GAPS, "blur", "glare"):
        assert [scores.groups["it"][event][key] for key in ("found_before", "same_id", "delay")] == [4, 1, 0]
    assert scores.summary["it"]["weaknesses"] == []


def test_a_new_id_after_each_gap_costs_association_and_no_detection(clips, tmp_path):
    scores = tracked(clips, tmp_path, forgetful).scores
    for name, entries in scores.details["clips"]["it"].items():
        has_gap = name.split("/")[0] in GAPS
        assert (entries["deta"], entries["assa"] < 1, entries["idf1"] < 1) == (1, has_gap, has_gap)
    for event in EVENTS[1:]:
        entries = scores.groups["it"][event]
        assert entries["deta_drop"] == 0
        assert (entries["assa_drop"] > 0.3, entries["idf1_drop"] > 0.3) == (event in GAPS,) * 2
        assert entries["switches_drop"] == pytest.approx(4 / 3 * (event in GAPS))
    assert [scores.groups["it"]["hide"][key] for key in ("found_again", "same_id")] == [1, 0]


def test_the_delay_is_the_number_of_frames_missed(clips, tmp_path):
    groups = tracked(clips, tmp_path, late).scores.groups["it"]
    assert [groups[event]["delay"] for event in ("hide", "leave", "blur")] == [2, 2, 0]


def test_only_tracks_made_elsewhere_are_suspected_of_counting_from_0(clips, tmp_path):
    ours = tracked(clips, tmp_path, lambda folder: [[], *perfect(folder)[:-1]])
    assert not any("count" in note or "offset" in note for note in ours.scores.notes)
    (tmp_path / "tracks.json").unlink()
    notes = " ".join(score_clips(clips, {"it": tmp_path}).scores.notes)
    assert "check that their frames count from 1" in notes and "--frame-offset" not in notes


def test_a_polyp_that_is_never_found_again_has_no_delay(clips, tmp_path):
    groups = tracked(clips, tmp_path, lambda folder: perfect(folder)[:3] + [[]] * (FRAMES - 3)).scores.groups["it"]
    assert [groups["hide"][key] for key in ("found_before", "found_again", "delay")] == [4, 0, None]


def test_trackeval_reads_the_folders_unchanged_and_gives_our_scores(clips, tmp_path):
    trackeval = pytest.importorskip("trackeval", reason="needs the `verify` extra")
    from polyp_metrics.verify.trackeval_peer import combine, evaluate, in_our_terms

    scores = tracked(clips, tmp_path, shaky).scores
    for event in EVENTS:
        folders = {"GT_FOLDER": clips / event, "SEQMAP_FILE": clips / f"seqmaps/{event}.txt"}
        folders |= {"TRACKERS_FOLDER": tmp_path, "TRACKER_SUB_FOLDER": ""}
        config = {key: str(value) for key, value in folders.items()} | {"TRACKERS_TO_EVAL": [event]}
        peer = trackeval.datasets.MotChallenge2DBox(config | {"SKIP_SPLIT_FOL": True, "PRINT_CONFIG": False})
        videos = {
            name: evaluate(peer.get_preprocessed_seq_data(peer.get_raw_seq_data(event, name), "pedestrian"))
            for name in peer.seq_list
        }
        for name, theirs in videos.items():
            ours, theirs = scores.details["clips"]["it"][f"{event}/{name}"], in_our_terms(theirs)
            assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-9, rel=0)
        ours, theirs = scores.groups["it"][event], in_our_terms(combine(videos))
        assert len(videos) == 3 and 0.2 < ours["hota"] < 0.9
        assert ours["switches"] * 3 == pytest.approx(theirs["id_switches"])
        for key in ("hota", "deta", "assa", "mota", "idf1"):
            assert ours[key] == pytest.approx(theirs[key], abs=1e-9, rel=0)
    assert score_tracking(clips / "hide", tmp_path / "hide").summary["hota"] == scores.groups["it"]["hide"]["hota"]


def test_the_preview_has_every_frame(clips):
    video = cv2.VideoCapture(str(clips / "hide/one/preview.mp4"))
    assert sum(video.read()[0] for _ in range(FRAMES + 5)) == FRAMES


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_an_interrupted_command_continues_to_the_same_files(data, clips, tmp_path):
    def stop(_, done, total):
        if done == 2:
            raise KeyboardInterrupt

    out = shutil.copytree(clips, tmp_path / "clips")
    shutil.rmtree(out / "recede")
    (out / "hide/one/img1/000007.jpg").unlink()
    before = (out / "control/one/gt/gt.txt").stat().st_mtime_ns
    with pytest.raises(KeyboardInterrupt):
        polyp_jax.clips(data, out, progress=stop, **OPTIONS)
    with pytest.raises(InputError, match="is not finished"):
        read_clips(out)
    polyp_jax.clips(data, out, **OPTIONS)
    assert contents(out) == contents(clips)
    assert (out / "control/one/gt/gt.txt").stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "another seed"),
        ({"frames": 30}, "20 frames"),
        ({"limit": 1}, "more sources"),
        ({"variants": "Hide"}, "more variants"),
        ({"editor": "warp"}, "another editor"),
        ({"variants": "hid"}, "unknown variant 'hid'"),
        ({"frames": 5}, "12 to 10,000 frames"),
    ],
)
def test_other_settings_are_refused(data, clips, change, cause):
    with pytest.raises(InputError, match=cause):
        polyp_jax.clips(data, clips, **OPTIONS | change)


def test_what_cannot_be_made_is_rejected_with_its_reason(tmp_path, command):
    image, mask = painted((55, 45))
    write_stills(tmp_path / "data", healthy=(image, np.zeros_like(mask)), one=(image, mask))
    options = "--editor", "warp", "--frames", 12, "--variants", "leave,hide"
    status, out, error = command("clips", tmp_path / "data", "--out", tmp_path / "clips", *options)
    assert status == 0 and "animated stills" in error
    assert "2 clips from 2 stills" in out and "no polyp" in out and "could not be painted" in out
    assert sorted(path.parent.parts[-2:] for path in tmp_path.rglob("seqinfo.ini")) == [
        ("control", "one"),
        ("hide", "one"),
    ]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda image: [], "parameters are one or more of frames"),
        (lambda frames: [[]], "each of the 20 frames, and gave 1"),
        (lambda frames: iter(list, None), "and gave more"),
        (lambda frames: ([[1, 1, 5, 5]] for _ in frames), r"frame 1: need rows of x, y, width, height, id"),
        (lambda frames: ([[1, 1, 5, 5, 0.9]] for _ in frames), "frame 1: the id 0.9 is not a whole number"),
        (lambda frames: ([[1, 1, 5, 5, -1]] for _ in frames), "is negative"),
        (lambda frames: ([[1, 1, np.nan, 5, 1]] for _ in frames), "NaN"),
        (lambda frames: ([[1, 1, 5, 5, 1]] * 2 for _ in frames), "the same id"),
        (lambda frames: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_tracker_is_named_with_its_fault(clips, tmp_path, function, cause):
    with pytest.raises(InputError, match=cause):
        tracked(clips, tmp_path, function)


def test_tracks_of_other_code_or_other_clips_are_not_mixed(clips, tmp_path):
    tracked(clips, tmp_path, lambda folder: perfect(folder))
    with pytest.raises(InputError, match="now gives other tracks"):
        tracked(clips, tmp_path, lambda folder: forgetful(folder))
    record = json.loads((tmp_path / "tracks.json").read_text())
    (tmp_path / "tracks.json").write_text(json.dumps(record | {"origin": {"one": "another"}}))
    with pytest.raises(InputError, match="tracks for other clips"):
        score_clips(clips, {"it": tmp_path})
    (tmp_path / "tracks.json").unlink()
    (tmp_path / "hide/one.txt").unlink()
    with pytest.raises(InputError, match=r"has no hide/one\.txt"):
        score_clips(clips, {"it": tmp_path})


def test_bytetrack_keeps_an_id_over_a_short_gap_and_not_over_a_long_one():
    pytest.importorskip("trackforge", reason="needs the `track` extra")
    sure, unsure, none = np.array([[10, 20, 40, 30, 0.9]]), np.array([[10, 20, 40, 30, 0.2]]), np.zeros((0, 5))
    found = [unsure, sure, sure, unsure, *[none] * 5, sure, *[none] * 35, sure, sure]
    rows = load_tracker("ByteTrack").track(len(found), Path("clip"), detections=iter(found))
    assert rows[:, :2].tolist() == [[2, 1], [3, 1], [4, 1], [10, 1], [46, 2], [47, 2]]
    np.testing.assert_allclose(rows[:, 2:6], [sure[0, :4]] * 6, atol=0.01)


def green_boxes(image):
    _, _, stats, _ = cv2.connectedComponentsWithStats((image[..., 1] > image[..., 0] + 40.0).view(np.uint8))
    return [[*row[:4], 0.9] for row in stats[1:]]


def largest(detections):
    return ([[*max(boxes, key=lambda box: box[2] * box[3])[:4], 1]] if len(boxes) else [] for boxes in detections)


def test_one_run_reports_on_masks_boxes_and_tracks(data, tmp_path):
    options = {"limit": 1, "editor": "paste", "variants": "healthy"}
    result = polyp_jax.run(data, tmp_path, segmenters="unet", detectors=green_boxes, trackers=largest, **options)
    report = json.loads((tmp_path / "report.json").read_text())
    events = report["details"]["tracking"]["groups"]["largest+green_boxes"]
    assert list(events) == EVENTS and min(events["control"][key] for key in ("hota", "mota", "idf1")) > 0.85
    assert report["details"]["detection"]["summary"]["green_boxes"]["f1"] == 1
    page = (tmp_path / "report.html").read_text()
    assert all(word in page for word in ("Dice", "FPR", "F1", "HOTA", "MOTA", "IDF1", "animated stills"))
    assert len((tmp_path / "report.tracks.csv").read_text().splitlines()) == 1 + len(result.tracking.record.events)


def test_tracks_made_elsewhere_get_a_report_that_names_the_weak_events(clips, tmp_path, monkeypatch, capsys):
    """Three sources are too few for that, so they are copied."""
    record, many = json.loads((clips / "clips.json").read_text()), tmp_path / "clips"
    ids = [f"copy-{n}" for n in range(8)]
    record["sources"] = [record["sources"][1] | {"id": name, "picture_sha256": name} for name in ids]
    record["clips"] = [{"id": name, "event": event} for name in ids for event in EVENTS]
    for event in EVENTS:
        rows = [[n, row[4], *row[:4]] for n, own in enumerate(forgetful(clips / event / "one"), 1) for row in own]
        for folder in (many / event, tmp_path / "tracks" / event):
            folder.mkdir(parents=True)
        for name in ids:
            shutil.copytree(clips / event / "one", many / event / name, ignore=shutil.ignore_patterns("masks"))
            np.savetxt(tmp_path / "tracks" / event / f"{name}.txt", rows, "%g", ",")
    (many / "clips.json").write_text(json.dumps(record))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["polyp-metrics", "robustness", "clips", "<b>it=tracks", "--out", "out"])
    with pytest.raises(SystemExit) as end:
        polyp_metrics.cli.main()
    assert end.value.code == 0 and "0% keep their id" in capsys.readouterr().out
    assert set(read_result("out/report.json").summary["<b>it"]["weaknesses"]) == GAPS
    assert "<b>it" not in Path("out/report.html").read_text()


def test_stored_clips_and_tracks_still_score():
    stored = Path(__file__).parents[1] / "stored/clips-1"
    assert score_clips(stored / "clips", {"it": stored / "tracks"}).scores.groups["it"]["hide"]["same_id"] == 0
