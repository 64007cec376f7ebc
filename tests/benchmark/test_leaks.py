import io

import numpy as np
import pytest
from PIL import Image

from polyp_jax.data.fingerprints import find_copies, fingerprint, fingerprint_files
from polyp_jax.data.store import is_held_out
from polyp_jax.data.synthetic import synthetic_frame
from polyp_jax.weights.folder import BUNDLED
from polyp_jax.weights.seen import SEEN_NAME, read_seen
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
