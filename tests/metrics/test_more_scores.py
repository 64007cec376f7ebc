"""The scores of `--also`, sizes, empty frames and void: cases worked by hand, and other people's libraries."""

import numpy as np
import pytest
from scipy import ndimage

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_map, read_mask
from polyp_metrics.formats.pairing import pair_files
from polyp_metrics.segmentation import Protocol, score_masks
from polyp_metrics.segmentation.image import score_image
from polyp_metrics.verify import segmentation_peers as peers

ALL = Protocol(also=["all"], structure=False)
LIBRARIES = {
    "sklearn": (peers.sklearn_scores, {"f2", "ece", "brier"}),
    "surface_distance": (peers.surface_distance_scores, {"nsd"}),
    "faster_coco_eval": (peers.faster_coco_eval_scores, {"boundary_iou"}),
    "pycocotools": (peers.pycocotools_scores, {"lesion_recall"}),
}


def boxes(*windows, shape=(100, 100)):
    mask = np.zeros(shape, bool)
    for window in windows:
        mask[window] = True
    return mask


def blobs(count):
    """Several ragged polyps, some on the frame's edge, with byte and float maps."""
    for seed in range(count):
        generator = np.random.default_rng(seed)
        field, noise = ndimage.gaussian_filter(generator.normal(size=(2, 70, 90)), (0, 3, 3))
        soft = (0.5 + 6 * (field + noise / 2) - 0.5 + generator.normal(0, 0.05, field.shape)).clip(0, 1)
        yield field > 0.08, soft if seed % 2 else np.rint(soft * 255).astype(np.uint8)


@pytest.fixture
def real_pairs(real_data):
    pairs = pair_files(real_data / "polyps/test", real_data / "pranet-maps", "skip").pairs
    return [(read_mask(pair.truth), read_map(pair.prediction)) for pair in pairs[::50]]


def assert_agree(module, scenes):
    pytest.importorskip(module)
    (peer, keys), seen = LIBRARIES[module], set()
    for truth, levels in scenes:
        ours = score_image(truth, levels, ALL).scores
        theirs = peer(truth, levels / 255 if levels.dtype == np.uint8 else levels, ALL)
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-9)
        seen |= theirs.keys()
    assert seen == keys


@pytest.mark.parametrize("module", LIBRARIES)
def test_random_masks_agree_with_each_library(module):
    assert_agree(module, blobs(8))


@pytest.mark.parametrize("module", LIBRARIES)
def test_real_masks_agree_with_each_library(module, real_pairs):
    assert_agree(module, real_pairs)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_real_masks_agree_with_monai(real_pairs):
    monai, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")
    for truth, levels in real_pairs:
        ours = score_image(truth, levels, ALL).scores
        true, soft = (torch.tensor(array, dtype=torch.float32)[None, None] for array in (truth, levels / 255))
        nsd = monai.compute_surface_dice(soft >= 0.5, true, [2], include_background=True, use_subvoxels=True)
        stated, observed, counts = monai.calibration_binning(soft, true, num_bins=15)
        assert ours["nsd"] == pytest.approx(float(nsd), abs=1e-5)
        ece = (counts * (stated - observed).abs()).nansum() / truth.size
        assert ours["ece"] == pytest.approx(float(ece), abs=5e-4)  # It adds up the pixels in float32.
        lesions, regions = (ndimage.label(mask, np.ones((3, 3)))[0] for mask in (truth, levels >= 128))
        lesions[np.bincount(lesions.ravel())[lesions] < 9] = 0
        found, _, missed, _ = monai.compute_panoptic_quality(
            torch.tensor(regions), torch.tensor(lesions), output_confusion_matrix=True
        )
        assert ours["lesion_recall"] == pytest.approx(float(found / (found + missed)))


def test_f2_and_boundary_iou_of_two_boxes_worked_by_hand():
    # The band is 3 pixels wide, so each has 20^2 - 14^2 = 204. They share two strips of 3 x 15.
    summary = score_masks(boxes(np.s_[20:40, 20:40]), boxes(np.s_[20:40, 25:45]), ALL).summary
    assert (summary["f2"], summary["boundary_iou"]) == pytest.approx((0.75, 90 / 318))


@pytest.mark.parametrize(("tolerance", "whole"), [(2, False), (2.99, False), (3, True)])
def test_nsd_is_1_only_when_the_tolerance_covers_the_shift(tolerance, whole):
    truth = boxes(np.s_[20:40, 20:40])
    result = score_masks(truth, np.roll(truth, 3, axis=1), Protocol(also=["nsd"], tolerance=tolerance))
    assert (result.summary["nsd"] == pytest.approx(1)) is whole
    assert result.protocol["nsd_tolerance"] == tolerance


