import numpy as np
import pytest

from polyp_metrics import InputError
from polyp_metrics.formats.clusters import read_clusters
from polyp_metrics.formats.datasets import find_frames
from polyp_metrics.formats.images import read_mask, write_png
from polyp_metrics.formats.sequences import Still, video_notes

SEQUENCES = "split,set,frame,sequence\ntest,Colon-DB,1,c1\ntest,Colon-DB,2,c2\ntest,C300,2,c2\ntrain,Clinic,1,k1\n"


@pytest.fixture
def sequences(tmp_path):
    (path := tmp_path / "sequences.csv").write_text(SEQUENCES)
    return path


def test_a_table_of_sequences_joins_sets_and_leaves_other_sets_frame_by_frame(sequences):
    ids = ["Colon-DB__1", "Colon-DB__2", "C300__2", "Clinic__1", "Kvasir__1"]
    assert list(read_clusters(sequences, ids).values()) == ["c1", "c2", "c2", "k1", "Kvasir__1"]


def test_a_single_data_set_is_found_by_its_name(sequences):
    assert read_clusters(sequences, ["1"], {"1": "colon_db"}) == {"1": "c1"}
    assert read_clusters(sequences, ["1"], {"1": "Clinic"}) == {"1": "k1"}
    with pytest.raises(InputError, match="puts frame 1 in c1, k1"):
        read_clusters(sequences, ["1"], {"1": "masks"})


def test_a_listed_set_must_list_every_frame(sequences):
    with pytest.raises(InputError, match="no cluster for Clinic__2"):
        read_clusters(sequences, ["Clinic__1", "Clinic__2"])


def test_a_patient_is_preferred_to_a_video_and_a_set_column_may_mean_the_split(tmp_path):
    (path := tmp_path / "c.csv").write_text("Set;Frame;Video;Patient\ntest;a.png;v1;p\ntest;b.png;v2;p\n")
    assert read_clusters(path, ["a", "b"], {"a": "x", "b": "x"}) == {"a": "p", "b": "p"}


def stills(shares):
    return [Still(f"frame{k}", "set", share) for k, share in enumerate(shares)]


def test_polyps_that_grow_and_shrink_slowly_look_like_video_in_number_order():
    shares = 0.05 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.1, 120)))
    assert "frames of set look like parts of one video" in video_notes(sorted(stills(shares), key=str))[0]


@pytest.mark.parametrize("n", [5, 12, 60, 1000])
def test_independent_or_equal_frames_do_not(n):
    generator = np.random.default_rng(n)
    assert not any(video_notes(stills(generator.beta(1, 9, n))) for _ in range(30))
    assert not video_notes(stills(np.zeros(n)))


def test_the_pictures_show_a_video_where_the_sizes_do_not(tmp_path):
    for k in range(40):
        write_png(tmp_path / f"{k}.png", np.full((16, 16, 3), 60 * (k // 10) + k % 3, np.uint8))
    assert video_notes(Still(str(k), "set", 0.1, tmp_path / f"{k}.png") for k in range(40))


def test_the_cvc_sets_look_like_video_and_kvasir_does_not(real_data):
    frames = [frame for frame in find_frames(real_data / "polyps/test") if frame.dataset in ("Kvasir", "CVC-ClinicDB")]
    (note,) = video_notes(Still(f.id, f.dataset, read_mask(f.mask).mean(), f.image) for f in frames)
    assert "frames of CVC-ClinicDB look" in note
    assert len(set(read_clusters(real_data / "polyps/sequences.csv", [f.id for f in frames]).values())) < 130
