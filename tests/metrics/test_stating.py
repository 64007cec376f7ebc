"""A file with two readings is refused with the option that decides, and nothing is merged or dropped in silence."""

import json

import pytest
from PIL import Image

from polyp_metrics import InputError, score_detection, score_tracking
from polyp_metrics.detection import ReadOptions

TRUTH = "image,x1,y1,x2,y2\na.jpg,10,10,30,30\nb.jpg,40,20,80,60\n"
MOT = "1,1,10,10,20,20,1,1,1\n2,1,14,12,20,20,1,1,1\n"


def counts(*files, **options):
    summary = score_detection(*files, ReadOptions(**options)).summary
    return summary["tp"], summary["fp"], summary["fn"]


def test_one_line_says_what_was_read(write, polyp_metrics_command):
    done = polyp_metrics_command(
        "detect", write("gt.csv", TRUTH), write("pred/a.txt", "polyp 10 10 30 30\n").parent, "--missing", "empty"
    )
    assert done.err.splitlines()[0] == (
        "read: truth as CSV (1 image set, 2 frames, 2 objects, no classes); "
        "predictions as PolypGen (1 image set, 1 frame, 1 object, classes: polyp)"
    )


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("p.txt", "a.jpg 0.9 10 10 20 20\n", "image,score,x,y,w,h"),
        ("p.csv", "Bild;p;l;o;r;u\na.jpg;0,9;10;10;30;30\n", "image,score,x1,y1,x2,y2"),
        ("p.csv", "Bild,x,y,width,height\na,20,20,20,20\n", "image=Bild,cx=x,cy=y"),
        ("p.csv", "a.jpg,7,10,10,30,30,x,y\n", "image,-,x1,y1,x2,y2,..."),
        ("p/a.txt", "0 10 10 30 30 0.9\n", "class,x1,y1,x2,y2,score"),
        ("p/a.txt", "0 3 0.2 0.2 0.2 0.2\n", "class,id,cx,cy,w,h"),
        ("p/a.txt", "0 0.2 0.2 0.2 0.2 0.1 0.1 2 0.3 0.3 2\n", "class,cx,cy,w,h,..."),
        ("p/a.txt", "0 0.1 0.1 0.3 0.3 0.9\n", "class,x1,y1,x2,y2,score"),
        ("p/a.txt", "0 0.1 0.1 0.3 0.1 0.3 0.3 0.2 1\n", "class,polygon,score,id"),
    ],
)
def test_the_columns_of_any_text_file_can_be_named(write, tmp_path, name, text, columns):
    write(name, text)
    files = write("gt.csv", TRUTH), tmp_path / name.split("/")[0]
    assert counts(*files, pred_columns=columns, frame_size=(100, 100)) == (1, 0, 1)
    with pytest.raises(InputError, match="--pred-columns"):
        counts(*files, frame_size=(100, 100))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gt_format": "excel"}, "must be one of coco, "),
        ({"gt_columns": "image,x,y"}, "must hold a box"),
        ({"gt_columns": "image,x,x,y,w,h"}, "twice"),
        ({"gt_columns": "colour,x,y,w,h"}, "'colour' is not the meaning of a column"),
        ({"gt_columns": "video=centre"}, "which the header lacks"),
        ({"gt_columns": "image,x,y,w,h", "gt_format": "coco"}, "columns of a text file"),
        ({"gt_columns": " "}, "must hold a box"),
    ],
)
def test_a_wrong_option_is_explained(write, options, cause):
    with pytest.raises(InputError, match=cause):
        counts(write("gt.csv", TRUTH), write("p.csv", TRUTH), **options)


def test_a_format_chooses_among_the_kinds_in_one_folder(write):
    write("run/labels/a.txt", "0 0.2 0.2 0.2 0.2 0.9\n")
    files = write("gt.csv", TRUTH), write("run/results.json", []).parent
    with pytest.raises(InputError, match="--pred-format"):
        counts(*files)
    assert counts(*files, pred_format="YOLO", frame_size=(100, 100)) == (1, 0, 1)
    assert counts(*files, pred_format="coco-results") == (0, 0, 2)


def test_corners_that_fit_better_as_a_width_and_height_are_refused(write):
    files = write("gt.csv", "image,x,y,w,h\na.jpg,20,20,30,30\n"), write("p/a.txt", "polyp 0.9 20 20 30 30\n").parent
    with pytest.raises(InputError, match="--pred-columns class,score,x,y,w,h"):
        counts(*files)


@pytest.mark.parametrize("key", ["image", "frame"])
@pytest.mark.parametrize("column", ["subject", "Patient ID", "Aufnahme"])
def test_frames_of_two_patients_are_never_merged_in_silence(write, column, key):
    header = f"{column},{key},x,y,w,h\n"
    truth = write("gt.csv", header + "A,1,0,0,9,9\nA,2,0,0,9,9\nB,1,50,50,9,9\n")
    found = write("p.csv", header + "B,1,0,0,9,9\n")
    options = {}
    if column == "Aufnahme":
        with pytest.raises(InputError, match="--gt-columns 'video=Aufnahme'"):
            counts(truth, found)
        options = {"gt_columns": "video=Aufnahme"}
    assert counts(truth, found, **options) == (0, 1, 3)


