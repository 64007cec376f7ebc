"""One rule for what a mask means. The oracle is the scene that each file was drawn from."""

import io
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from polyp_metrics import InputError, score_detection, score_masks, score_segmentation, score_tracking
from polyp_metrics.formats import ReadOptions
from polyp_metrics.formats.images import read_frame, read_map
from polyp_metrics.formats.mask_reader import MaskReader

VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]
PURE = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
ON_WHITE = [(255, 255, 255), *PURE[1:]]


def scene(seed, objects=None):
    """Up to three ellipses, with the ids 1, 2 and 3."""
    rng = np.random.default_rng(seed)
    ids = np.zeros((rng.integers(56, 80), rng.integers(130, 150)), np.uint8)
    for k in range(objects or rng.integers(1, 4)):
        centre, axes = (24 + 42 * k, int(rng.integers(22, 34))), rng.integers(9, 16, 2).tolist()
        cv2.ellipse(ids, centre, axes, rng.uniform(0, 180), 0, 360, k + 1, -1)
    return ids


def outlined(ids, void=255, dtype=np.uint8):
    return np.where(cv2.dilate(ids, np.ones((5, 5))) > ids, np.array(void, dtype), ids.astype(dtype))


def paint(ids, colours):
    return np.array(colours, np.uint8)[ids]


def paletted(ids, colours):
    image, palette = Image.fromarray(ids), np.zeros((256, 3), np.uint8)
    palette[: len(colours)], palette[255] = colours, (224, 224, 192)
    image.putpalette(palette.tobytes())
    return image


def one_hot(ids):
    return np.moveaxis(np.eye(4, dtype=np.float32)[ids], 2, 0)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".npz":
        np.savez_compressed(path, probabilities=content)
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, quality=90)
    return path


BINARY = {
    "white.png": lambda ids: (ids > 0) * np.uint8(255),
    "ones.bmp": lambda ids: (ids > 0) * np.uint8(1),
    "bits.tif": lambda ids: ids > 0,
    "deep.png": lambda ids: (ids > 0) * np.uint16(65535),
    "float.tif": lambda ids: (ids > 0).astype(np.float32),
    "bool.npy": lambda ids: ids > 0,
    "batch.npy": lambda ids: (ids > 0).astype(np.float16)[None, None],
    "softmax.npz": lambda ids: np.stack([ids == 0, ids > 0])[:, None].astype(np.float32),
    "viridis.png": lambda ids: paint(ids, [(68, 1, 84, 255)] + [(253, 231, 36, 255)] * 3),
    "ink.png": lambda ids: paint(ids, [(255, 255, 255, 0)] + [(0, 0, 0, 255)] * 3),
    "white.jpg": lambda ids: (ids > 0) * np.uint8(255),
    "maroon.jpg": lambda ids: paint(ids.clip(0, 1), VOC),
}
CLASSES = {
    "ids.png": lambda ids: ids,
    "deep-ids.tif": lambda ids: ids.astype(np.uint16),
    "long.npy": lambda ids: ids.astype(">i8"),
    "whole-floats.npy": lambda ids: ids.astype(np.float32),
    "one-hot.npy": one_hot,
    "palette.png": lambda ids: paletted(ids, VOC),
    "black-palette.png": lambda ids: paletted(ids, [(0, 0, 0)]),
    "voc.png": lambda ids: paint(ids, VOC),
    "colours.bmp": lambda ids: paint(ids, PURE),
    "cut-out.png": lambda ids: paint(ids, [(255, 255, 255, 0), *((*colour, 255) for colour in PURE[1:])]),
    "on-white.png": lambda ids: paint(ids, ON_WHITE),
    "quantised.png": lambda ids: Image.fromarray(paint(ids, PURE)).quantize(8),
    "colours.jpg": lambda ids: paint(ids, PURE),
    "voc.jpg": lambda ids: paint(ids, VOC),
    "on-white.jpg": lambda ids: paint(ids, ON_WHITE),
    "void.png": outlined,
    "void-palette.png": lambda ids: paletted(outlined(ids), VOC),
}
TRUTH_ONLY = {
    "spread.png": lambda ids: (ids * (255 / ids.max())).astype(np.uint8),
    "spread.jpg": lambda ids: (ids * (255 / ids.max())).astype(np.uint8),
    "spread-deep.png": lambda ids: (ids * (65535 / ids.max())).astype(np.uint16),
    "fifties.png": lambda ids: ids * np.uint8(50),
    "thousands.png": lambda ids: (ids > 0) * (ids + np.uint16(1000)),
    "grey-on-grey.png": lambda ids: np.where(ids, 200, 40).astype(np.uint8),
    "viridis.jpg": lambda ids: paint(ids, [(68, 1, 84)] + [(253, 231, 36)] * 3),
    "void-mots.png": lambda ids: np.where(outlined(ids) == 255, 10000, (ids > 0) * (ids + np.uint16(2000))).astype(
        "u2"
    ),
    "void-negative.npy": lambda ids: outlined(ids, -1, np.int32),
    "void-colours.png": lambda ids: np.asarray(paletted(outlined(ids), VOC).convert("RGB")),
}
EVERY = BINARY | CLASSES | TRUTH_ONLY


