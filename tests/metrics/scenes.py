"""Random scenes, and a writer for each format that follows its tool's description and uses none of our code.

A scene is `{video: [frame's objects, ...]}`. A writer returns the path to score.
"""

import json
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

WIDTH, HEIGHT = 256, 128  # Powers of two, so that fractions of the frame are exact.
CLASSES = ("adenoma", "hyperplastic")


class Thing(NamedTuple):
    box: tuple[int, int, int, int]
    track: int
    label: int
    score: float | None

    @property
    def corners(self):
        x, y, w, h = self.box
        return [x, y, x + w, y + h]

    @property
    def points(self):
        x1, y1, x2, y2 = self.corners
        return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]

    @property
    def run_lengths(self):
        x1, y1, x2, y2 = self.corners
        mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
        mask[y1:y2, x1:x2] = 1
        return {"size": [HEIGHT, WIDTH], "counts": coco_mask.encode(mask)["counts"].decode()}

    @property
    def scored(self):
        return [] if self.score is None else [self.score]

    def with_score(self, **fields):
        return fields if self.score is None else fields | {"score": self.score}


def random_scenes(seed):
    """The truth and the predictions. A predicted track has one class and one score, as YouTube-VIS needs."""
    rng = np.random.default_rng(seed)
    scores = iter((rng.permutation(900)[:40] + 50) / 1000)

    def box():
        w, h = rng.integers(12, 60, 2)
        return np.array([rng.integers(4, WIDTH - w - 8), rng.integers(4, HEIGHT - h - 8), w, h])

    truth, found = {}, {}
    for video in ("case7", "case12"):
        labels, tracks = rng.integers(2, size=3), {k: (int(rng.integers(2)), next(scores)) for k in range(1, 7)}
        truth[video], found[video] = [], []
        for frame in range(rng.integers(3, 7)):
            boxes = {k: box() for k in (1, 2) if rng.random() < 0.7 or (frame, k) == (0, 1)}
            truth[video].append([Thing(tuple(b.tolist()), k, int(labels[k]), None) for k, b in boxes.items()])
            near = {k + 2 * int(rng.random() < 0.3): b + rng.integers(-3, 4, 4) for k, b in boxes.items()}
            near = {k: b for k, b in near.items() if rng.random() < 0.8 or not frame}
            near |= {k: box() for k in (5, 6) if rng.random() < 0.3}
            found[video].append([Thing(tuple(b.tolist()), k, *tracks[k]) for k, b in near.items()])
    return truth, found


def frames(scene):
    """Each frame's video, number from 1, stem and objects."""
    return [(v, n, f"{v}_{n}", things) for v, video in scene.items() for n, things in enumerate(video, 1)]


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def files(contents):
    """A writer of a folder, from a function that gives the text of each file."""

    def write(root, scene):
        for name, text in contents(scene).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return root

    return write


def one_file(name, content):
    return lambda root, scene: files(lambda scene: {name: content(scene)})(root, scene) / name


def by_frame(pattern, content):
    return files(lambda s: {pattern.format(video=v, n=n, stem=stem): content(ts) for v, n, stem, ts in frames(s)})


def by_video(pattern, content):
    return files(lambda scene: {pattern.format(v): content(frames({v: scene[v]})) for v in scene})


def table(header, row, separator=","):
    def content(scene):
        rows = [row(v, n, stem, t) for v, n, stem, things in frames(scene) for t in things]
        return lines([header.split()[: len(rows[0])], *rows], separator)

    return one_file("boxes.csv", content)


