import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from polyp_jax import run
from polyp_jax.data.fingerprints import find_copies, fingerprint, fingerprint_files
from polyp_jax.data.store import is_held_out
from polyp_jax.data.synthetic import synthetic_frame, write_synthetic
from polyp_jax.weights.folder import BUNDLED
from polyp_jax.weights.seen import SEEN_NAME, read_seen, write_seen
from polyp_metrics import InputError
from polyp_metrics.formats.datasets import find_frames


def test_a_frame_resized_and_saved_as_jpeg_is_a_copy_and_another_frame_is_not():
    frames, copies = [synthetic_frame(seed, 144, 192)[0] for seed in range(12)], []
    for frame in frames:
        Image.fromarray(frame).resize((352, 352)).save(file := io.BytesIO(), "JPEG", quality=80)
        copies.append(fingerprint(np.asarray(Image.open(file))))
    assert find_copies(copies, [fingerprint(frame) for frame in frames[:6]]) == [True] * 6 + [False] * 6


def test_the_bundled_segmenter_knows_its_training_frames_and_no_test_frame_of_kvasir(real_data):
    trained = [frame for frame in find_frames(real_data / "polyps/train")[::100] if not is_held_out(frame)]
    unseen = find_frames(real_data / "polyps/test/Kvasir")[:20]
    found = find_copies(fingerprint_files([frame.image for frame in trained + unseen]), read_seen(BUNDLED))
    assert found == [True] * len(trained) + [False] * 20


def test_an_earlier_model_has_seen_nothing_and_a_damaged_record_is_named(tmp_path):
    assert read_seen(tmp_path) == ()
    (tmp_path / SEEN_NAME).write_text('{"version": 1, "fingerprints": ["AAAA"]}')
    with pytest.raises(InputError, match=SEEN_NAME):
        read_seen(tmp_path)


def test_the_report_names_a_test_frame_that_the_segmenter_was_trained_on(random_model, tmp_path):
    write_synthetic(tmp_path / "data", 3, 96, 120)
    model = shutil.copytree(random_model, tmp_path / "mine")
    write_seen(model, [find_frames(tmp_path / "data")[1].image])
    result = run(tmp_path / "data", tmp_path / "out", segmenters=model, variants=["control"], editor="paste")
    assert re.fullmatch("mine was trained on 1 of the 3 test frames.*: synthetic-1.", result.scores.notes[0])
    assert "trained on 1 of the 3" in (tmp_path / "out/report.html").read_text()