def off_the_edge(ids):
    """JPEG moves an outline by a pixel."""
    return cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3))) == 0


@pytest.mark.parametrize("name", EVERY)
def test_random_scenes_read_the_same_in_every_encoding(tmp_path, name):
    for seed in range(8):
        ids = scene(seed)
        labels = MaskReader().read(save(tmp_path / name, EVERY[name](ids)))
        sure = off_the_edge(ids) if name.endswith("jpg") else np.ones(ids.shape, bool)
        np.testing.assert_array_equal(labels.polyp[sure], ids[sure] > 0)
        assert np.count_nonzero(labels.polyp != (ids > 0)) <= 0.05 * np.count_nonzero(ids)
        assert np.array_equal(labels.void, outlined(ids) == 255) if "void" in name else labels.void is None
        if name in CLASSES or name.startswith(("spread", "fifties")):
            assert len(set(zip(ids[sure].tolist(), labels.ids[sure].tolist(), strict=True))) == ids.max() + 1
            assert len(labels.names) == ids.max()


@pytest.mark.parametrize("name", BINARY | CLASSES)
def test_a_perfect_prediction_in_any_encoding_is_perfect_for_every_command(tmp_path, name):
    scenes = [scene(seed) for seed in range(3)]
    for k, ids in enumerate(scenes):
        save(tmp_path / f"gt/{k}.png", ids > 0)
        save(tmp_path / f"pred/{k}.{name.split('.')[1]}", EVERY[name](ids))
    folders = tmp_path / "gt", tmp_path / "pred"
    assert score_segmentation(*folders).summary["dice"] >= (0.97 if name.endswith("jpg") else 1)
    for sides in (folders, folders[::-1]):
        found = score_detection(*sides).summary
        assert (found["tp"], found["fp"], found["fn"]) == (sum(int(ids.max()) for ids in scenes), 0, 0)


@pytest.mark.parametrize("name", [name for name in EVERY if isinstance(EVERY[name](scene(0)), np.ndarray)])
def test_an_array_means_what_its_file_means(tmp_path, name):
    if not name.endswith("jpg") and (array := EVERY[name](scene(1))).shape[-1] != 4:
        from_file = MaskReader().read(save(tmp_path / name, array))
        np.testing.assert_array_equal(MaskReader().from_array(array).ids, from_file.ids)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_class_ids_in_python_are_labels(dtype):
    twos = (scene(0) > 0).astype(dtype) * 2
    assert score_masks(twos, twos).summary["dice"] == 1


