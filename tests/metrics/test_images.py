import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from matplotlib.image import imsave
from PIL import Image

from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame, read_map, read_mask, write_png
from polyp_metrics.storage.files import write_atomic

MASK = np.zeros((48, 64), bool)
MASK[16:32, :16] = MASK[16:48, 32:48] = True  # On JPEG's block grid, so that it survives exactly.
BYTES = MASK.astype(np.uint8) * 255
CLASSES = (MASK * np.where(np.arange(64) < 24, 1, 2)).astype(np.uint8)
PHOTO = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def painted(*colours):
    return np.array(colours, np.uint8)[CLASSES]


def paletted(*colours):
    image = Image.fromarray(CLASSES)
    image.putpalette([level for colour in colours for level in colour])
    return image


ENCODINGS = {
    "0-255.png": BYTES,
    "0-1.png": MASK.astype(np.uint8),
    "class-ids.png": CLASSES,
    "one-bit.png": MASK,
    "one-bit.tif": MASK,
    "grey.BMP": BYTES,
    "float.tiff": MASK.astype(np.float32),
    "16-bit.png": MASK.astype(np.uint16) * 65535,
    "16-bit-0-1.png": MASK.astype(np.uint16),
    "16-bit-0-255.tif": BYTES.astype(np.uint16),
    "rgb.png": np.dstack([BYTES] * 3),
    "rgb-0-1.png": np.dstack([MASK.astype(np.uint8)] * 3),
    "rgba-opaque.png": painted((0, 0, 0, 255), (255,) * 4, (255,) * 4),
    "rgba-clear-black.png": painted((0, 0, 0, 0), (255,) * 4, (255,) * 4),
    "rgba-clear-white.png": painted((255, 255, 255, 0), (255,) * 4, (255,) * 4),
    "rgba-black-ink.png": painted((255, 255, 255, 0), (0, 0, 0, 255), (0, 0, 0, 255)),
    "red-green.png": painted((0, 0, 0), (255, 0, 0), (0, 255, 0)),
    "red-green.jpg": painted((0, 0, 0), (255, 0, 0), (0, 255, 0)),
    "red-made-grey.png": MASK.astype(np.uint8) * 76,
    "red-green-made-grey.png": Image.fromarray(painted((0, 0, 0), (255, 0, 0), (0, 255, 0))).convert("L"),
    "voc-palette.png": paletted((0, 0, 0), (128, 0, 0), (224, 224, 192)),
    "black-palette.png": paletted((0, 0, 0), (0, 0, 0), (0, 0, 0)),
    "noisy.jpg": np.where(MASK, 255 - PHOTO[..., 0] % 9, PHOTO[..., 0] % 9),
}


def save(path, content, **options):
    (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, quality=95, **options)
    return path


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_reads_as_the_clean_mask(tmp_path, name):
    mask = read_mask(save(tmp_path / name, ENCODINGS[name]))
    assert mask.dtype == bool
    np.testing.assert_array_equal(mask, MASK)


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_a_mask_in_16_bit_colour_keeps_its_low_byte(tmp_path, white):
    cv2.imwrite(str(tmp_path / "m.png"), np.dstack([MASK.astype(np.uint16) * white] * 3))
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), MASK)


def test_a_mask_saved_by_matplotlib_reads_as_the_clean_mask(tmp_path):
    imsave(tmp_path / "m.png", MASK)
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), MASK)


def test_grey_truth_is_above_128(tmp_path):
    levels = np.array([[0, 127, 128, 129, 255]], np.uint8)
    assert read_mask(save(tmp_path / "m.png", levels)).tolist() == [[False, False, False, True, True]]


def test_a_jpeg_of_dark_noise_is_an_empty_mask(tmp_path):
    assert not read_mask(save(tmp_path / "m.jpg", PHOTO[..., 0] % 9)).any()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.jpg", MASK.astype(np.uint8), "JPEG does not preserve"),
        ("photo.png", PHOTO, "not a mask"),
        ("grey.png", np.full((4, 4), 90, np.uint8), "not a mask"),
        ("nan.tif", np.full((4, 4), np.nan, np.float32), "NaN"),
    ],
)
def test_a_file_that_is_no_clear_mask_is_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_mask(save(tmp_path / name, content))


def test_a_heat_map_is_refused_as_a_prediction(tmp_path):
    imsave(tmp_path / "p.png", PHOTO[..., 0])
    with pytest.raises(InputError, match="heat map"):
        read_map(tmp_path / "p.png")