def test_videos_numbered_within_each_patient_stay_apart(write):
    header = "patient,video,frame,x,y,w,h\n"
    truth = write("gt.csv", header + "A,1,1,0,0,9,9\nB,1,1,50,50,9,9\n")
    assert counts(truth, write("p.csv", header + "B,1,1,0,0,9,9\n")) == (0, 1, 2)


def test_a_patient_column_on_one_side_changes_no_score(write):
    with_patients = write("a.csv", "patient,image,x1,y1,x2,y2\nA,a.jpg,10,10,30,30\nB,b.jpg,40,20,80,60\n")
    assert counts(with_patients, write("b.csv", TRUTH)) == counts(write("b.csv", TRUTH), with_patients) == (2, 0, 0)


@pytest.mark.parametrize("name", ["pedestrian_1", "test", "license_plate", "readme", "case_summary", "classes"])
def test_a_video_is_read_whatever_it_is_called_and_a_summary_is_not(write, name):
    write(f"gt/{name}.txt", MOT)
    write("pred/pedestrian_summary.txt", "HOTA DetA AssA\n55.1 50.2 60.3\n")
    files = write("gt/a.txt", MOT).parent, write("pred/a.txt", MOT).parent
    result = score_tracking(*files, ReadOptions(missing="empty"))
    assert result.summary["mota"] == 0.5
    assert any("not read as annotations: pedestrian_summary.txt" in note for note in result.notes)


def test_videos_in_one_flat_folder_keep_their_own_tracks(write):
    for side, ids in (("gt", (1, 1)), ("pred", (1, 2))):
        for video, frames, track in zip(("north", "south"), ((1, 2), (7, 8)), ids, strict=True):
            for frame in frames:
                folder = write(f"{side}/{video}_{frame}.txt", f"0 0.5 0.5 0.2 0.2 {track}\n").parent
    result = score_tracking(folder.with_name("gt"), folder)
    assert (list(result.groups), result.summary["id_switches"]) == (["north", "south"], 0)


@pytest.mark.parametrize("score", ["", " 0.9"])
@pytest.mark.parametrize("shape", ["0.2 0.2 0.2 0.2", "0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3"])
def test_a_frame_that_the_tracker_left_without_ids_needs_a_choice(write, shape, score):
    write("pred/clip_1.txt", f"0 {shape}{score}\n")
    files = write("gt/clip.txt", MOT).parent, write("pred/clip_2.txt", f"0 {shape}{score} 1\n").parent
    assert counts(*files, frame_size=(100, 100)) == (2, 0, 0)
    with pytest.raises(InputError, match="--untracked skip"):
        score_tracking(*files, ReadOptions(frame_size=(100, 100)))
    assert score_tracking(*files, ReadOptions(frame_size=(100, 100), untracked="skip")).summary["mota"] == 0.5


def test_a_polygon_that_ends_on_the_frames_edge_keeps_its_last_point(write):
    files = (
        write("gt.csv", "image,x1,y1,x2,y2\na.jpg,10,70,30,100\n"),
        write("p/a.txt", "0 0.1 0.7 0.3 0.7 0.3 1 0.1 1\n"),
    )
    assert score_detection(files[0], files[1].parent, ReadOptions(frame_size=(100, 100))).summary["ap"] == 1


def test_yolo_polygons_are_scored_as_masks_at_the_size_of_their_image(write, tmp_path):
    write("gt/labels/a.txt", "0 0.1 0.1 0.9 0.1 0.1 0.9\n")
    (tmp_path / "gt/images").mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / "gt/images/a.jpg")
    files = tmp_path / "gt", write("pred/a.txt", "0 0.9 0.9 0.9 0.1 0.1 0.9 0.8\n").parent
    assert (counts(*files), counts(*files, masks=True)) == ((1, 0, 0), (0, 1, 1))


def test_an_empty_labels_folder_means_that_nothing_was_found(write, tmp_path):
    (tmp_path / "run/labels").mkdir(parents=True)
    assert counts(write("gt.csv", TRUTH), tmp_path / "run") == (0, 0, 2)


@pytest.mark.parametrize(
    "names",
    ["names: [adenoma, 'serrated']", "names:\n  0: adenoma\n  1: serrated # SSL", "names:\n- adenoma\n- serrated"],
)
def test_a_yolo_data_sets_class_names_meet_named_predictions(write, names):
    write("gt/data.yaml", f"nc: 2\n{names}\npath: .\n")
    truth = write("gt/labels/a.txt", "0 0.2 0.2 0.2 0.2\n1 0.6 0.6 0.2 0.2\n").parent
    found = write("p.csv", "image,x,y,w,h,class\na,10,10,20,20,adenoma\na,50,50,20,20,Serrated\n")
    assert score_detection(truth, found, ReadOptions(frame_size=(100, 100))).summary["classification_f1"] == 1