def test_a_soft_map_in_the_place_of_the_truth_is_refused():
    with pytest.raises(InputError, match="arguments' order"):
        score_masks(cv2.GaussianBlur((scene(0, 1) > 0) * np.uint8(255), None, 3), scene(0, 1) > 0)


def test_predicted_objects_in_flat_greys_are_noted_and_can_be_stated(tmp_path):
    ids = scene(0, 2)
    folders = save(tmp_path / "gt/a.png", ids).parent, save(tmp_path / "pred/a.png", paint(ids, [0, 127, 255])).parent
    assert any("say --pred-values labels" in note for note in score_segmentation(*folders).notes)
    assert score_segmentation(*folders, pred_values="labels").summary["dice"] == 1


@pytest.mark.parametrize("seed", range(6))
def test_soft_edges_end_at_128_as_in_the_published_scores(tmp_path, seed):
    white = (scene(seed) > 0) * np.uint8(255)
    larger = [cv2.resize(white, None, fx=f, fy=f, interpolation=how) for f, how in ((2, cv2.INTER_LINEAR), (3.3, 2))]
    noisy = cv2.imdecode(cv2.imencode(".jpg", white, [cv2.IMWRITE_JPEG_QUALITY, 30 + 10 * seed])[1], 0)
    for levels in (*larger, noisy, np.where(white, 255, noisy % 9), cv2.GaussianBlur(white, None, 1 + seed / 2)):
        if levels.max() > 200:
            for path in (save(tmp_path / name, levels) for name in ("m.png", "m.jpg")):
                labels = MaskReader().read(path)
                np.testing.assert_array_equal(labels.polyp, np.asarray(Image.open(path)) > 128)
                assert len(labels.names) == 1


def test_a_small_area_in_a_jpeg_keeps_its_own_class(tmp_path):
    ids = scene(0, 1)
    ids[30:37, 100:107] = 2
    labels = MaskReader().read(save(tmp_path / "m.jpg", paint(ids, PURE)))
    assert (labels.names[labels.ids[33, 103] - 1], len(labels.names)) == ("green", 2)


def test_a_dark_patch_beside_a_white_polyp_is_neither_a_class_nor_a_sign_of_void(tmp_path):
    """CVC-ClinicDB has these where an outline runs over the frame's dark border."""
    levels = (scene(0, 1) > 0) * np.uint8(255)
    levels[20:36, :24][levels[20:36, :24] == 0] = 11
    labels = MaskReader().read(save(tmp_path / "m.png", levels))
    assert labels.void is None and np.array_equal(labels.polyp, levels == 255)


