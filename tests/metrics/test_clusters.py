import pytest

from polyp_metrics import InputError
from polyp_metrics.formats.clusters import read_clusters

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