def test_numbers_that_are_both_ids_and_stems_are_ids_unless_the_boxes_say_otherwise(write):
    images = [{"id": 1, "file_name": "002.jpg"}, {"id": 2, "file_name": "001.jpg"}]
    objects = [{"image_id": k, "bbox": [30 * k, 0, 9, 9]} for k in (1, 2)]
    truth = write("gt.json", {"images": images, "annotations": objects})
    assert counts(truth, write("ids.json", objects)) == (2, 0, 0)
    stems = write("stems.json", [item | {"image_id": 3 - item["image_id"]} for item in objects])
    with pytest.raises(InputError, match="--pred-format ultralytics-json"):
        counts(truth, stems)
    assert counts(truth, stems, pred_format="ultralytics-json") == (2, 0, 0)
    assert counts(truth, stems, pred_format="coco-results") == (0, 2, 2)


def test_a_crowd_is_a_region_to_ignore_unless_the_user_says_otherwise(write):
    data = {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1}]}
    files = write("gt.json", data), write("p.json", [{"image_id": 1, "bbox": [0, 0, 9, 9]}])
    assert (counts(*files), counts(*files, crowds="objects")) == ((0, 0, 0), (1, 0, 0))


@pytest.mark.parametrize(
    ("name", "content", "box"),
    [
        ("a.xml", '<box xtl="10" ytl="20" xbr="50" ybr="30" rotation="90"/>', "25,5,35,45"),
        ("a.xml", '<ellipse cx="30" cy="25" rx="20" ry="5" rotation="90"/><points points="1,1"/>', "25,5,35,45"),
        ("a.xml", '<mask rle="7, 2, 3" left="10" top="20" width="6" height="2"/>', "11,21,13,22"),
        ("gt/a.json", [{"shape_type": "circle", "points": [[30, 30], [33, 34]]}], "25,25,35,35"),
        (
            "gt/a.json",
            [{"shape_type": "rectangle", "points": [[x, 0], [x + 5, 9]], "group_id": 0} for x in (0, 20)],
            "0,0,25,9",
        ),
    ],
)
def test_drawn_shapes_have_the_boxes_worked_out_by_hand(write, tmp_path, name, content, box):
    if name.endswith("xml"):
        write(name, f'<annotations><image name="a.jpg" width="80" height="64">{content}</image></annotations>')
    else:
        write(name, json.dumps({"shapes": [shape | {"label": "polyp"} for shape in content]}))
    found = write("p.csv", f"image,x1,y1,x2,y2\na.jpg,{box}\n")
    assert score_detection(tmp_path / name.split("/")[0], found).summary["ap"] == pytest.approx(1)


@pytest.mark.parametrize("predicted", [range(1, 12), range(3, 12, 2), [1], [5, 6]], ids=str)
@pytest.mark.parametrize("speed", [0, 3])
def test_sparse_predictions_that_miss_frame_0_get_no_hint_about_an_offset(write, predicted, speed):
    files = (
        write(f"{k}.txt", [(f, 1, speed * f, 0, 50, 50) for f in frames])
        for k, frames in enumerate((range(12), predicted))
    )
    assert not [note for note in score_tracking(*files).notes if "--frame-offset" in note]


def test_track_ids_from_0_in_yolo_truth_are_not_confidences(write):
    truth = write("gt/a.txt", "0 0.2 0.2 0.2 0.2 0\n0 0.6 0.6 0.2 0.2 1\n").parent
    assert counts(truth, write("pred/a.txt", "0 0.2 0.2 0.2 0.2 0.9\n").parent) == (1, 0, 1)


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_classes_from_1_meet_a_coco_truth_that_counts_from_either(write, first):
    categories = [{"id": first + k, "name": name} for k, name in enumerate(("AD", "HP"))]
    objects = [{"image_id": 5, "category_id": first, "bbox": [0, 0, 9, 9]}]
    data = {"images": [{"id": 5, "file_name": "a.jpg"}], "annotations": objects, "categories": categories}
    found = [{"image_id": "a", "file_name": "a.jpg", "category_id": 1, "bbox": [0, 0, 9, 9]}]
    assert score_detection(write("gt.json", data), write("p.json", found)).summary["classification_f1"] == 1


@pytest.mark.parametrize(
    "line", ["case1.jpg 10,10,30,30,0", '"case1.jpg 10";"10";"30";"30";"0";', "case1.jpg 10\t10\t30\t30\t0"]
)
def test_suns_text_survives_a_spreadsheet(write, line):
    assert counts(write("gt.txt", line + "\n"), write("p.csv", "image,x,y,w,h\ncase1.jpg,10,10,20,20\n")) == (1, 0, 0)