def centred(thing):
    x, y, w, h = thing.box
    return [(x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]


def outline(thing):
    return (np.array(thing.points) / [WIDTH, HEIGHT]).ravel().tolist()


def yolo(pattern, shape, score=True, track=True):
    return by_frame(pattern, lambda ts: lines([t.label, *shape(t), *t.scored * score, *[t.track] * track] for t in ts))


def coco(scene, shape=lambda t: {"bbox": t.box}):
    listed = frames(scene)
    return {
        "videos": [{"id": v, "name": f"{v}.mp4"} for v in scene],
        "images": [
            {"id": k, "file_name": f"{stem}.jpg", "video_id": v, "frame_id": n, "width": WIDTH, "height": HEIGHT}
            for k, (v, n, stem, _) in enumerate(listed)
        ],
        "annotations": [
            t.with_score(image_id=k, category_id=t.label + 1, track_id=t.track, **shape(t))
            for k, frame in enumerate(listed)
            for t in frame[3]
        ],
        "categories": [{"id": k + 1, "name": name} for k, name in enumerate(CLASSES)],
    }


def sun_seg(scene):
    listed = frames(scene)
    return {
        "images": [{"id": f"{v}-{n}", "case_name": v, "file_name": stem} for v, n, stem, _ in listed],
        "annotation": [{"id": f"{v}-{n}", "bbox": t.box} for v, n, _, things in listed for t in things],
    }


def kvasir(scene):
    def box(t):
        return t.with_score(label=t.label, **dict(zip(("xmin", "ymin", "xmax", "ymax"), t.corners, strict=True)))

    return {stem: {"width": WIDTH, "height": HEIGHT, "bbox": [*map(box, ts)]} for _, _, stem, ts in frames(scene)}


def youtube_vis(scene):
    tracks = {}
    for v, n, _, things in frames(scene):
        for t in things:
            blank = t.with_score(video_id=v, category_id=t.label + 1, segmentations=[None] * len(scene[v]))
            tracks.setdefault((v, t.track), blank)["segmentations"][n - 1] = t.run_lengths
    if any("score" in track for track in tracks.values()):
        return [track | {"category_id": CLASSES[track["category_id"] - 1]} for track in tracks.values()]
    names = {v: [f"{v}/{stem}.jpg" for _, _, stem, _ in frames({v: scene[v]})] for v in scene}
    videos = [{"id": v, "width": WIDTH, "height": HEIGHT, "file_names": names[v]} for v in scene]
    return {"videos": videos, "annotations": list(tracks.values()), "categories": coco(scene)["categories"]}


def labelme(things):
    def shape(t):
        kind, points = ("polygon", t.points) if t.track % 2 else ("rectangle", t.points[3::-2])
        return t.with_score(label=CLASSES[t.label], shape_type=kind, points=points, group_id=t.track)

    return {"version": "5.4.1", "shapes": [*map(shape, things)], "imageWidth": WIDTH, "imageHeight": HEIGHT}


def voc(things):
    def item(t):
        box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*t.corners)
        tags = t.with_score(name=CLASSES[t.label], track_id=t.track, bndbox=box)
        return "<object>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items()) + "</object>"

    return f"<annotation>{''.join(map(item, things))}</annotation>"


def cvat_shape(t, attributes):
    x, y, w, h = t.box
    tag, geometry = [
        ("box", 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*t.corners)),
        ("polygon", 'points="{}"'.format(";".join(f"{px},{py}" for px, py in t.points))),
        ("mask", f'rle="0, {w * h}" left="{x}" top="{y}" width="{w}" height="{h}"'),
    ][t.track % 3]
    score = "".join(f'<attribute name="score">{score}</attribute>' for score in t.scored)
    return f"<{tag} {attributes} {geometry}>{score}</{tag}>"


def cvat_images(scene):
    text = ""
    for v, _, stem, things in frames(scene):
        shapes = "".join(cvat_shape(t, f'label="{CLASSES[t.label]}"') for t in things)
        text += f'<image name="{v}/{stem}.jpg" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>'
    return f"<annotations><version>1.1</version>{text}</annotations>"


def cvat_project(scene):
    """Its tasks start at frame 1, and the frame numbers of each go on from the task before."""
    tasks, tracks, offset = "", {}, 0
    size = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"
    for k, (v, video) in enumerate(scene.items()):
        tasks += f"<task><id>{k}</id><name>{v}</name><size>{len(video)}</size><start_frame>1</start_frame>{size}</task>"
        for n, things in enumerate(video, 1):
            for t in things:
                start = f'<track id="{10 * k + t.track}" task_id="{k}" label="{CLASSES[t.label]}">'
                tracks.setdefault(start, [cvat_shape(t, f'frame="{offset + 1}" outside="1"')])
                tracks[start].append(cvat_shape(t, f'frame="{offset + n}" outside="0"'))
        offset += 1 + len(video)
    body = "".join(start + "".join(shapes) + "</track>" for start, shapes in tracks.items())
    return f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>{body}</annotations>"


