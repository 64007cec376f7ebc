import numpy as np
import pytest

from polyp_metrics.errors import InputError
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.datasets import find_frames, read_image_and_mask
from polyp_metrics.formats.images import write_png


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/12.jpg", "masks/12.png"),
        ("image/12.JPG", "masks/12.PNG"),
        ("Original/12.tif", "Ground Truth/p12.tif"),
        ("images/é 1.2.png", "masks/e\u0301 1.2.png"),
    ],
)
def test_the_public_layouts_pair_despite_litter(tmp_path, image, mask):
    litter = [
        f"{name.split('/')[0]}/{junk}" for name in (image, mask) for junk in ("._12.png", ".DS_Store", "Thumbs.db")
    ]
    (frame,) = find_frames(lay_out(tmp_path, image, mask, "__MACOSX/images/._12.png", *litter))
    assert (frame.id, frame.image, frame.mask) == ((tmp_path / image).stem, tmp_path / image, tmp_path / mask)


def test_ids_carry_the_data_set_only_when_there_are_several(tmp_path):
    assert [frame.id for frame in find_frames(lay_out(tmp_path, "b/images/1.png", "b/masks/1.png"))] == ["1"]
    frames = find_frames(lay_out(tmp_path, "a/images/1.png", "a/masks/1.png", "notes/readme.txt"))
    assert [(frame.id, frame.dataset, frame.stem) for frame in frames] == [("a__1", "a", "1"), ("b__1", "b", "1")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "no such folder"),
        (["1.png"], "no images/ and masks/"),
        (["images/1.png"], "has no masks/"),
        (["images/a.txt", "masks/1.png"], "holds no PNG"),
        (["images/1.png", "images/2.png", "masks/1.png"], r"no mask .* 2\.png"),
        (["images/1.png", "images/p1.png", "masks/p1.png"], r"no mask .* 1\.png"),
        (["images/1.png", "masks/1.png", "masks/2.png"], r"no frame .* 2\.png"),
        (["images/1.png", "images/1.jpg", "masks/1.png"], "same stem"),
        (["a/images/1.png", "a/masks/1.png", "b/images/1.png"], "b: has no masks/"),
    ],
)
def test_a_folder_that_does_not_pair_is_an_error(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        find_frames(lay_out(tmp_path / "data", *names))


def test_a_mask_of_another_size_names_both_files(tmp_path):
    write_png(tmp_path / "frame.png", np.zeros((4, 6, 3), np.uint8))
    write_png(tmp_path / "mask.png", np.zeros((4, 5), bool))
    with pytest.raises(InputError, match=r"mask\.png.*5 x 4.*frame\.png is 6 x 4"):
        read_image_and_mask(tmp_path / "frame.png", tmp_path / "mask.png")


def test_a_cluster_file_from_a_spreadsheet_is_read(tmp_path):
    (tmp_path / "c.csv").write_bytes(b'\xef\xbb\xbfCluster, Frame\r\n"v,1", a.png\r\n\r\nv2,b\r\nv3,unused\r\n,\r\n')
    assert read_clusters(tmp_path / "c.csv", ["a", "b"]) == {"a": "v,1", "b": "v2"}


@pytest.mark.parametrize("text", ["frame;cluster\na;v,1\n", "Patients\n\nframe\tcluster\na\tv,1\n"])
def test_a_cluster_file_may_have_another_separator_and_a_title(tmp_path, text):
    (tmp_path / "c.csv").write_text(text)
    assert read_clusters(tmp_path / "c.csv", ["a"]) == {"a": "v,1"}


def test_a_cluster_file_may_number_its_rows_under_a_hash_sign(tmp_path):
    (tmp_path / "c.csv").write_text("#,frame,cluster\n1,a,v1\n")
    assert read_clusters(tmp_path / "c.csv", ["a"]) == {"a": "v1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,v1\n", "must name the columns"),
        (b"frame,cluster\nb,v1\n", "no cluster for a"),
        (b"frame,cluster\na\n", "line 2"),
        (b"frame cluster\na patient 1\n", "line 2: has 3 columns"),
        (b"frame,cluster\na,v1\na,v2\n", "line 3: a is already"),
        ("frame,cluster\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_cluster_file_is_an_error(tmp_path, content, cause):
    (tmp_path / "c.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_clusters(tmp_path / "c.csv", ["a"])