def test_a_grey_margin_around_white_is_background_and_is_noted(tmp_path):
    white, reader = (scene(0) > 0) * np.uint8(255), MaskReader()
    levels = np.maximum(white, cv2.dilate(white, np.ones((9, 9))) // 2)
    np.testing.assert_array_equal(reader.read(save(tmp_path / "m.png", levels)).polyp, white > 0)
    assert "level 127 around the white" in reader.notes()[0]


@pytest.mark.parametrize(
    ("values", "name", "encode", "polyp", "names"),
    [
        ("2=polyp,other=background", "m.png", lambda ids: ids, [2], ("polyp",)),
        ("1 = AD; 2-3 = HP", "m.png", lambda ids: ids, [1, 2, 3], ("ad", "hp")),
        ("3=void", "m.png", lambda ids: ids, [1, 2], ("1", "2")),
        ("0=void,1=background", "m.png", lambda ids: ids + 1, [1, 2, 3], ("2", "3", "4")),
        ("255=polyp,1=background", "m.png", lambda ids: paint(ids, [0, 1, 255, 0]), [2], ("polyp",)),
        ("white=background", "m.png", lambda ids: (ids == 0) * np.uint8(255), [1, 2, 3], ("polyp",)),
        ("white=background", "m.jpg", lambda ids: (ids == 0) * np.uint8(255), [1, 2, 3], ("polyp",)),
        ("129-255=polyp,other=background", "m.png", lambda ids: ids * np.uint8(85), [2, 3], ("polyp",)),
        ("Red=a,#00FF00=b,blue=background", "m.jpg", lambda ids: paint(ids, PURE), [1, 2], ("a", "b")),
        ("2=a,#800000=b,other=void", "m.png", lambda ids: paletted(ids, VOC), [1, 2], ("a", "b")),
        ("1=lesion", "m.npy", lambda ids: (ids == 1).astype(np.float32), [1], ("lesion",)),
        ("1=lesion", "m.npy", lambda ids: ids == 1, [1], ("lesion",)),
        ("85=background", "m.jpg", lambda ids: ids * np.uint8(85), [2, 3], ("170", "polyp")),
    ],
)
def test_stated_values_overrule_the_rule(tmp_path, values, name, encode, polyp, names):
    ids = scene(2, 3)
    labels, sure = MaskReader(values).read(save(tmp_path / name, encode(ids))), off_the_edge(ids)
    np.testing.assert_array_equal(labels.polyp[sure], np.isin(ids, polyp)[sure])
    assert tuple(sorted(labels.names)) == names


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("1=polyp", "holds 2, 3, to which --gt-values gives no meaning"),
        ("polyp=1", "cannot read 'polyp=1'"),
        ("1-3=a,2=b", "two meanings"),
        (1, "takes text"),
    ],
)
def test_values_that_do_not_fit_are_refused(tmp_path, values, cause):
    with pytest.raises(InputError, match=cause):
        MaskReader(values).read(save(tmp_path / "m.png", scene(2, 3)))


@pytest.mark.parametrize(
    ("name", "text", "encode"),
    [
        ("dataset.json", json.dumps({"labels": {"background": 0, "Polyp": 1, "snare": 2, "ignore": 3}}), np.asarray),
        ("dataset.json", json.dumps({"labels": {0: "background", 1: "polyp", 2: "lumen", 3: "void"}}), np.asarray),
        ("masks/_classes.csv", "Pixel Value, Class\n0, background\n1, polyp\n2, bubble\n3, ignore", np.asarray),
        ("masks/mask-values.cfg", "1=polyp\n2=background\n3=void\n", np.asarray),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,128,0::\npolyp:250,50,83::\ntool:9,9,90::\nignored:0,0,0::",
            lambda ids: paint(ids, [(0, 128, 0), (250, 50, 83), (9, 9, 90), (0, 0, 0)]),
        ),
        ("class_names.txt", "_background_\npolyp\ninstrument", lambda ids: paletted(paint(ids, [0, 1, 2, 255]), VOC)),
    ],
)
def test_a_tools_list_of_labels_is_followed(tmp_path, name, text, encode):
    ids, reader = scene(3, 3), MaskReader()
    path = save(tmp_path / "masks/m.png", encode(ids))
    (tmp_path / name).write_text(text)
    labels = reader.read(path)
    assert labels.names == ("polyp",) and np.array_equal(labels.polyp, ids == 1)
    assert np.array_equal(labels.void, ids == 3) and name in reader.notes()[-1]


def test_a_polyp_free_frame_follows_the_other_masks_of_its_folder(tmp_path):
    ids, corners = scene(0), np.full(scene(0).shape, 255, np.uint8)
    cv2.circle(corners, (70, 30), 60, 0, -1)
    save(tmp_path / "void/b.png", np.maximum(ids, corners * (ids == 0)))
    save(tmp_path / "paper/b.png", paint(ids, ON_WHITE))
    assert np.array_equal(MaskReader().read(save(tmp_path / "void/a.png", corners)).void, corners > 0)
    assert not MaskReader().read(save(tmp_path / "paper/a.png", paint(0 * ids, ON_WHITE))).polyp.any()


