"""One small scene as Roboflow, CVAT, Ultralytics and others export it in their further modes.

The truth has an adenoma in frames 1 and 2, and a hyperplastic polyp in frames 2 and 4. The predictions miss the adenoma
in frame 2, and raise a false one in frame 3. So the two classes have an F1 of 2/4 and 4/4.
"""

import numpy as np
import pytest
from PIL import Image

from polyp_metrics import InputError, score_detection, score_segmentation, score_tracking
from polyp_metrics.detection import ReadOptions
from polyp_metrics.errors import InputWarning
from polyp_metrics.formats.datasets import find_frames

SIZE, CLASSES = (100, 80), ("adenoma", "hyperplastic")
# The frame from 0, the class from 0, and x, y, width, height. A polyp's track id is its class.
TRUTH = [(0, 0, [10, 10, 20, 20]), (1, 0, [20, 10, 20, 20]), (1, 1, [50, 40, 30, 30]), (3, 1, [64, 40, 30, 30])]
FOUND = [TRUTH[0], TRUTH[2], (2, 0, [5, 50, 20, 20]), TRUTH[3]]
NAMES = [f"{stem}_jpg.rf.{code * 16}" for stem, code in zip("abcde", ("a1", "0f", "9c", "77", "e3"), strict=True)]
CVAT_NAMES = [f"frame_{n:06}" for n in range(5)]
ROBOFLOW_CLASSES = [{"id": 0, "name": "polyps", "supercategory": "none"}] + [
    {"id": k, "name": name, "supercategory": "polyps"} for k, name in enumerate(CLASSES, 1)
]


def scored(*files, classes=0.75, **options):
    result = score_detection(*files, ReadOptions(frame_size=SIZE, **options))
    assert [result.summary[key] for key in ("tp", "fp", "fn", "classification_f1")] == [3, 1, 1, classes]
    return result


def coco(names, categories=ROBOFLOW_CLASSES, objects=TRUTH):
    return {
        "categories": categories,
        "images": [{"id": k, "file_name": f"{name}.jpg", "width": 100, "height": 80} for k, name in enumerate(names)],
        "annotations": [
            {"image_id": n, "category_id": c + 1, "bbox": box, "segmentation": [], "attributes": {"track_id": c}}
            for n, c, box in objects
        ],
    }


def results(first_class, objects=FOUND, names=None):
    rows = [{"image_id": n, "category_id": c + first_class, "bbox": box, "score": 0.9} for n, c, box in objects]
    named = ({"image_id": names[n], "file_name": f"{names[n]}.jpg"} if names else {} for n, _, _ in objects)
    return [row | more for row, more in zip(rows, named, strict=True)]


def yolo(write, folder, names, objects, end=lambda label, box: ""):
    for frame in {n for n, _, _ in objects}:
        rows = [(c, np.divide([x + w / 2, y + h / 2, w, h], SIZE * 2)) for n, c, (x, y, w, h) in objects if n == frame]
        text = "".join(f"{c} {' '.join(map(str, box))} {end(c, box)}\n" for c, box in rows)
        path = write(f"{folder}/{names[frame]}.txt", text)
    return path.parent


def table(folder="", names=NAMES):
    return [["image", "x", "y", "w", "h", "label"], *([f"{folder}{names[n]}.jpg", *b, CLASSES[c]] for n, c, b in FOUND)]


def test_roboflows_class_0_is_the_data_set_and_no_class(write):
    truth = write("test/_annotations.coco.json", coco(NAMES)).parent
    scored(truth, write("new.json", results(1, names=NAMES)))
    from_zero = write("old.json", results(0))
    with pytest.raises(InputError, match="--pred-class 0=1,1=2"):
        scored(truth, from_zero)
    scored(truth, from_zero, pred_classes={"0": "1", "1": "2"})


def test_roboflows_darknet_and_retinanet_exports(write):
    found = write("found.csv", table())
    write("test/_darknet.labels", "\n".join(CLASSES))
    scored(yolo(write, "test", NAMES, TRUTH), found, unannotated="empty")
    rows = [[f"{NAMES[n]}.jpg", x, y, x + w, y + h, CLASSES[c]] for n, c, (x, y, w, h) in TRUTH]
    truth = write("_annotations.csv", [*rows, [f"{NAMES[2]}.jpg", "", "", "", "", ""]])
    with pytest.raises(InputError, match="--gt-columns"):
        scored(truth, found)
    scored(truth, found, gt_columns="image,x1,y1,x2,y2,class")


def test_cvat_lists_the_frames_of_a_yolo_export_that_has_no_images(write, tmp_path):
    write("gt/data.yaml", "names:\n  0: adenoma\n  1: hyperplastic\n")
    write("gt/train.txt", "".join(f"data/images/train/{name}.jpg\n" for name in NAMES))
    yolo(write, "gt/labels/train", NAMES, TRUTH)
    assert scored(tmp_path / "gt", write("found.csv", table())).summary["frames"] == 5