@pytest.mark.parametrize("name", ["one-bit.png", "rgb.png", "red-green.png", "voc-palette.png", "rgba-opaque.png"])
def test_a_predicted_mask_in_any_encoding_reads_as_0_and_255(tmp_path, name):
    np.testing.assert_array_equal(read_map(save(tmp_path / name, ENCODINGS[name])), BYTES)


@pytest.mark.parametrize("name", ["a.png", "a.b c.TIF", "息肉.bmp"])
def test_a_frame_keeps_its_pixels(tmp_path, name):
    np.testing.assert_array_equal(read_frame(save(tmp_path / name, PHOTO)), PHOTO)


@pytest.mark.parametrize(
    "stored", [BYTES, BYTES.astype(np.uint16) * 257, MASK.astype(np.uint16) * 4095, ENCODINGS["rgba-opaque.png"]]
)
def test_grey_16_bit_and_rgba_frames_become_rgb(tmp_path, stored):
    np.testing.assert_array_equal(read_frame(save(tmp_path / "a.png", stored)), np.dstack([BYTES] * 3))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_a_frame_in_16_bit_colour_is_scaled_from_its_own_depth(tmp_path, bits, suffix):
    frame = np.array([[[255, 128, 0], [10, 60, 200]]], np.uint8)
    cv2.imwrite(tmp_path / f"deep.{suffix}", np.rint(frame[..., ::-1] / 255 * (2**bits - 1)).astype(np.uint16))
    np.testing.assert_array_equal(read_frame(tmp_path / f"deep.{suffix}"), frame)


@pytest.mark.parametrize("compression", ["raw", "packbits"])
def test_a_colour_tiff_that_is_tagged_as_grey_keeps_its_colours(tmp_path, compression):
    Image.fromarray(PHOTO).save(tmp_path / "a.tif", compression=compression)
    stored, (rgb, grey) = (tmp_path / "a.tif").read_bytes(), (struct.pack("<HHIH", 262, 3, 1, kind) for kind in (2, 1))
    assert stored.count(rgb) == 1
    (tmp_path / "a.tif").write_bytes(stored.replace(rgb, grey))
    np.testing.assert_array_equal(read_frame(tmp_path / "a.tif"), PHOTO)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_frame_is_turned_as_its_exif_tag_says(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to show.
    Image.fromarray(np.rot90(BYTES)).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read_frame(tmp_path / name)[..., 0] > 128, MASK)


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, kind, kept):
    buffer = io.BytesIO()
    Image.fromarray(PHOTO).save(buffer, kind)
    (tmp_path / f"cut.{kind}").write_bytes(buffer.getvalue()[: int(buffer.tell() * kept)])
    with pytest.raises(InputError, match=f"cut.{kind}: .*(readable|cannot read)"):
        read_frame(tmp_path / f"cut.{kind}")


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".jpg"])
@pytest.mark.filterwarnings("ignore:::PIL")
def test_a_file_with_random_damage_gives_a_mask_or_our_own_error(tmp_path, suffix):
    levels = np.dstack([BYTES] * 3).astype(np.uint16 if suffix in (".png", ".tif") else np.uint8)
    whole, generator, refused = cv2.imencode(suffix, levels)[1], np.random.default_rng(0), 0
    for _ in range(150):
        damaged = whole.copy()
        damaged[generator.integers(-150, 150)] = generator.integers(256)
        damaged.tofile(tmp_path / "m")
        try:
            assert read_mask(tmp_path / "m").ndim == 2
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("side", [8001, 100_000])
def test_an_image_over_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    data = bytearray(save(tmp_path / "big.png", BYTES).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "big.png").write_bytes(data)
    with pytest.raises(InputError, match="limit of 64,000,000 pixels"):
        read_mask(tmp_path / "big.png")


def test_a_bool_array_is_written_as_0_and_255(tmp_path):
    write_png(tmp_path / "new" / "m.png", MASK)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "new" / "m.png"), cv2.IMREAD_UNCHANGED), BYTES)


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def full_disk(*paths):
        raise OSError(28, "No space left on device")

    write_atomic(tmp_path / "a.txt", "old")
    monkeypatch.setattr("os.replace", full_disk)
    with pytest.raises(OSError, match=r"No space left.*a\.txt"):
        write_atomic(tmp_path / "a.txt", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