def test_a_missed_polyp_scores_0_and_is_not_left_out():
    summary = score_masks(boxes(np.s_[:10, :10]), boxes(), ALL).summary
    assert [summary[key] for key in ("f2", "nsd", "boundary_iou", "lesion_recall")] == [0] * 4


@pytest.mark.parametrize("name", ["default", "pranet"])
def test_calibration_uses_the_map_as_it_was_saved(name):
    truth, levels = np.array([[1, 0, 1, 1]]), np.array([[0.3, 0.3, 0.9, 0.9]])
    summary = score_masks(truth, levels, Protocol(name, also=["ece", "brier"])).summary
    assert (summary["ece"], summary["brier"]) == pytest.approx(((0.2 + 0.1) / 2, (0.49 + 0.09 + 0.02) / 4))


def test_lesion_recall_counts_lesions_and_neither_frames_nor_specks():
    three = boxes(np.s_[:10, :10], np.s_[20:30, :10], np.s_[40:50, :10], np.s_[90, 90])
    truth = np.stack([three, boxes(np.s_[:10, :10])])
    predicted = np.stack([boxes(np.s_[:10, :10], np.s_[20:22, :10]), boxes(np.s_[:5, :10])])
    summary = score_masks(truth, predicted, ALL).summary
    assert (summary["lesion_recall"], summary["n_lesions"]) == (2 / 4, 4)
    assert (
        score_masks(truth, predicted, Protocol(also=["lesion_recall"], lesion_iou=0)).summary["lesion_recall"] == 3 / 4
    )


def test_sizes_divide_the_polyp_frames_by_their_share_of_the_frame():
    truth = np.stack([boxes(np.s_[:rows]) for rows in (0, 2, 4, 5)])
    predicted = truth & boxes(np.s_[:2])
    sizes = score_masks(truth, predicted, Protocol(sizes=(0.05, 0.15))).details["by_size"]
    assert {size: (entries["n"], entries["recall"]) for size, entries in sizes.items()} == {
        "under 5%": (2, 0.75),
        "5% to 15%": (1, 0.4),
        "15% or more": (0, None),
    }


@pytest.mark.parametrize("name", ["default", "max"])
@pytest.mark.parametrize(("empty", "dice"), [(None, 1), (0, 1 / 3), (1, 2 / 3)])
def test_the_user_chooses_what_two_empty_masks_score(name, empty, dice):
    polyp, faint = boxes(np.s_[:10, :10]), boxes(np.s_[:10, :10]) / 255  # Min-max must not turn this into an alarm.
    truth, predicted = np.stack([polyp, boxes(), boxes()]), np.stack([polyp, faint, polyp])
    summary = score_masks(truth, predicted, Protocol(name, also=["nsd"], empty=empty)).summary
    assert [summary[key] for key in ("dice", "iou", "nsd", "weighted_f")] == pytest.approx([dice] * 4)


@pytest.mark.parametrize("name", ["default", "pranet", "soft", "pooled"])
def test_void_pixels_score_as_if_they_were_cut_from_the_frame(name):
    protocol = Protocol(name, also=["f2", "ece", "brier", "lesion_recall"])
    for truth, levels in blobs(2):
        with_void = np.pad(truth.astype(np.uint8), ((0, 0), (0, 30)), constant_values=255)
        padded = np.pad(levels, ((0, 0), (0, 30)), constant_values=levels.max())
        ours, cut = (score_masks(*arrays, protocol).summary for arrays in ((with_void, padded), (truth, levels)))
        keys = set(protocol.keys) - {"weighted_f"}  # Its blur treats the frame's edge in a way of its own.
        assert {key: ours[key] for key in keys} == pytest.approx({key: cut[key] for key in keys}, abs=1e-12)


def test_scores_are_named_in_any_order_or_spelling():
    assert Protocol(also=["NSD, boundary-iou", "f2"]) == Protocol(also=("f2", "nsd", "boundary_iou"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"also": ["assd"]}, "unknown score 'assd'"),
        ({"tolerance": np.nan}, "tolerance"),
        ({"lesion_iou": 50}, "from 0 to 1"),
        ({"empty": 0.5}, "0 or 1"),
        ({"name": "pooled", "empty": 1}, "pooled"),
        ({"sizes": (5, 15)}, "shares of the frame"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Protocol(**options)