def test_a_run_of_ultralytics_that_saved_both_text_and_json(write):
    yolo(write, "val/labels", NAMES, FOUND)
    scored(write("gt.json", coco(NAMES)), write("val/predictions.json", results(1, names=NAMES)).parent)


def test_the_training_part_of_a_data_set_is_not_scored_as_missed(write, tmp_path):
    yolo(write, "gt/train/labels", "vwxyz", TRUTH)
    yolo(write, "gt/test/labels", NAMES, TRUTH)
    write(f"gt/test/labels/{NAMES[2]}.txt", "")
    found = yolo(write, "run/labels", NAMES, FOUND)
    with pytest.raises(InputError, match=r"no predictions for train.*give the folder of one part"):
        scored(tmp_path / "gt", found)
    scored(tmp_path / "gt", found, missing="skip")


def test_older_ultralytics_writes_a_row_for_a_mask_that_has_no_outline(write):
    found = write(f"labels/{NAMES[0]}.txt", "0 0.1 0.125 0.3 0.125 0.3 0.375 0.9\n0 0.26\n").parent
    result = score_detection(write("gt.json", coco(NAMES)), found)
    assert (result.summary["tp"], result.summary["fp"]) == (1, 0) and any("no polygon" in n for n in result.notes)


def test_the_keypoints_of_a_pose_model_are_not_taken_for_a_polygon(write):
    truth = write("gt.json", coco(NAMES))
    found = yolo(write, "labels", NAMES, FOUND, lambda _, box: f"{box[0]} {box[1]} 0.99 " * 2 + "0.9")
    with pytest.raises(InputError, match="--pred-columns class,cx,cy,w,h,-,-,-,-,-,-,score for"):
        scored(truth, found)
    scored(truth, found, classes=None, pred_columns="class,cx,cy,w,h,-,-,-,-,-,-,score")


def test_images_pair_under_the_paths_of_two_machines_and_under_a_tag(write):
    found = write("found.csv", table("/data/test/images/"))
    scored(write("a.json", coco([f"C:\\polyps\\val\\{name}" for name in NAMES])), found)
    scored(write("b.json", coco([f"{name}_mask" for name in NAMES])), found)
    with pytest.raises(InputError, match="no names pair"):  # Every clip has these.
        scored(write("c.json", coco([f"north/{n}" for n in range(5)])), write("d.csv", table("a/south/", range(5))))


def test_classes_one_apart_are_noticed_inside_the_truths_range(write):
    polyps = [(n, 1 + n % 2, [10, 10, 20, 20]) for n in range(4)] + [(4, 0, [10, 10, 20, 20])]
    truth = write("gt.json", coco(NAMES, [{"id": k, "name": name} for k, name in enumerate("xyz", 1)], polyps))
    with pytest.raises(InputError, match=r"0 boxes have their polyp's class, but 4 would with \+1.*0=1,1=2,2=3"):
        score_detection(truth, write("a.json", results(0, polyps[:4])))
    right = score_detection(truth, write("b.json", results(1, polyps[:4])))
    assert right.summary["classification_f1"] == pytest.approx(2 / 3)
    # One wrong class is what any classifier gives.
    wrong = score_detection(truth, write("c.json", results(0, polyps[:1])))
    assert wrong.summary["classification_f1"] == 0 and any("--pred-class" in note for note in wrong.notes)


def cvat_video(meta):
    boxes = [
        (c, f'<box frame="{n}" outside="0" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>')
        for n, c, (x, y, w, h) in TRUTH
    ]
    tracks = (f'<track id="{k}" label="polyp">{"".join(box for c, box in boxes if c == k)}</track>' for k in (0, 1))
    return f"<annotations>{meta}{''.join(tracks)}</annotations>"


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("tracker", ["mot", "yolo"])
@pytest.mark.parametrize("export", ["video", "video without meta", "coco", "yolo"])
def test_cvat_counts_frames_from_0_and_trackers_from_1(write, export, tracker, first):
    if export == "coco":
        truth = write("gt.json", coco(CVAT_NAMES))
    elif export == "yolo":
        write("gt/train.txt", "".join(f"images/train/{name}.png\n" for name in CVAT_NAMES))
        truth = yolo(write, "gt/labels/train", CVAT_NAMES, TRUTH, lambda label, _: label + 2)
    else:
        meta = "<meta><task><name>a</name><size>5</size></task></meta>" * (export == "video")
        truth = write("export/annotations.xml", cvat_video(meta)).parent
    for objects, counts in ((FOUND, [3, 1, 1]), (FOUND[1:], [2, 1, 2])):  # The second shows no frame 0.
        if tracker == "mot":
            found = write(f"{len(objects)}/clip.txt", [[n + first, c, *box, 0.9] for n, c, box in objects])
            found = found.parent if "video" in export else found
        else:
            names = [f"clip_{n + first}" for n in range(5)]
            found = yolo(write, f"{len(objects)}/labels", names, objects, lambda label, _: f"0.9 {label + 2}")
        result = score_tracking(truth, found, ReadOptions(frame_size=SIZE))
        assert [result.summary[key] for key in ("tp", "fp", "fn")] == counts
        assert any("1 was taken off" in note for note in result.notes) == first