@pytest.mark.parametrize(
    ("masks", "cause", "values"),
    [
        ([outlined(scene(0)), (scene(1) > 0) * np.uint8(255)], "255=void or 255=polyp", "255=void"),
        ([(scene(0) == 0) * np.uint8(255)], "white=background or white=polyp", "white=polyp"),
    ],
)
def test_two_readings_are_refused_until_the_user_chooses(tmp_path, masks, cause, values):
    paths, reader = [save(tmp_path / f"{k}.png", mask) for k, mask in enumerate(masks)], MaskReader()
    with pytest.raises(InputError, match=f"{cause} in --gt-values"):
        list(map(reader.read, paths))
    assert next(map(MaskReader(values).read, paths)).polyp.any()


def test_a_faint_smooth_map_is_not_taken_for_class_ids(tmp_path):
    truth = save(tmp_path / "gt/a.png", scene(0) > 0).parent
    faint = save(tmp_path / "pred/a.png", cv2.GaussianBlur((scene(0) > 0) * np.uint8(6), None, 4)).parent
    result = score_segmentation(truth, faint)
    assert result.summary["dice"] == 0 and "--pred-values labels" in result.notes[0]


def test_low_labels_among_white_masks_are_labels_unless_that_hides_a_false_alarm(tmp_path):
    polyp, folders = scene(0) > 0, (tmp_path / "gt", tmp_path / "pred")
    for name, level in (("a", 1), ("b", 255)):
        save(tmp_path / f"gt/{name}.png", polyp), save(tmp_path / f"pred/{name}.png", polyp * np.uint8(level))
    assert score_segmentation(*folders).summary["dice"] == 1
    save(tmp_path / "gt/c.png", polyp & False), save(tmp_path / "pred/c.png", polyp * np.uint8(1))
    for score in (score_segmentation, score_detection):
        with pytest.raises(InputError, match="--pred-values labels or --pred-values map"):
            score(*folders)
    assert [
        score_detection(*folders, ReadOptions(pred_values=word)).summary["fn"] > 0 for word in ("labels", "map")
    ] == [
        False,
        True,
    ]


def test_touching_values_are_two_objects_but_a_rim_is_not(tmp_path):
    ids = np.zeros((40, 90), np.uint8)
    ids[5:25, 5:25], ids[5:25, 25:45], ids[5:25, 60:80], ids[6:24, 61:79] = 1, 2, 1, 2
    save(tmp_path / "gt/a.png", ids)
    boxes = tmp_path / "boxes.csv"
    boxes.write_text("image,x,y,w,h,score\na,5,5,20,20,1\na,25,5,20,20,1\na,60,5,20,20,1\n")
    counts = [
        [score_detection(tmp_path / "gt", boxes, ReadOptions(gt_values=values)).summary[key] for key in ("tp", "fn")]
        for values in (None, "1-2=polyp", "instances")
    ]
    assert counts == [[3, 0], [2, 0], [0, 2]]


def test_the_values_of_masks_are_track_ids(tmp_path):
    ids = scene(0, 2)
    for frame in (8, 9, 10):
        save(tmp_path / f"gt/clip/{frame}.png", paletted(ids, VOC))
        save(tmp_path / f"pred/clip/{frame}.png", paint(ids, [0, 70, 200] if frame < 10 else [0, 200, 70]))
        save(tmp_path / f"plain/clip/{frame}.png", ids > 0)
    found = score_tracking(tmp_path / "gt", tmp_path / "pred", ReadOptions(masks=True)).summary
    assert found["mota"] == pytest.approx(1 - 2 / 6)
    with pytest.raises(InputError, match=r"no track ids.*--pred-values instances"):
        score_tracking(tmp_path / "gt", tmp_path / "plain")


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f4"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 32)}, {"rowsperstrip": 7}])
def test_a_planar_tiff_gives_back_its_array(tmp_path, dtype, options):
    tifffile, path = pytest.importorskip("tifffile"), tmp_path / "planes.tif"
    frame, polyp = np.random.default_rng(0).integers(0, 256, (3, 40, 50)), scene(0) > 0
    tifffile.imwrite(path, frame.astype(dtype), photometric="rgb", planarconfig="separate", **options)
    np.testing.assert_array_equal(read_frame(path), np.moveaxis(frame, 0, 2))
    for layout in ({"photometric": "rgb", "planarconfig": "separate"}, {"photometric": "minisblack"}):
        tifffile.imwrite(path, np.stack([polyp] * 3).astype(dtype), **layout, **options)
        np.testing.assert_array_equal(MaskReader().read(path).polyp, polyp)


