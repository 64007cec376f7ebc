import json
import os
import sys

import cv2
import numpy as np
import pytest

from polyp_jax import predict, run
from polyp_jax.adapters.sam import polyp_boxes
from polyp_jax.adapters.segmenters import load_segmenter
from polyp_jax.weights.folder import read_weights
from polyp_metrics import InputError, score_robustness
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.formats.images import read_frame, read_map, write_png
from polyp_metrics.storage.manifest import Manifest, Sample, Settings, Source, image_path, mask_path, write_manifest

FRAME = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
RED = FRAME[..., 0]


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def bench(small_frames, tmp_path):
    """A benchmark made without the editor: `size-20` is the frame mirrored, and `healthy` has an empty mask."""
    folder, sources, samples = tmp_path / "bench", [], []
    for frame in find_frames(small_frames):
        image, mask = read_pair(frame)
        sources.append(Source(frame.id, "frames", "", frame.id, 120, 96, 1, float(mask.mean()), False))
        edits = {"real": (image, mask), "size-20": (image[:, ::-1], mask[:, ::-1]), "healthy": (image, mask & False)}
        for variant, (pixels, truth) in edits.items():
            write_png(image_path(folder, variant, frame.id), pixels)
            write_png(mask_path(folder, variant, frame.id), truth)
            samples.append(Sample(frame.id, variant, 0))
    write_manifest(folder, Manifest(Settings(0, "", 1), tuple(edits), tuple(sources), tuple(samples), True))
    return folder


