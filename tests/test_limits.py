"""Input past each limit of docs/limits.md is refused by a process that is given little memory and processor time."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from polyp_jax import Editor, train
from polyp_metrics import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.matching import memory
from polyp_metrics.matching.overlaps import find_overlaps
from polyp_metrics.storage.manifest import read_manifest

STORED = Path(__file__).parent / "stored" / "1"
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from polyp_metrics.cli import main
main()
"""


def png_of_side(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")


LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "ha"}">' for n in range(10))
HUGE = 3 * 2**30  # a file of this size, which takes no room on the disk
CROWDED = "".join(f"{frame},{n},{n % 9},0,90,90\n" for frame in (1, 2) for n in range(4_999))
PAST_THE_LIMITS = {
    "pixels": ("segment", "a.png", png_of_side(50_000), "over the limit of 64,000,000 pixels"),
    "image file": ("segment", "a.png", HUGE, "over the limit of 1 GiB"),
    "text file": ("track", "a.txt", HUGE, "over the limit of 2 GiB"),
    "JSON file": ("detect", "a.json", HUGE, "over the limit of 2 GiB"),
    "manifest": ("robustness", "manifest.json", HUGE, "over the limit of 2 GiB"),
    "JSON nesting": ("detect", "a.json", '{"a":' + "[" * 10**6, "nested too deeply"),
    "manifest nesting": ("robustness", "manifest.json", '{"a":' + "[" * 10**6, "damaged file"),
    "XML nesting": ("detect", "a.xml", "<a>" * 10**5 + "</a>" * 10**5, "not Pascal VOC"),
    "XML entities": ("detect", "a.xml", f"<!DOCTYPE a [{LAUGHS}]><annotation>&e9;</annotation>", "not expanded"),
    "frame number": ("track", "a.txt", "2000000000,1,0,0,9,9\n", "beyond the limit of 1,000,000,000"),
    "objects": ("track", "a.txt", "".join(f"1,{n},0,0,9,9\n" for n in range(20_000)), "limit of 5,000 objects"),
    "pairs": ("track", "a.txt", CROWDED, "all that fit in this process's memory"),
    "pairs, detect": ("detect", "a.txt", CROWDED, "all that fit in this process's memory"),
    "mask size": ("track", "a.txt", "1 1 2 90000 90000 0Pa1\n", "over the limit of 64,000,000 pixels"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_input_past_a_limit_is_refused_in_512_mb(tmp_path, case):
    command, name, content, cause = PAST_THE_LIMITS[case]
    with open(path := tmp_path / name, "wb") as file:
        if content == HUGE:
            file.truncate(HUGE)
        else:
            file.write(content if isinstance(content, bytes) else content.encode())
    arguments = [tmp_path, f"a={tmp_path}", "--out", tmp_path / "out"] if command == "robustness" else [path, path]
    ended = subprocess.run(
        [sys.executable, "-c", CAPPED, command, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
    )
    assert ended.returncode == 2, ended.stderr
    assert cause in ended.stderr


def test_millions_of_overlapping_pairs_are_scored_if_there_is_memory_for_them():
    frames = np.repeat(np.arange(50), 300)
    boxes = np.tile([[0, 0, 9, 9]], (len(frames), 1))
    crowd = Annotations.from_arrays(frames, boxes)
    assert len(find_overlaps(crowd, crowd, corner_areas=True).iou) == 50 * 300 * 300


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux states its limits")
@pytest.mark.parametrize(
    ("group", "file"),
    [
        ("0::/job/step", "/sys/fs/cgroup/job/memory.max"),
        ("4:memory:/job", "/sys/fs/cgroup/memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_of_a_container_or_a_job_counts(monkeypatch, group, file):
    texts = {"/proc/self/cgroup": group, "/proc/self/statm": "0 0 0 0 0 0 0", file: "1000000"}
    monkeypatch.setattr(memory, "_text", lambda path: texts.get(str(path), "max"))
    assert memory.spare_memory() == 1_000_000


@pytest.mark.parametrize("name", ["../outside", "/tmp/outside", "..", "a\\b"])
@pytest.mark.parametrize("field", ["id", "variant"])
def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path, field, name):
    manifest = json.loads((STORED / "run/benchmark/manifest.json").read_text())
    manifest["samples"][0][field] = name
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=f"damaged file.*{field}"):
        read_manifest(tmp_path)


def test_a_model_config_cannot_name_a_file(random_model, tmp_path):
    config = json.loads((random_model / "config.json").read_text())
    config["stages"]["../outside"] = config["stages"]["blend"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"unknown field `\.\./outside`"):
        Editor(tmp_path)


def test_weights_far_larger_than_their_network_are_not_read(random_model, tmp_path):
    model = shutil.copytree(random_model, tmp_path / "model")
    os.truncate(model / "blend.safetensors", 2**40)
    with pytest.raises(InputError, match="far larger than that network"):
        Editor(model)


def test_settings_nested_too_deeply_are_refused(small_frames, tmp_path):
    (tmp_path / "deep.toml").write_text("steps = " + "[" * 10**5)
    with pytest.raises(InputError, match="not a TOML file"):
        train("autoencoder", small_frames, tmp_path / "out", config=tmp_path / "deep.toml")
