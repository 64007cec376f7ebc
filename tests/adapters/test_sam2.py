"""SAM 2, whose preprocessing is ours because that of transformers needs torchvision."""

import json

import numpy as np
import pytest
from PIL import Image

from polyp_jax.adapters.segmenters import load_segmenter
from polyp_jax.data.synthetic import synthetic_frame
from polyp_metrics import InputError
from polyp_metrics.formats.datasets import find_frames, read_pair

transformers = pytest.importorskip("transformers", reason="needs the sam extra")
torch = pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Random weights, at 64 px, with a preprocessing of their own."""
    folder, widths = tmp_path_factory.mktemp("small"), [8, 16, 32, 64]
    backbone = {"hidden_size": 8, "embed_dim_per_stage": widths, "blocks_per_stage": [1] * 4, "image_size": [64, 64]}
    vision = {"backbone_channel_list": widths[::-1], "backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]]}
    config = transformers.Sam2Config(
        vision_config={"backbone_config": backbone | {"model_type": "sam2_hiera_det_model"}, "fpn_hidden_size": 32}
        | vision,
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 2},
    )
    torch.manual_seed(0)
    network = transformers.Sam2Model(config)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    network.save_pretrained(folder)
    settings = {"size": {"height": 64, "width": 64}, "image_mean": [0.5, 0.25, 0.125], "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize("shape", [(32, 48), (128, 256)])
def test_it_gets_the_stretched_frame_and_boxes_and_its_logits_are_resized_as_pytorch_does(
    checkpoint, shape, monkeypatch
):
    calls, forward = [], transformers.Sam2Model.forward
    monkeypatch.setattr(
        transformers.Sam2Model,
        "forward",
        lambda *own, **given: calls.append((given, forward(*own, **given))) or calls[0][1],
    )
    image, mask = synthetic_frame(0, *shape)[0], np.zeros(shape, bool)
    mask[4:9, 6:13] = mask[16:29, 24:37] = True
    model = load_segmenter(f"sam,checkpoint={checkpoint}")
    found, [(given, output)] = model.segment(image, mask), calls
    stretched = np.array(Image.fromarray(image).resize((64, 64), Image.Resampling.BILINEAR))
    levels = 255 * (0.5 * given["pixel_values"][0].permute(1, 2, 0).numpy() + [0.5, 0.25, 0.125])
    np.testing.assert_allclose(levels, stretched, atol=1.01)
    boxes = np.array([[[6, 4, 12, 8], [24, 16, 36, 28]]]) * 64 / np.tile(shape[::-1], 2)
    np.testing.assert_allclose(given["input_boxes"], boxes, rtol=1e-6)
    wanted = 255 * torch.nn.functional.interpolate(output.pred_masks[0], shape, mode="bilinear").amax((0, 1)).sigmoid()
    assert model.prompted and np.ptp(found) > 10
    np.testing.assert_allclose(found, wanted, atol=0.51)


def test_a_checkpoint_of_another_network_is_named(tmp_path):
    transformers.SegformerConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="holds a segformer model, not SAM or SAM 2"):
        load_segmenter(f"sam2,checkpoint={tmp_path}")


@pytest.mark.slow
def test_sam2_outlines_a_real_polyp(real_data):
    image, mask = read_pair(find_frames(real_data / "polyps/train/CVC-ClinicDB")[0])
    found = load_segmenter("sam2").segment(image, mask) > 127
    assert 2 * (found & mask).sum() / (found.sum() + mask.sum()) > 0.8