def in_pytorch(folder):
    """The two-level Flax U-Net of `folder`, written again with PyTorch's own layers."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    f, stored = torch.nn.functional, read_weights(folder, "segmenter")
    w = {name.replace("/", "."): torch.tensor(array) for name, array in stored.arrays.items()}

    def conv(name, x):
        kernel = w[f"{name}.kernel"]
        return f.conv2d(x, kernel.permute(3, 2, 0, 1), w[f"{name}.bias"], padding=len(kernel) // 2)

    def norm(name, x):
        return f.group_norm(x, stored.config.groups, w[f"{name}.scale"], w[f"{name}.bias"])

    def residual(name, x):
        h = conv(f"{name}.conv1", f.silu(norm(f"{name}.norm1", x)))
        h = conv(f"{name}.conv2", f.silu(norm(f"{name}.norm2", h)))
        return h + (conv(f"{name}.conv_shortcut", x) if f"{name}.conv_shortcut.bias" in w else x)

    def attention(name, x):
        tokens = norm(f"{name}.group_norm", x).flatten(2).transpose(1, 2)
        q, k, v = (tokens @ w[f"{name}.to_{each}.kernel"] + w[f"{name}.to_{each}.bias"] for each in "qkv")
        mixed = (q @ k.transpose(1, 2) / stored.config.widths[-1] ** 0.5).softmax(-1) @ v
        out = mixed @ w[f"{name}.to_out.0.kernel"] + w[f"{name}.to_out.0.bias"]
        return x + out.transpose(1, 2).reshape(x.shape)

    class Network(torch.nn.Module):
        def forward(self, x):
            x = x - x.mean((2, 3), keepdim=True)
            x = x / ((x * x).mean() + 1e-3).sqrt()
            x = x.reshape(1, 3, 8, 4, 8, 4).permute(0, 3, 5, 1, 2, 4).reshape(1, 48, 8, 8)
            skip = residual("first", conv("conv_in", x))
            x = residual("middle.resnets.0", residual("down.0", f.avg_pool2d(skip, 2)))
            x = residual("middle.resnets.1", attention("middle.attentions.0", x))
            x = residual("up.0", skip + f.interpolate(conv("narrow.0", x), scale_factor=2))
            return f.interpolate(conv("conv_out", f.silu(norm("norm_out", x))), scale_factor=4, mode="bilinear")

    return Network()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor to a Python")
def test_one_network_gives_one_dice_in_every_form(bench, random_model, tmp_path):
    for module in ("onnx", "onnxruntime"):
        pytest.importorskip(module, reason="needs the onnx extra, and onnx to write the file")
    network, torch = in_pytorch(random_model), sys.modules["torch"]
    torch.onnx.export(network, torch.zeros(1, 3, 32, 32), tmp_path / "net.onnx", dynamo=False)
    stated = {"size": 32, "normalise": "symmetric", "output": "logits"}
    forms = {
        "flax": random_model,
        "function": load_segmenter(lambda pixels: network(torch.from_numpy(pixels)), layout="nchw", **stated),
        "module": load_segmenter(network, **stated),
        "onnx": f"{tmp_path}/net.onnx,mean=0.5/0.5/0.5,std=0.5/0.5/0.5,output=logits",
    }
    for name, segmenter in forms.items():
        predict(bench, tmp_path / name, segmenter=segmenter)
    for path in bench.glob("*/images/*.png"):
        small = cv2.resize(read_frame(path), (32, 32), interpolation=cv2.INTER_AREA)
        logits = network(torch.tensor(small).permute(2, 0, 1)[None] / 127.5 - 1)
        found = torch.nn.functional.interpolate(logits, (96, 120), mode="bilinear")[0, 0].numpy() > 0
        assert 0.01 < found.mean() < 0.99
        write_png(tmp_path / "elsewhere" / path.parts[-3] / path.name, found)
        maps = [read_map(tmp_path / name / path.parts[-3] / path.name) for name in forms]
        assert np.ptp(maps, axis=0).max() <= 1

    groups = score_robustness(bench, {name: tmp_path / name for name in [*forms, "elsewhere"]}).scores.groups
    for variant in ("real", "size-20"):
        dice = [group[variant]["dice"] for group in groups.values()]
        assert min(dice) > 0.02
        assert max(dice) - min(dice) < 1e-3


def write_onnx(path, shape, kind="FLOAT"):
    """A network that returns its input."""
    onnx = pytest.importorskip("onnx", reason="needs onnx to write the file")
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    x, y = ([onnx.helper.make_tensor_value_info(name, getattr(onnx.TensorProto, kind), shape)] for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "same", x, y)
    onnx.save(onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


@pytest.mark.parametrize(
    ("shape", "kind", "more"),
    [([1, 3, 20, 30], "FLOAT", {}), (["n", "h", "w", 3], "FLOAT16", {"size": "frame"}), ([20, 30, 3], "DOUBLE", {})],
)
def test_an_onnx_file_gives_its_own_layout_size_and_type(tmp_path, shape, kind, more):
    path = write_onnx(tmp_path / "net.onnx", shape, kind)
    model = load_segmenter(path, normalise="unit", output="probabilities", channel=0, **more)
    np.testing.assert_array_equal(model.segment(FRAME), RED)


@pytest.mark.parametrize(
    ("shape", "kind", "options", "message"),
    [
        ([1, 3, "h", "w"], "FLOAT", "", r"add, after commas, size=.* and normalise=.* and output="),
        ([1, 3, 20, 30], "FLOAT", ",size=352", "fixed at size=30x20"),
        ([1, 3, 20, 30], "FLOAT", ",layout=nhwc", "give the layout="),
        ([1, 3, 20, 30], "UINT8", ",normalise=unit,output=logits", "needs normalise=none"),
        ([1, 3, 20, 30], "INT64", "", "must take one frame"),
    ],
)
def test_nothing_is_guessed_about_an_onnx_file(tmp_path, shape, kind, options, message):
    with pytest.raises(InputError, match=message):
        load_segmenter(f"{write_onnx(tmp_path / 'net.onnx', shape, kind)}{options}")


@pytest.mark.parametrize(
    ("options", "shape", "first"),
    [
        ({}, (20, 30, 3), [255, 0, 51]),
        ({"size": "16x8", "normalise": "unit", "layout": "nhwc"}, (1, 8, 16, 3), [1, 0, 0.2]),
        ({"size": 40, "normalise": "symmetric"}, (40, 40, 3), [1, -1, -0.6]),
        ({"normalise": "imagenet", "layout": "nchw"}, (1, 3, 20, 30), [0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225]),
        ({"mean": "0/0.5/0.1", "std": (1, 0.25, 0.5)}, (20, 30, 3), [1, -2, 0.2]),
    ],
)
def test_the_network_gets_the_input_that_the_options_state(options, shape, first):
    seen = []
    model = load_segmenter(lambda pixels: seen.append(pixels) or np.zeros((20, 30)), **options)
    model.segment(np.full((20, 30, 3), (255, 0, 51), np.uint8))
    assert (seen[0].shape, seen[0].dtype) == (shape, np.float32 if options else np.uint8)
    assert (seen[0][0, :, 0, 0] if shape[1] == 3 else seen[0].ravel()[:3]) == pytest.approx(first, abs=1e-6)


SHARE = (RED / 255).clip(1e-4, 1 - 1e-4)
LOGITS = np.log(SHARE / (1 - SHARE))


@pytest.mark.parametrize(
    ("output", "options", "wanted"),
    [
        (SHARE[None, None], {}, RED),
        (SHARE[..., None], {}, RED),
        (LOGITS[None], {"output": "logits"}, RED),
        (np.stack([np.log(1 - SHARE) + 3, np.log(SHARE) + 3])[None], {"output": "logits", "channel": 1}, RED),
        ((1 - SHARE, SHARE), {"head": 1}, RED),
        ({"out": SHARE}, {}, RED),
        (RED > 99, {}, (RED > 99) * 255),
        ((RED > 99).astype(int), {}, (RED > 99) * 255),
        ((RED > 99) * np.uint8(255), {}, (RED > 99) * 255),
    ],
)
def test_each_kind_of_output_becomes_the_same_map(output, options, wanted):
    np.testing.assert_array_equal(load_segmenter(lambda _: output, **options).segment(FRAME), wanted)


def test_probabilities_that_are_called_logits_get_one_warning(caplog):
    model = load_segmenter(lambda _: SHARE, output="logits")
    model.segment(FRAME)
    model.segment(FRAME)
    assert caplog.text.count("output=probabilities") == 1


def test_a_pytorch_module_runs_in_evaluation_mode():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    model = load_segmenter(torch.nn.Dropout(), size="frame", normalise="unit", output="probabilities", channel=0)
    np.testing.assert_array_equal(model.segment(FRAME), RED)


FAULTS = {
    "1 / 0": "ZeroDivisionError: division by zero (",
    "__import__('sys').exit('two\\nlines')": "SystemExit: two lines",
    "good.T": "shape (120, 96), not a map of (96, 120)",
    "frame / 255": "channel=N",
    "good, good": "head=N",
    "good * float('nan')": "NaN",
    "good * 9 - 5": "output=logits",
    "None": "not real numbers",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_names_the_frame_and_keeps_the_earlier_maps(command, bench, tmp_path, fault):
    def attempt(third):
        (tmp_path / "net.py").write_text(
            "calls = []\ndef segment(frame):\n    calls.append(1)\n    good = frame[..., 0] / 255\n"
            f"    return good if len(calls) != 3 else ({third})\n"
        )
        return command("predict", bench, "--segmenter", f"{tmp_path}/net.py:segment", "--out", tmp_path / "maps")

    status, _, error = attempt(fault)
    assert status == 2
    assert error.splitlines()[-1].startswith(f"error: {bench}/healthy/images/synthetic-0.png: net.segment failed")
    assert FAULTS[fault] in error.splitlines()[-1]
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "maps").glob("*/*.png")}
    assert len(kept) == 2
    assert attempt("good")[0] == 0
    assert len(list((tmp_path / "maps").glob("*/*.png"))) == 9
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_a_file_that_changed_within_a_second_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for level in (0, 1):
        (file := tmp_path / "net.py").write_text(f"def segment(frame):\n    return frame[..., 0] * 0.0 + {level}\n")
        os.utime(file, (0, 0))
        assert (load_segmenter(f"{file}:segment").segment(FRAME) == 255 * level).all()


def test_maps_of_other_options_or_of_changed_code_are_never_mixed_in(bench, tmp_path):
    def signed(frame):
        return frame[..., 0] - 99.0

    with pytest.raises(InputError, match="output=logits"):
        predict(bench, tmp_path / "maps", segmenter=signed)
    predict(bench, tmp_path / "maps", segmenter=load_segmenter(signed, output="logits"))
    with pytest.raises(InputError, match="holds predictions made with"):
        predict(bench, tmp_path / "maps", segmenter=load_segmenter(signed, output="logits", size=64))
    with pytest.raises(InputError, match="now gives another map"):
        predict(bench, tmp_path / "maps", segmenter=load_segmenter(lambda frame: -signed(frame), output="logits"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("net.pth", "unknown segmenter"),
        ("absent.onnx", "no such file"),
        ("absent.py:f", "no such file"),
        ("absent_module:f", "cannot import absent_module: ModuleNotFoundError"),
        ("json:absent", "has no function absent"),
        ("json:JSONDecoder", "is a class"),
        ("json:loads,sise=3", "unknown option sise="),
        ("json:loads,size=0", "size= takes N, WIDTHxHEIGHT or frame"),
        ("json:loads,size=3,size=4", "given twice"),
        ("json:loads,mean=124/116/104,std=1/1/1", "each from 0 to 1"),
        ("json:loads,mean=0/0/0", "both mean= and std="),
        ("json:loads,name=../x", "name= takes"),
        ("unet,size=352", "takes no size="),
        ("sam,output=logits", "takes no output="),
    ],
)
def test_a_bad_segmenter_is_refused_with_its_cause(spec, message):
    with pytest.raises(InputError, match=message):
        load_segmenter(spec)


@pytest.mark.parametrize(("spec", "module"), [("sam", "transformers"), ("net.onnx", "onnxruntime")])
def test_a_missing_extra_is_named_with_its_command(spec, module, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.onnx").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{spec.split('.')[-1]}\]'"):
        load_segmenter(spec)


def test_a_path_may_look_like_options(random_model, tmp_path):
    (tmp_path / "lr=1,size=2").symlink_to(random_model)
    model = load_segmenter(f"{tmp_path}/lr=1,size=2,name==1+1")
    assert (model.name, model.digest) == ("=1+1", read_weights(random_model, "segmenter").digest)


def test_each_polyp_gets_a_box_and_a_speck_gets_none():
    mask = np.zeros((200, 300), bool)
    assert polyp_boxes(mask) == []
    mask[190, 5] = True
    assert polyp_boxes(mask) == [[5, 190, 5, 190]]
    mask[10:30, 40:90] = mask[100:104, 200:203] = True
    assert polyp_boxes(mask) == [[40, 10, 89, 29], [200, 100, 202, 103]]


@pytest.fixture(scope="module")
def small_sam(tmp_path_factory):
    """A SAM checkpoint with random weights, which works at 64 px."""
    transformers, folder = (
        pytest.importorskip("transformers", reason="needs the sam extra"),
        tmp_path_factory.mktemp("s"),
    )
    layers = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_dim": 16}
    vision = {"image_size": 64, "output_channels": 16, "num_pos_feats": 8, "window_size": 2, "global_attn_indexes": [1]}
    config = transformers.SamConfig(
        vision_config=layers | vision,
        prompt_encoder_config={"hidden_size": 16, "image_size": 64},
        mask_decoder_config=layers,
    )
    torch = sys.modules["torch"]
    torch.manual_seed(0)
    network = transformers.SamModel(config)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    network.save_pretrained(folder)
    images = transformers.SamImageProcessorPil(size={"longest_edge": 64}, pad_size={"height": 64, "width": 64})
    transformers.SamProcessor(images).save_pretrained(folder)
    return load_segmenter(f"sam,checkpoint={folder},name=sam")


def test_sam_joins_the_maps_of_its_boxes(small_sam):
    one, other = np.zeros((2, 20, 30), bool)
    one[2:8, 3:9], other[10:18, 15:28] = True, True
    first, second, both = (small_sam.segment(FRAME, mask).astype(int) for mask in (one, other, one | other))
    assert np.abs(first - second).max() > 10
    assert np.abs(both - np.maximum(first, second)).max() <= 1
    with pytest.raises(InputError, match="takes its boxes from a mask"):
        small_sam.segment(FRAME)


def test_run_records_each_segmenters_options_and_prompts_sam_from_each_variant(
    small_sam, small_frames, bench, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("polyp_jax.study.build", lambda data, out, **_: out.symlink_to(bench))
    (tmp_path / "out").mkdir()
    (tmp_path / "red_lab.py").write_text("def red(frame):\n    return frame[..., 0]\n")
    specs = ["red_lab:red,normalise=unit", "red_lab:red,size=48x32,normalise=imagenet,output=logits,name=<b>x"]
    run(small_frames, "out", segmenters=[*specs, small_sam])

    report = json.loads((tmp_path / "out/report.json").read_text())
    recorded = report["details"]["provenance"]["segmenters"]
    assert {name: each["prompted"] for name, each in recorded.items()} == {
        "red_lab.red": False,
        "<b>x": False,
        "sam": True,
    }
    assert [list(recorded[name]["options"].values()) for name in ("red_lab.red", "<b>x")] == [
        ["frame", "unit", "hwc", "probabilities"],
        [[48, 32], "imagenet", "hwc", "logits"],
    ]
    assert report["groups"]["sam"]["real"]["fpr"] is None
    assert not (tmp_path / "out/predictions/sam/healthy").exists()
    for frame in find_frames(bench / "size-20"):
        stored = read_map(tmp_path / f"out/predictions/sam/size-20/{frame.id}.png")
        np.testing.assert_array_equal(stored, small_sam.segment(*read_pair(frame)))


def test_run_tries_each_segmenter_before_it_edits(small_frames, tmp_path):
    with pytest.raises(InputError, match=r"synthetic-0\.png: <lambda> failed"):
        run(small_frames, tmp_path / "out", segmenters=lambda frame: frame[0])
    with pytest.raises(InputError, match="share the name"):
        run(small_frames, tmp_path / "out", segmenters=["json:loads", "json:loads,size=8"])
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_sam_outlines_a_real_polyp(real_data):
    pytest.importorskip("transformers", reason="needs the sam extra")
    image, mask = read_pair(find_frames(real_data / "polyps/train/CVC-ClinicDB")[0])
    found = load_segmenter("sam").segment(image, mask) > 127
    assert 2 * (found & mask).sum() / (found.sum() + mask.sum()) > 0.8