def test_a_stack_of_frames_is_not_read_as_its_first(tmp_path):
    pages = [Image.fromarray(np.roll(scene(0), k)) for k in range(6)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(InputError, match="stack of 6 images"):
        MaskReader().read(tmp_path / "stack.tif")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", np.array([Trap()]), "never unpickled"),
        ("a.npz", np.array([Trap()]), "never unpickled"),
        ("a.npy", np.linspace(-4, 4, 48).reshape(6, 8), "sigmoid"),
        ("a.npy", np.full((6, 8), np.nan), "NaN"),
        ("a.npy", np.linspace(0, 1, 96).reshape(2, 6, 8), "do not add up to 1"),
        ("a.npy", np.zeros((2, 2, 6, 8)), "shape"),
    ],
)
def test_an_array_that_is_no_map_is_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_map(save(tmp_path / name, content))


def test_a_bare_pickle_and_a_header_past_the_limit_are_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    for content, cause in ((pickle.dumps(Trap()), "magic"), (header.getvalue(), "limit of 1 GiB")):
        (tmp_path / "a.npy").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_map(tmp_path / "a.npy")


@pytest.mark.filterwarnings("ignore:::PIL", "ignore:Reading `.npy`")
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_damaged_files_odd_arrays_and_odd_values_give_a_mask_or_our_own_error(tmp_path, seed):
    rng, outcomes = np.random.default_rng(seed), set()
    words = [*["0", "1", "2", "255", "-1", "1-9", "9-1", "red", "white", "black", "#800000", "other"], "9" * 30, ""]
    meanings = ["polyp", "void", "background", "a", "a", "=", ""]
    names = ["long.npy", "softmax.npz", "voc.jpg", "void-palette.png", "deep-ids.tif", "cut-out.png"]
    wholes = {name: save(tmp_path / name, EVERY[name](scene(0)[:40, :48])).read_bytes() for name in names}
    wholes["planar.tif"] = (Path(__file__).parent / "cases/planar_tiff/truth/amber.tif").read_bytes()
    for name in rng.choice([*wholes, "odd.npy", "odd.npy", "odd.png", "odd.png", "odd.jpg"], 300):
        if name in wholes:
            damaged = np.frombuffer(wholes[name], np.uint8).copy()
            damaged[rng.integers(-130, 130, 2)] = rng.integers(256, size=2)
            damaged.tofile(tmp_path / name)
        else:
            levels = rng.choice([0, 0, 1, 2, 17, 127, 128, 150, 254, 255, -1, 0.5, 10000, 65535, np.inf], 3)
            odd = rng.choice(levels, (*rng.integers(1, 4, 2), *rng.integers(1, 5, rng.integers(2))))
            odd = odd.repeat(rng.choice([1, 8]), 0).repeat(8, 1)
            picture = odd.clip(0, 255).astype(np.uint8)
            save(
                tmp_path / name,
                odd if name == "odd.npy" else picture if odd.shape[2:] == (3,) else np.dstack([picture])[..., 0],
            )
        values = ",".join(f"{rng.choice(words)}={rng.choice(meanings)}" for _ in range(rng.integers(1, 3)))
        for read in (read_map, MaskReader().read, lambda path, values=values: MaskReader(values).read(path)):
            try:
                found = read(tmp_path / name)
                outcomes.add(getattr(found, "polyp", found).ndim)
            except InputError:
                outcomes.add("refused")
    assert outcomes == {2, "refused"}
