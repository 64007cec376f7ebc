"""One small video, written in every format, scores the same whichever two formats meet."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from polyp_metrics import score_detection, score_tracking
from polyp_metrics.detection import ReadOptions
from polyp_metrics.formats.images import write_png

WIDTH, HEIGHT = 200, 100
LARGE, SMALL = (20, 10, 60, 50), (100, 20, 40, 40)
# By frame: box, track, class, score. The first prediction has an IoU of 0.8.
TRUTH = {1: [(LARGE, 1, "AD", None)], 2: [(LARGE, 1, "AD", None), (SMALL, 2, "HP", None)], 3: []}
FOUND = {1: [((20, 10, 60, 40), 7, "AD", 0.9)], 2: [(LARGE, 7, "HP", 0.6)], 3: [(SMALL, 8, "HP", 0.8)]}
EXPECTED = {"tp": 2, "fp": 1, "fn": 1, "ap50": (34 + 33 * 2 / 3) / 101, "ap75": (34 + 33 * 2 / 3) / 101}


def rows(video):
    return [(frame, *item) for frame, items in video.items() for item in items]


def corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def pixels(box):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    mask[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] = 1
    return mask


def run_lengths(box):
    return coco_mask.encode(pixels(box))["counts"].decode()


def scored(score, key="score"):
    return {} if score is None else {key: score}


def mot(write, side, video):
    return write(f"{side}.txt", [(f, track, *box, score or 1, -1, -1, -1) for f, box, track, _, score in rows(video)])


def mots(write, side, video):
    lines = [f"{f} {track} 2 {HEIGHT} {WIDTH} {run_lengths(box)}\n" for f, box, track, _, _ in rows(video)]
    return write(f"{side}.txt", "".join(lines))


def kvasir(write, side, video):
    images = {str(frame): {"height": HEIGHT, "width": WIDTH, "bbox": []} for frame in video}
    for frame, box, _, label, score in rows(video):
        named = dict(zip(("xmin", "ymin", "xmax", "ymax"), corners(box), strict=True))
        images[str(frame)]["bbox"].append({"label": label, **named, **scored(score)})
    return write(f"{side}.json", images)


def voc_text(objects):
    size = f"<size><width> {WIDTH} </width><height> {HEIGHT} </height></size>"
    text = f"<annotation><filename>wrong.jpg</filename>{size}\n"
    for box, tags in objects:
        x1, y1, x2, y2 = corners(box)
        text += "<object>" + "".join(f"<{tag}> {value} </{tag}>" for tag, value in tags.items())
        text += f"<bndbox><xmin> {x1}</xmin><xmax>{x2} </xmax><ymin>{y1}</ymin><ymax>{y2}</ymax></bndbox></object>\n"
    return text + "</annotation>\n"


def kumc(write, side, video):
    names = {"AD": "adenomatous", "HP": "hyperplastic"}
    for frame, items in video.items():
        objects = [(box, {"name": names[label], **scored(score)}) for box, _, label, score in items]
        path = write(f"{side}/Annotation/16/{frame}.xml", voc_text(objects))
    return path.parents[2]


def real_colon(write, side, video):
    lesions = {(f"001-002_{track}{label}", label) for _, _, track, label, _ in rows(video)}
    write(
        f"{side}/lesion_info.csv",
        [("unique_object_id", "histology_class", "size [mm]", "site")] + [(*entry, 5, "cecum") for entry in lesions],
    )
    for frame, items in video.items():
        objects = [
            (box, {"name": "lesion", "unique_id": f"001-002_{track}{label}", **scored(score)})
            for box, track, label, score in items
        ]
        path = write(f"{side}/001-002_annotations/001-002_{frame}.xml", voc_text(objects))
    return path.parents[1]


def ldpolyp(write, side, video):
    for frame, items in video.items():
        lines = [" ".join(map(str, [*corners(box), *scored(score).values()])) for box, _, _, score in items]
        path = write(f"{side}/{frame:04}.txt", "\n".join([str(len(items)), *lines]) + "\n")
    return path.parent


def yolo(write, side, video):
    for frame, items in video.items():
        text = ""
        for (x, y, w, h), _, label, score in items:
            box = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
            text += " ".join(map(str, [int(label == "HP"), *box, *scored(score).values()])) + "\n"
        path = write(f"{side}/labels/{frame}.txt", text)
    return path.parent


def coco(write, side, video, shape=lambda box: {"bbox": box}):
    images = [{"id": 10 - frame, "file_name": f"{frame}.jpg", "width": WIDTH, "height": HEIGHT} for frame in video]
    objects = [
        {"image_id": 10 - frame, "category_id": int(label == "HP"), "track_id": track, **shape(box), **scored(score)}
        for frame, box, track, label, score in rows(video)
    ]
    categories = [{"id": 0, "name": "AD"}, {"id": 1, "name": "HP"}]
    return write(f"{side}.json", {"images": images, "annotations": objects, "categories": categories})


def coco_polygons(write, side, video):
    return coco(write, side, video, lambda box: {"segmentation": [[corners(box)[k] for k in (0, 1, 2, 1, 2, 3, 0, 3)]]})


def coco_run_lengths(write, side, video):
    return coco(write, side, video, lambda box: {"segmentation": {"size": [HEIGHT, WIDTH], "counts": run_lengths(box)}})


def csv_by_frame(write, side, video):
    lines = [(frame, track, *box, label, score or 1) for frame, box, track, label, score in rows(video)]
    return write(f"{side}.csv", [("frame", "track_id", "x", "y", "w", "h", "class", "score"), *lines])


def csv_by_image(write, side, video):
    lines = [(f"{frame}.jpg", label, score or 1, *corners(box)) for frame, box, _, label, score in rows(video)]
    empty = [(f"{frame}.jpg", *[""] * 6) for frame, items in video.items() if not items]
    return write(f"{side}.csv", [("Filename", "Label", "Confidence", "xmin", "ymin", "xmax", "ymax"), *lines, *empty])


def frame_list(write, side, video, scale=1):
    frames = [
        [
            {"bbox": [scale * x for x in corners(box)], "id": track, **scored(score, "conf")}
            for box, track, _, score in items
        ]
        for items in video.values()
    ]
    return write(f"{side}.json", {"width": scale * WIDTH, "height": scale * HEIGHT, "frames": frames})


def mask_images(write, side, video):
    folder = write(f"{side}/README.txt", "").parent
    for frame, items in video.items():
        levels = sum((pixels(box) * round(255 * (score or 1)) for box, _, _, score in items), pixels((0, 0, 0, 0)))
        write_png(folder / f"{frame}.png", levels)
    return folder


WITH_TRACKS = [mot, mots, coco, coco_polygons, coco_run_lengths, csv_by_frame, frame_list]
WITH_CLASSES = [kvasir, kumc, real_colon, yolo, coco, csv_by_frame, csv_by_image]
FORMATS = list(dict.fromkeys([*WITH_TRACKS, *WITH_CLASSES, ldpolyp, mask_images]))


def meetings(truths, predictions):
    """Two data sets that each name their video, and name it differently, rightly do not pair."""
    return [(truth, found) for truth in truths for found in predictions if {truth, found} != {kumc, real_colon}]


@pytest.mark.parametrize("truth", FORMATS)
def test_detection_scores_do_not_depend_on_the_formats(write, truth):
    for _, found in meetings([truth], [found for found in FORMATS if found is not mots]):
        files = truth(write, "gt", TRUTH), found(write, found.__name__, FOUND)
        options = ReadOptions(frame_size=(WIDTH, HEIGHT)) if yolo in (truth, found) else None
        scores = score_detection(*files, options).summary
        assert {key: scores[key] for key in EXPECTED} == pytest.approx(EXPECTED), found.__name__


@pytest.mark.parametrize("truth", WITH_CLASSES)
def test_class_scores_do_not_depend_on_the_formats(write, truth):
    options = ReadOptions(frame_size=(WIDTH, HEIGHT), class_names={"0": "AD", "1": "HP"})
    for _, found in meetings([truth], WITH_CLASSES):
        result = score_detection(truth(write, "gt", TRUTH), found(write, found.__name__, FOUND), options)
        assert result.details["confusion"]["matrix"] == [[1, 1, 0], [0, 0, 1], [0, 1, 0]], found.__name__


@pytest.mark.parametrize("truth", [*WITH_TRACKS, real_colon])
def test_tracking_scores_do_not_depend_on_the_formats(write, truth):
    for found in WITH_TRACKS:
        scores = score_tracking(truth(write, "gt", TRUTH), found(write, found.__name__, FOUND)).summary
        expected = {"mota": 1 / 3, "motp": 0.9, "idf1": 2 / 3}
        assert {key: scores[key] for key in expected} == pytest.approx(expected), found.__name__


@pytest.mark.parametrize("truth", [mots, coco_polygons, coco_run_lengths, mask_images])
@pytest.mark.parametrize("found", [coco_polygons, coco_run_lengths, mask_images])
def test_scores_on_masks_do_not_depend_on_the_formats(write, truth, found):
    result = score_detection(truth(write, "gt", TRUTH), found(write, "pred", FOUND), ReadOptions(masks=True))
    assert {key: result.summary[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    assert result.protocol["reading"]["masks"]


@pytest.mark.parametrize("truth", [mots, kvasir, kumc, real_colon, coco, frame_list, mask_images])
def test_predictions_at_another_frame_size_are_rescaled_and_the_result_says_so(write, truth):
    result = score_detection(truth(write, "gt", TRUTH), frame_list(write, "pred", FOUND, scale=0.5))
    assert {key: result.summary[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    assert any("rescaled from 100 x 50 to the truth's 200 x 100" in note for note in result.notes)


def test_real_colon_gives_lesions_and_its_frame_rate(write):
    write("gt/video_info.csv", "unique_video_name,age,sex,fps\n001-002,60,f,30\n")
    scores = score_detection(real_colon(write, "gt", TRUTH), mot(write, "pred", FOUND)).summary
    assert (scores["lesions"], scores["lesions_found"], scores["fp_per_minute"]) == (2, 1, pytest.approx(600))


def test_a_yolo_image_with_no_label_file_is_a_polyp_free_frame(write):
    labels = yolo(write, "gt", {frame: items for frame, items in TRUTH.items() if items})
    for frame in TRUTH:
        write(f"gt/images/{frame}.jpg", "")
    scores = score_detection(labels, yolo(write, "pred", FOUND)).summary
    assert (scores["frames"], scores["fp"], scores["alarm_rate"]) == (3, 1, 1)


@pytest.mark.parametrize("truth", [kvasir, coco, kumc, mask_images])
def test_coco_results_may_name_their_images_by_stem(write, truth):
    results = [{"image_id": str(frame), "bbox": box, "score": score} for frame, box, _, _, score in rows(FOUND)]
    scores = score_detection(truth(write, "gt", TRUTH), write("results.json", results)).summary
    assert {key: scores[key] for key in EXPECTED} == pytest.approx(EXPECTED)


def test_kvasirs_published_boxes_are_those_of_its_masks(real_data):
    options = ReadOptions(missing="skip", min_area=16)
    result = score_detection(real_data / "polyps/kavsir_bboxes.json", real_data / "polyps/test/Kvasir/masks", options)
    assert result.summary["frames"] == 100 and result.summary["f1"] > 0.97
    assert any("900 frames are missing" in note for note in result.notes)
