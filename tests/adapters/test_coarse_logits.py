"""Networks whose logits are a fraction of their input's size, against transformers' own SegFormer."""

import numpy as np
import pytest

from polyp_jax.adapters.segmenters import load_segmenter
from polyp_jax.data.pixels import resize
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics import InputError

FRAME = synthetic_frame(0, 90, 126)[0]


def segformer(classes, **options):
    transformers = pytest.importorskip("transformers", reason="needs the sam extra")
    import torch

    torch.manual_seed(0)
    widths = {"hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8, "depths": [1] * 4}
    config = transformers.SegformerConfig(num_labels=classes, initializer_range=0.4, **widths, **options)
    return transformers.SegformerForSemanticSegmentation(config).eval()


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("size", ["64x64", "frame"])
def test_segformer_gives_the_probabilities_of_pytorchs_own_resizing(classes, size):
    network, channel = segformer(classes, output_hidden_states=True), classes - 1
    import torch

    options = {"size": size, "normalise": "unit", "output": "logits"} | ({"channel": channel} if channel else {})
    pixels = torch.tensor(FRAME if size == "frame" else resize(FRAME, 64, 64)).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        logits = torch.nn.functional.interpolate(network(pixels).logits, (90, 126), mode="bilinear")[0]
    wanted = 255 * (logits.softmax(0) if channel else logits.sigmoid())[channel].numpy()
    assert np.ptp(wanted) > 30
    np.testing.assert_allclose(load_segmenter(network, **options).segment(FRAME), wanted, atol=0.51)


def test_two_classes_give_the_mask_of_transformers_post_processing():
    network, seen = segformer(2), []
    from transformers import SegformerImageProcessorPil

    def centred(_, __, output):  # so that both classes occur
        output.logits -= output.logits.mean((2, 3), keepdim=True)
        seen.append(output)

    network.register_forward_hook(centred)
    found = load_segmenter(network, size=64, normalise="imagenet", output="logits", channel=1).segment(FRAME) > 127
    [wanted] = SegformerImageProcessorPil().post_process_semantic_segmentation(seen[0], [(90, 126)])
    assert 0.1 < found.mean() < 0.9
    np.testing.assert_array_equal(found, wanted.numpy() == 1)


def test_an_onnx_files_coarse_logits_cross_zero_where_a_straight_line_does(tmp_path):
    onnx = pytest.importorskip("onnx", reason="needs onnx")
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    x, y = (onnx.helper.make_tensor_value_info(n, 1, [1, 3, side, side]) for n, side in (("x", 8), ("y", 2)))
    pool = onnx.helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[4, 4], strides=[4, 4])
    graph, versions = onnx.helper.make_graph([pool], "quarter", [x], [y]), [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=versions, ir_version=8), tmp_path / "net.onnx")
    frame = np.zeros((16, 16, 3), np.uint8)
    frame[:, :8, 0], frame[:, 8:, 1] = 30, 10  # Red's logit is 30 at x = 3.5 and -10 at 11.5, so 0 at 9.5.
    found = load_segmenter(tmp_path / "net.onnx", normalise="none", output="logits", channel=0).segment(frame) > 127
    np.testing.assert_array_equal(found, np.tile(np.arange(16) <= 9, (16, 1)))


@pytest.mark.parametrize("shape", [(23, 32), (22, 31), (1, 1, 45, 63), (1, 12, 16, 1)])
def test_a_stride_may_round_either_way_and_channels_may_come_last(shape):
    assert (
        load_segmenter(lambda _: {"logits": np.full(shape, 9.0), "aux": 0}, output="logits").segment(FRAME) == 255
    ).all()


@pytest.mark.parametrize("shape", [(32, 32), (32, 23), (70, 106), (1, 2), (2, 1, 23, 32)])
def test_a_map_that_may_be_cropped_padded_or_turned_is_refused(shape):
    with pytest.raises(InputError, match="times smaller than its input"):
        load_segmenter(lambda _: np.zeros(shape)).segment(FRAME)