def sun(listed):
    rows = []
    for _, _, stem, things in listed:
        rows += [[f"{stem}.jpg", "{},{},{},{},0".format(*t.corners)] for t in things] or [[f"{stem}.jpg", "0,0,0,0,1"]]
    return lines(rows)


def rows_of(listed, row, separator):
    return lines((row(n, t) for _, n, _, things in listed for t in things), separator)


# Each writer, and what its files keep besides boxes: classes, ids and scores.
WRITERS = {
    "mot": (
        by_video("{}.txt", lambda f: rows_of(f, lambda n, t: [n, t.track, *t.box, t.score or 1, t.label], ",")),
        "cis",
    ),
    "mots": (
        by_video(
            "{}.txt",
            lambda f: rows_of(f, lambda n, t: [n, t.track, t.label, HEIGHT, WIDTH, t.run_lengths["counts"]], " "),
        ),
        "ci",
    ),
    "frame-list": (
        by_video(
            "{}.json", lambda f: {"frames": [[t.with_score(bbox=t.corners, id=t.track) for t in x[3]] for x in f]}
        ),
        "is",
    ),
    "sun": (by_video("{}.txt", sun), ""),
    "coco": (one_file("a.json", coco), "cis"),
    "coco-masks": (one_file("a.json", lambda s: coco(s, lambda t: {"segmentation": t.run_lengths})), "cis"),
    "sun-seg": (one_file("bbox_annotation.json", sun_seg), ""),
    "kvasir": (one_file("a.json", kvasir), "cs"),
    "youtube-vis": (one_file("a.json", youtube_vis), "cis"),
    "cvat-images": (one_file("annotations.xml", cvat_images), "cs"),
    "cvat-project": (one_file("annotations.xml", cvat_project), "cis"),
    "labelme": (by_frame("{video}/{stem}.json", labelme), "cis"),
    "voc": (by_frame("{video}/{n}.xml", voc), "cis"),
    "ldpolyp": (
        by_frame("{video}/{n:04}.txt", lambda ts: lines([[len(ts)], *(t.corners + t.scored for t in ts)])),
        "s",
    ),
    "polypgen": (
        by_frame("{stem}_mask.txt", lambda ts: lines([CLASSES[t.label], *t.scored, *t.corners] for t in ts)),
        "cs",
    ),
    "kvasir-csv": (
        by_frame(
            "{stem}.csv",
            lambda ts: lines([["class_name,xmin,ymin,xmax,ymax"], *([t.label, *t.corners] for t in ts)], ","),
        ),
        "c",
    ),
    "yolo-boxes": (yolo("{video}/labels/{stem}.txt", centred, track=False), "cs"),
    "yolo-tracks": (yolo("labels/{stem}.txt", centred), "cis"),
    "yolo-ids": (yolo("labels/{stem}.txt", centred, score=False), "ci"),
    "yolo-polygons": (yolo("labels/{stem}_jpg.rf.0a{n}9f3.txt", outline, track=False), "cs"),
    "yolo-polygon-tracks": (yolo("labels/{stem}.txt", outline), "cis"),
    "csv": (
        table("video frame id class x y w h score", lambda v, n, _, t: [v, n, t.track, t.label, *t.box, *t.scored]),
        "cis",
    ),
    "csv-files": (
        table(
            "filename frame_num class box_x1 box_y1 box_x2 box_y2 conf_score",
            lambda v, n, _, t: [f"{v}.mp4", n, t.label, *t.corners, *t.scored],
            ";",
        ),
        "cs",
    ),
    "kvasir-capsule": (
        table("video_id frame_number x1 y1 x2 y2 x3 y3 x4 y4", lambda v, n, _, t: [v, n, *np.ravel(t.points)], ";"),
        "",
    ),
}
# Only as predictions: it does not list the frames in which nothing was found.
ULTRALYTICS_JSON = one_file(
    "predictions.json",
    lambda scene: [
        t.with_score(image_id=stem, file_name=f"{stem}.jpg", bbox=t.box) for _, _, stem, ts in frames(scene) for t in ts
    ],
)
