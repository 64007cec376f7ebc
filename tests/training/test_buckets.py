import shutil

import pytest
from etils import epath

from polyp_jax.runtime.files import local_data
from polyp_jax.runtime.locks import locked
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import find_frames


def test_a_bucket_gets_no_lock_and_one_left_by_the_first_release_does_not_block(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (old := bucket / "lab/old/.lock").parent.mkdir(parents=True)
    old.write_text("left by a killed command")
    with locked(epath.Path("gs://lab/old")), locked(epath.Path("gs://lab/new")):
        assert [path for path in tmp_path.rglob("*") if path.is_file()] == [old]


def test_frames_in_a_bucket_are_read_as_on_a_disk_and_errors_name_the_bucket(bucket, frames):
    for name in ("a", "b"):
        shutil.copytree(frames, bucket / "lab/sets" / name)
    (bucket / "lab/sets/a/video.mp4").write_bytes(b"large")
    with local_data("gs://lab/sets") as copy:
        found = [(frame.id, frame.mask.read_bytes()) for frame in find_frames(copy)]
        assert found == [(frame.id, frame.mask.read_bytes()) for frame in find_frames(bucket / "lab/sets")]
        assert not list(copy.rglob("*.mp4"))
    assert not copy.exists()
    (bucket / "lab/sets/b/masks/synthetic-2.png").unlink()
    with pytest.raises(InputError, match="gs://lab/sets/b/images: no mask"), local_data("gs://lab/sets") as copy:
        find_frames(copy)
    with pytest.raises(InputError, match="gs://lab/typo: no such folder"), local_data("gs://lab/typo"):
        pass
