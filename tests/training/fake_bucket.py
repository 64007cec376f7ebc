"""`gs://` served from a local folder, with a bucket's rules: no folders, no renaming, no adding to an object.

The cloud's clients are made impossible to import, so nothing can look for credentials or open a connection.
"""

import io
import os
import sys
import uuid
from pathlib import Path

import fsspec


class Upload(io.BytesIO):
    def __init__(self, file, drafts):
        super().__init__()
        self.file, self.draft = file, drafts / uuid.uuid4().hex

    def close(self):
        if not self.closed:
            self.draft.write_bytes(self.getvalue())
            self.file.parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.draft, self.file)
        super().close()


class FakeBucket(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")
    home: Path

    def info(self, path, **_):
        name = self._strip_protocol(path)
        file = self.home / name
        if file.is_file():
            return {"name": name, "type": "file", "size": file.stat().st_size}
        if any(files for _, _, files in os.walk(file)):
            return {"name": name, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **_):
        found = [self.info(path)]
        if found[0]["type"] == "directory":
            names = [f"{found[0]['name']}/{each}" for each in sorted(os.listdir(self.home / found[0]["name"]))]
            found = [self.info(name) for name in names if self.exists(name)]
        return found if detail else [each["name"] for each in found]

    def _open(self, path, mode="rb", **_):
        assert mode in ("rb", "wb"), f"a bucket has no mode {mode}"
        file = self.home / self._strip_protocol(path)
        return io.BytesIO(file.read_bytes()) if mode == "rb" else Upload(file, self.home)

    def rm_file(self, path):
        file = self.home / self._strip_protocol(path)
        if not file.is_dir():
            file.unlink()


def install(home: Path, patch) -> None:
    """`patch` is a `pytest.MonkeyPatch`."""
    for module in ("gcsfs", "google.auth", "google.cloud.storage", "google.cloud.storage_control_v2", "tensorflow"):
        patch.setitem(sys.modules, module, None)
    from etils.epath import backend
    from orbax.checkpoint._src.path import gcs_utils

    patch.setattr(FakeBucket, "home", home, raising=False)
    patch.setattr(backend.fsspec_backend, "_get_filesystem", lambda _: FakeBucket())
    # TensorStore, which writes Orbax's arrays, has a client of its own.
    patch.setattr(gcs_utils, "get_kvstore_for_gcs", lambda path: {"driver": "file", "path": f"{home}/{str(path)[5:]}"})
    patch.setattr(gcs_utils, "_get_bucket_info", lambda _: gcs_utils._BucketInfo())
