"""`--by FILE`: a result broken down by attributes of its frames or videos."""

import json

import numpy as np
import pytest

from polyp_metrics.errors import InputError
from polyp_metrics.formats.attributes import Place, read_attributes
from polyp_metrics.formats.images import write_png

PLACES = [Place("Easy/case1", "001"), Place("Easy/case1", "002"), Place("Easy/case2", "001")]
CENTRES = {"Centre": {"Oslo": [0, 1], "Paris": [2]}}


@pytest.mark.parametrize(
    "text",
    [
        "video,Centre\ncase1,Oslo\ncase2,Paris\ncase3,Rome\n",
        "\ufeffStudy of 2024;\r\n\r\nCentre;Clip ID\r\nOslo;CASE1.mp4\r\n;\r\nParis; case2\r\n",
        "A title, with a comma\nCentre,case\nOslo,case1\nParis,case2\n",
        "which\tCentre\nEasy/case1\tOslo\nEasy/case2\tParis\nHard/case2\tRome\n",
        "frame,Centre\ncase1/001.png,Oslo\ncase1\\002.jpg,oslo\nEasy__case2__001,Paris\n",
        "video Centre\ncase1 Oslo\ncase2 Paris\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(write, text):
    attributes = read_attributes(write("by.csv", text), PLACES)
    assert (attributes.members, attributes.notes) == (CENTRES, [])


def test_a_column_of_videos_tells_frames_of_one_name_apart(write):
    path = write("by.csv", "video,frame,Centre\ncase1,1,Oslo\ncase1,2.0,Oslo\ncase2,1,Paris\ncase9,1,Rome\n")
    assert read_attributes(path, PLACES, ["centre"]).members == CENTRES


@pytest.mark.parametrize(
    "rows", ['case1,"FM, SO"\ncase2,SO\n', "case1,FM|SO\ncase2,SO\n", "case1,FM\ncase1,SO\ncase2,SO\n"]
)
def test_a_clip_counts_under_each_of_its_values(write, rows):
    attributes = read_attributes(write("by.csv", "clip,visual\n" + rows), PLACES)
    assert attributes.members == {"visual": {"FM": [0, 1], "SO": [0, 1, 2]}}
    assert "several values" in attributes.notes[0]


def test_sun_segs_classification_file_has_no_header_and_what_it_lacks_is_shown(write):
    path = write("classification.txt", "other.jpg\thyperplastic_polyp\na.jpg\tlow_grade_adenoma\n")
    attributes = read_attributes(path, [Place("case1", "a_mask"), Place("case1", "b")])
    assert attributes.members == {"column 2": {"low_grade_adenoma": [0], "(none)": [1]}}
    assert "no row for 1 of 2" in attributes.notes[0]


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("frame,Centre\n001,Oslo\n", [], "could be about easy/case1/1 or easy/case2/1"),
        ("set,frame,Centre\nA,2,Oslo\nB,2,Paris\n", [], "lines 2, 3 could each be about"),
        ("video,Centre\ncase7,Oslo\n", [], "no row names a frame or video"),
        ("video,Centre\ncase1,Oslo\n", ["size"], "no attribute 'size', only Centre"),
        ("video,visual\ncase1,FM,SO\n", [], "more cells than the header"),
        ("video,frame,blur\ncase1,a,yes\ncase1,b,no\n", [], "changes within a video"),
        ("", [], "no row names"),
    ],
)
def test_a_table_that_is_ambiguous_or_about_something_else_is_refused(write, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_attributes(write("by.csv", text), PLACES, columns)


@pytest.fixture
def run(tmp_path, polyp_metrics_command):
    def run(*arguments):
        done = polyp_metrics_command(*arguments, "--json", tmp_path / "out.json")
        assert done.status == 0, done.err
        return json.loads((tmp_path / "out.json").read_text()) | {"printed": done.out}

    return run


def test_masks_are_broken_down_by_frame(tmp_path, write, run):
    truth = np.indices((8, 8))[1] < 4
    for name, columns in (("a", 4), ("b", 2), ("c", 1)):
        write_png(tmp_path / f"gt/{name}.png", truth)
        write_png(tmp_path / f"pred/{name}.png", np.indices((8, 8))[1] < columns)
    by = write("by.csv", "frame,centre\na,Oslo\nb,Oslo\nc,Paris\n")
    result = run("segment", tmp_path / "gt", tmp_path / "pred", "--by", by)
    assert {name: own["recall"] for name, own in result["details"]["by"]["centre"].items()} == {
        "Oslo": 0.75,
        "Paris": 0.25,
    }
    assert "By centre" in result["printed"]


@pytest.mark.parametrize("command", [["track"], ["detect", "--videos"]])
def test_each_group_of_videos_scores_as_it_would_alone(tmp_path, write, run, command):
    for video, (found, folders) in {"v1": (4, ["", "oslo/"]), "v2": (1, [""]), "v3": (2, ["", "oslo/"])}.items():
        for folder in folders:
            write(f"{folder}gt/{video}.txt", [(frame, 1, 10, 10, 40, 40, 1, 1, 1) for frame in range(1, 5)])
            write(f"{folder}pred/{video}.txt", [(frame, 1, 12, 10, 40, 40, 0.9, 1, 1) for frame in range(1, found + 1)])
    by = write("by.csv", "video,centre\nv1,Oslo\nv2,Paris\nv3,Oslo\n")
    result = run(*command, tmp_path / "gt", tmp_path / "pred", "--by", by, "--intervals")
    alone = run(*command, tmp_path / "oslo/gt", tmp_path / "oslo/pred", "--intervals")
    assert result["details"]["by"]["centre"]["Oslo"] == alone["summary"]
    assert result["details"]["by"]["centre"]["Paris"]["fn"] == 3 and "By centre" in result["printed"]


def test_each_group_of_images_scores_as_it_would_alone(write, run):
    def coco(name, chosen):
        images = [{"id": k, "file_name": f"f{k}.jpg"} for k in chosen]
        truth = [{"id": k, "image_id": k, "bbox": [0, 0, 40, 40]} for k in chosen if k % 4]
        found = [{"image_id": k, "bbox": [3 * (k % 7), 0, 40, 40], "score": k / 20} for k in chosen if k % 5]
        return write(f"{name}.json", {"images": images, "annotations": truth}), write(f"{name}-found.json", found)

    by = write("by.csv", [("image", "light"), *((f"f{k}.jpg", "NBI" if k % 3 else "white") for k in range(1, 16))])
    result = run("detect", *coco("all", range(1, 16)), "--by", by)
    alone = run("detect", *coco("nbi", [k for k in range(1, 16) if k % 3]))
    assert result["details"]["by"]["light"]["NBI"] == alone["summary"]
