"""Detectors. The ONNX files return boxes that were placed by hand, in each layout that Ultralytics exports."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from polyp_jax import load_detector, load_segmenter
from polyp_jax.adapters.detectors import load_detectors
from polyp_metrics.detection import score_detection
from polyp_metrics.errors import InputError

# 256 x 128 becomes 64 x 32, with 16 grey rows above it. So (8, 20) to (24, 36) is (32, 16) to (96, 80) in the frame.
FRAME = np.full((128, 256, 3), (255, 51, 0), np.uint8)
BOX, CELLS = [32, 16, 64, 64], 8**2 + 4**2 + 2**2
ONE_CLASS = {"task": "detect", "stride": "32", "imgsz": "[64, 64]", "names": "{0: 'polyp'}"}
TWO_CLASSES = ONE_CLASS | {"names": "{0: 'AD', 1: 'HP'}"}
PROTOTYPES = np.zeros((1, 32, 16, 16))


def padded(rows, count):
    return np.vstack([rows, np.zeros((count - len(rows), len(rows[0])))])[None]


def v8(rows, cells=CELLS):
    return padded(rows, cells).transpose(0, 2, 1)


@pytest.fixture
def export(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")

    def write(outputs, metadata, shape=(1, 3, 64, 64), dtype=np.float32):
        helper, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        values = {f"output{i}": onnx.numpy_helper.from_array(each.astype(dtype)) for i, each in enumerate(outputs)}
        graph = helper.make_graph(
            [helper.make_node("Constant", [], [name], value=value) for name, value in values.items()],
            "fixed",
            [helper.make_tensor_value_info("images", kind, shape)],
            [helper.make_tensor_value_info(name, kind, None) for name in values],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "best.onnx")
        return str(tmp_path / "best.onnx")

    return write


LAYOUTS = {
    "v8": ([v8([[16, 28, 16, 16, 0.75], [17, 28, 16, 16, 0.5]])], ONE_CLASS),
    "v8, no metadata": ([v8([[16, 28, 16, 16, 0.25, 0.75]])], {}),
    "v8, one polyp in two classes": ([v8([[16, 28, 16, 16, 0, 0.75], [17, 28, 16, 16, 0.5, 0]])], TWO_CLASSES),
    "v8 segment": ([v8([[16, 28, 16, 16, 0.75, *[3] * 32]]), PROTOTYPES], ONE_CLASS | {"task": "segment"}),
    "v8 segment, no metadata": ([v8([[16, 28, 16, 16, 0.75, *[3] * 32]]), PROTOTYPES], {}),
    "v5": ([padded([[16, 28, 16, 16, 0.75, 1], [20, 28, 16, 16, 0.5, 1]], 3 * CELLS)], {"names": "['polyp']"}),
    "v5 segment": ([padded([[16, 28, 16, 16, 1, 0.25, 0.75, *[3] * 32]], 3 * CELLS), PROTOTYPES], {}),
    "end to end": ([padded([[8, 20, 24, 36, 0.75, 0]], 300)], ONE_CLASS),
    "end to end, two classes": ([padded([[8, 20, 24, 36, 0.75, 1], [8, 20, 24, 36, 0.5, 0]], 300)], TWO_CLASSES),
    "nms segment": ([padded([[8, 20, 24, 36, 0.75, 0, *[3] * 32]], 300), PROTOTYPES], ONE_CLASS),
    "detr": ([padded([[0.25, 0.375, 0.25, 0.5, 0.75, 0]], 300)], ONE_CLASS | {"head": "RTDETRDecoder"}),
    "older detr": ([padded([[0.25, 0.375, 0.25, 0.5, 0.25, 0.75]], 300)], TWO_CLASSES | {"description": "rt-detr-l"}),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_box_in_the_frames_pixels(export, layout, dtype):
    detector = load_detector(export(*LAYOUTS[layout], dtype=dtype))
    assert detector.detect(FRAME).tolist() == [[*BOX, 0.75]]
    assert (detector.name, len(detector.provenance["model_hash"])) == ("best", 64)


def test_a_free_size_is_padded_only_to_the_stride_and_a_fixed_batch_is_filled(export):
    free = export([v8([[16, 12, 16, 16, 0.75]], CELLS // 2)], ONE_CLASS, ("batch", 3, "height", "width"))
    assert load_detector(free).detect(FRAME).tolist() == [[*BOX, 0.75]]
    assert load_detector(export(*LAYOUTS["v8"], (4, 3, 64, 64))).detect(FRAME).tolist() == [[*BOX, 0.75]]


def test_the_network_gets_rgb_from_0_to_1_between_grey_bars(export, monkeypatch):
    detector, session, seen = load_detector(export(*LAYOUTS["v8"])), __import__("onnxruntime").InferenceSession, {}
    monkeypatch.setattr(session, "run", lambda _, __, feed: seen.update(feed) or LAYOUTS["v8"][0])
    detector.detect(FRAME)
    column = np.rint(255 * seen["images"][0, :, :, 0].T).tolist()
    assert column == [[114] * 3] * 16 + [[255, 51, 0]] * 32 + [[114] * 3] * 16


def test_options_choose_classes_and_overlap_and_boxes_stay_in_the_frame(export):
    path = export([v8([[16, 28, 16, 16, 0.75, 0], [17, 28, 16, 16, 0.5, 0], [60, 16, 16, 16, 0, 0.25]])], TWO_CLASSES)
    assert load_detector(f"{path},classes=1").detect(FRAME).tolist() == [[208, 0, 48, 32, 0.25]]
    assert load_detector(path, classes=[0], nms=0.95).detect(FRAME)[:, 4].tolist() == [0.75, 0.5]


@pytest.mark.parametrize(
    ("outputs", "metadata", "options", "message"),
    [
        ([np.zeros((1, 1, 64, 64))], {}, "", "If it is a segmenter"),
        ([np.full((1, 300, 85), 0.5)], {}, "", "no detector of Ultralytics"),
        ([v8([[16, 28, 16, 16, 7]])], ONE_CLASS, "", "scores run from 0 to 7"),
        ([v8([[0.5, 0.5, 0.2, 0.2, 0.9]])], ONE_CLASS, "", "fractions"),
        ([v8([[np.nan, 28, 16, 16, 1]])], ONE_CLASS, "", "NaN"),
        (LAYOUTS["v8"][0], ONE_CLASS | {"task": "obb"}, "", "task obb"),
        (*LAYOUTS["v8"], ",size=640", "fixed at size=64x64"),
        (*LAYOUTS["v8"], ",classes=1", "only the classes"),
        (*LAYOUTS["v8"], ",nms=2", "nms= takes"),
        (*LAYOUTS["v8"], ",conf=0.2", "not conf=0.2"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(export, outputs, metadata, options, message):
    with pytest.raises(InputError, match=message):
        load_detector(export(outputs, metadata) + options).detect(FRAME)


def test_a_free_size_with_no_metadata_must_be_stated(export):
    path = export(LAYOUTS["v5"][0], {}, ("batch", 3, "height", "width"))
    with pytest.raises(InputError, match="size=640"):
        load_detector(path)
    assert load_detector(f"{path},size=64").detect(FRAME).tolist() == [[*BOX, 0.75]]


def test_a_function_returns_rows_or_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("def find(frame):\n    return [[1, 2, 3, 4, 0.5]] if frame.any() else []\n")
    detector = load_detector(f"{tmp_path}/mine.py:find")
    assert (detector.name, detector.detect(FRAME).tolist()) == ("mine.find", [[1, 2, 3, 4, 0.5]])
    assert detector.detect(0 * FRAME).shape == (0, 5)
    with pytest.raises(InputError, match="share the name"):
        load_detectors([detector, f"{tmp_path}/mine.py:find,name=Mine.find"])


@pytest.mark.parametrize("output", [None, [[1, 2, 3, 4]], [[1, 2, -3, 4, 1]], [[1, 2, 3, 4, 90]], [[np.inf] * 5]])
def test_what_is_not_a_box_with_a_score_is_refused(output):
    with pytest.raises(InputError, match="it returned"):
        load_detector(lambda frame: output).detect(FRAME)


def test_a_segmenter_gives_the_boxes_that_detect_reads_from_its_map(tmp_path):
    levels = np.zeros((128, 256), np.uint8)
    levels[10:20, 30:50], levels[20:30, 50:60], levels[60:70, 5:9], levels[100:, :] = 255, 153, 204, 127
    detector = load_detector(lambda frame: levels / 255, output="probabilities")
    np.testing.assert_allclose(detector.detect(FRAME), [[30, 10, 30, 20, 13 / 15], [5, 60, 4, 10, 0.8]])
    assert load_detector(load_segmenter(lambda frame: 0 * levels)).detect(FRAME).shape == (0, 5)
    for side, pixels in (("truth", np.uint8(255) * (levels > 127)), ("maps", levels)):
        (tmp_path / side).mkdir()
        Image.fromarray(pixels).save(tmp_path / side / "a.png")
    thresholds = score_detection(tmp_path / "truth", tmp_path / "maps").details["froc"]["threshold"]
    assert thresholds == pytest.approx(detector.detect(FRAME)[:, 4])
    with pytest.raises(InputError, match="cannot stand in"):
        load_detector("sam2")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_onnx_stays_on_the_cores_that_the_job_was_given(export):
    code = """import os, sys
os.sched_setaffinity(0, given := {min(os.sched_getaffinity(0))})
import numpy, polyp_jax
detector = polyp_jax.load_detector(sys.argv[1])
detector.detect(numpy.zeros((64, 64, 3), "uint8"))
print(set().union(*(os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task"))) - given)"""
    assert subprocess.check_output([sys.executable, "-c", code, export(*LAYOUTS["v8"])], text=True) == "set()\n"