def test_youtube_vis_may_give_a_length_for_the_names_of_its_frames(write):
    def tracks(objects):
        shapes = {(n, c): [[x, y, x + w, y, x + w, y + h, x, y + h]] for n, c, (x, y, w, h) in objects}
        return [{"video_id": 4, "segmentations": [shapes.get((n, c)) for n in range(5)]} for c in (0, 1)]

    videos = [{"id": 4, "width": 100, "height": 80, "length": 5}]
    files = write("gt.json", {"videos": videos, "annotations": tracks(TRUTH)}), write("found.json", tracks(FOUND))
    assert score_tracking(*files).summary["mota"] == 0.5


def test_a_column_that_both_tables_have_may_name_the_patient(write):
    header = ["image", "hospital", "x", "y", "w", "h"]
    truth = write("gt.csv", [header, ["1.jpg", "Oslo", 0, 0, 9, 9], ["1.jpg", "Bern", 20, 20, 9, 9]])
    found = write("found.csv", [header, ["1.jpg", "Bern", 0, 0, 9, 9]])
    with pytest.raises(InputError, match="video=hospital"):
        score_detection(truth, found)
    options = ReadOptions(gt_columns="video=hospital", pred_columns="video=hospital")
    assert score_detection(truth, found, options).summary["tp"] == 0
    assert score_detection(truth, found, ReadOptions(pred_columns="skip=hospital")).summary["tp"] == 1


def masks(folder, objects, palette=None, suffix=""):
    folder.mkdir(parents=True)
    for frame, name in enumerate("abcde"):
        image = Image.new("P" if palette else "L", SIZE)
        for _, c, (x, y, w, h) in (each for each in objects if each[0] == frame):
            image.paste(c + 1, (x, y, x + w, y + h))
        if palette:
            image.putpalette(palette)
        image.save(folder / f"{name}{suffix}.png")
    return folder


@pytest.mark.parametrize("background", [[120, 120, 120], [220, 20, 60]])
def test_a_polyp_free_mask_has_only_the_first_colour_of_mmsegmentations_palette(tmp_path, background):
    palette = [*background, 6, 230, 230, 180, 120, 120]
    folders = masks(tmp_path / "gt", TRUTH, palette), masks(tmp_path / "pred", FOUND, palette, "_leftImg8bit")
    summary = score_segmentation(*folders).summary
    assert [summary[key] for key in ("dice", "n_polyp")] == pytest.approx([(2 + 1800 / 2200) / 3, 3])


def test_a_white_prediction_is_blank_among_colours_painted_on_white(tmp_path):
    folders = masks(tmp_path / "gt", TRUTH), masks(tmp_path / "pred", TRUTH, [255, 255, 255, 255, 0, 0, 255, 0, 0])
    for path in folders[1].iterdir():
        Image.open(path).convert("RGB").save(path)
    summary = score_segmentation(*folders).summary
    assert (summary["dice"], summary["fpr"], score_detection(*folders).summary["fp"]) == (1, 0, 0)


def test_a_background_of_class_1_is_not_taken_for_a_polyp(tmp_path):
    folders = masks(tmp_path / "gt", TRUTH), masks(tmp_path / "pred", TRUTH)
    for path in folders[0].iterdir():
        Image.open(path).point(lambda level: level + 1).save(path)
    with pytest.raises(InputError, match="1=background"):
        score_segmentation(*folders)
    summary = score_segmentation(*folders, gt_values="1=background").summary
    assert (summary["dice"], summary["n_polyp"]) == (1, 3)


def test_a_log_beside_masks_is_no_annotation(write, tmp_path):
    folders = masks(tmp_path / "gt", TRUTH), masks(tmp_path / "pred", FOUND)
    write("pred/training_log_2024_1_5.txt", "Epoch 0\n")
    scored(*folders, classes=None)


@pytest.mark.parametrize(
    "folders",
    [
        ("imagesTr", "labelsTr", "imagesTs", "labelsTs"),
        tuple(f"{part}/{kind}/case1" for part in ("TrainDataset", "TestHardDataset/Seen") for kind in ("Frame", "GT")),
    ],
)
def test_a_folder_above_training_and_test_parts_gets_a_word(tmp_path, folders):
    for folder in folders:
        masks(tmp_path / folder, TRUTH)
    with pytest.warns(InputWarning, match="a training part .* and a test part"):
        assert len(find_frames(tmp_path)) == 10
