"""What every editor promises, and what sets the warp apart."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from polyp_jax import Editor, build
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.editing.scene import CannotEdit
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.storage.manifest import image_path

METHODS = ["diffusion", "warp", "paste", "paper"]
# How many polyps, and the range of their radii as shares of the frame's short side.
POLYPS = {"one": (1, 0.08, 0.25), "several": (4, 0.04, 0.1), "small": (1, 0.005, 0.03), "cut": (1, 0.12, 0.25)}
DRAWS = 9


def distance_to(mask):
    return ndimage.distance_transform_edt(~mask)


def draw_frame(rng, kind, view_is_given):
    """A frame, its polyps and its view. A given view is narrower, so real tissue lies outside it."""
    shape = rng.integers(96, 300, 2)
    image = synthetic_frame(int(rng.integers(100)), *np.sort(shape))[0]
    view, (rows, columns) = image.any(-1), np.indices(image.shape[:2])
    if view_is_given:
        view &= (columns > 0.15 * view.shape[1]) & (rows < 0.9 * view.shape[0])
    count, least, most = POLYPS[kind]
    depth, mask = distance_to(~view), np.zeros_like(view)
    for radii in np.maximum(1, rng.uniform(least, most, (count, 2)) * min(shape)):
        y, x = rng.choice(np.argwhere(view & (depth < 3) if kind == "cut" else depth > radii.max() + 4))
        mask |= view & (np.hypot((rows - y) / radii[0], (columns - x) / radii[1]) <= 1)
    return np.where(mask[..., None], image // [1, 2, 2], image).astype(np.uint8), mask, view


def draw_request(rng, number):
    strength = rng.choice([0.1, 0.3, 0.9])
    scale, shift = float(2 ** rng.uniform(-strength, strength)), tuple(rng.uniform(-strength, strength, 2).tolist())
    return [{"remove": True}, {"scale": scale}, {"shift": shift}][number % 3]


@pytest.mark.parametrize("kind", POLYPS)
@pytest.mark.parametrize("method", METHODS)
def test_no_pixel_changes_outside_the_view_or_far_from_the_polyp(editors, method, kind):
    made = 0
    for number in range(DRAWS):
        rng, given = np.random.default_rng([number, list(POLYPS).index(kind)]), number % 2 == 1
        (image, old, view), request = draw_frame(rng, kind, given), draw_request(rng, number)
        try:
            edit = editors[method].edit(image, old, view=view if given else None, seed=number, **request)
        except CannotEdit:
            continue
        new, changed, case = edit.mask, (edit.image != image).any(-1), f"draw {number}: {request}"
        moved = max(distance_to(old)[new].max(), distance_to(new)[old].max()) if new.any() else 0  # Hausdorff's
        assert not (changed | new)[~view].any(), case
        assert distance_to(old | new)[changed].max(initial=0) <= 0.08 * max(old.shape) + 3 * moved, case
        made += changed.any()
    assert made >= (2 if method == "warp" else DRAWS - 3)


@pytest.mark.parametrize("request_", [{"scale": 0.77}, {"scale": 1.3}, {"shift": (0.13, -0.17)}])
@pytest.mark.parametrize("seed", range(2))
def test_the_warps_polyp_is_opencvs_affine_map_of_the_source(editors, request_, seed):
    image, mask = synthetic_frame(seed)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    scale, shift = request_.get("scale", 1), np.multiply(request_.get("shift", 0), (width, height))
    matrix = cv2.getRotationMatrix2D((x + (width - 1) / 2, y + (height - 1) / 2), 0, scale)
    matrix[:, 2] += shift
    edit = editors["warp"].edit(image, mask, **request_)
    wanted = cv2.warpAffine(image, matrix, mask.shape[::-1], flags=cv2.INTER_LANCZOS4)
    outline = cv2.warpAffine(mask.view(np.uint8), matrix, mask.shape[::-1], flags=cv2.INTER_NEAREST) > 0
    assert (edit.mask != outline).sum() <= 0.005 * outline.sum()
    # OpenCV rounds each position to 1/32 px, which shows on a highlight's edge.
    error = np.abs(edit.image.astype(int) - wanted)[edit.mask]
    assert error.max() <= 3
    assert error.mean() < 0.1
    assert edit.hole is None


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ({"remove": True}, "makes up no pixel"),
        ({"scale": 0.5}, "keeps to scales from"),
        ({"scale": 2.0}, "keeps to scales from"),
        ({"shift": (0.6, 0)}, "too little tissue"),
    ],
)
def test_the_warp_refuses_with_a_reason_what_diffusion_can_do(editors, request_, reason):
    image, mask = synthetic_frame(0, 200, 240)[0], np.zeros((200, 240), bool)
    mask[70:130, 16:76] = True  # 7 px of tissue lie between it and the view's left edge
    with pytest.raises(CannotEdit, match=reason):
        editors["warp"].edit(image, mask, **request_)
    assert (editors["diffusion"].edit(image, mask, **request_).image != image).any()


@pytest.mark.parametrize("method", METHODS)
def test_the_control_is_resampled_like_any_other_edit(editors, method, tmp_path):
    image, mask = synthetic_frame(0, 200, 240)[0], np.zeros((200, 240), bool)
    mask[70:130, 90:150] = True
    image[mask] = np.random.default_rng(0).integers(90, 170, (mask.sum(), 3))
    for kind, array in (("images", image), ("masks", mask)):
        write_png(tmp_path / "data" / kind / "a.png", array)
    manifest = build(tmp_path / "data", tmp_path / "b", model=editors[method], variants="control", checks=False)
    control, core = read_frame(image_path(tmp_path / "b", "control", "a")), np.s_[75:125, 95:145]
    half_a_pixel = cv2.warpAffine(image, np.array([[1, 0, 0.5], [0, 1, 0.5]]), (240, 200), flags=cv2.INTER_LANCZOS4)
    assert np.abs(control.astype(int) - half_a_pixel)[core].max() <= 1
    assert np.abs(control.astype(int) - image)[core].mean() > 10
    shifted = editors[method].edit(image, mask, shift=(0.5 / 60, 0.5 / 60), seed=manifest.samples[-1].seed)
    np.testing.assert_array_equal(control, shifted.image)


def test_an_editors_name_is_read_in_any_case_and_an_unknown_one_lists_the_rest():
    assert Editor(method=" Warp").name == "warp"
    with pytest.raises(InputError, match="unknown editor 'gan'; choose from diffusion, warp, paste and paper"):
        Editor(method="gan")


@pytest.mark.parametrize("options", [{"model": "folder"}, {"whole_frame": True}])
def test_an_editor_with_no_networks_refuses_their_options(options):
    with pytest.raises(InputError, match="has no networks"):
        Editor(method="paste", **options)


@pytest.mark.parametrize("view", [np.ones((96, 121), bool), np.ones((96, 120), np.uint8)])
def test_a_view_of_another_size_or_type_is_refused(editors, view):
    with pytest.raises(InputError, match="bool view of the frame's size"):
        editors["warp"].edit(*synthetic_frame(0, 96, 120), scale=1.1, view=view)
