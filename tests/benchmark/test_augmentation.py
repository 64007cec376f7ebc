from dataclasses import replace

import numpy as np
import pytest

from polyp_jax import augment
from polyp_jax.data.store import is_held_out
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import find_frames, read_pair
from polyp_metrics.storage.manifest import read_manifest
from polyp_metrics.storage.votes import Ballot, Vote, ballot_path, write_ballot


def test_a_training_set_holds_each_frame_and_the_edits_that_curators_kept(small_frames, random_editor, tmp_path):
    out, options = tmp_path / "out", {"model": random_editor, "checks": False, "limit": 1}
    stems = augment(small_frames, out, variants="healthy,size-30", **options)
    real, healthy, resized = frames = find_frames(out)
    assert stems == [f.stem for f in frames] == ["synthetic-0", "synthetic-0.edit-healthy", "synthetic-0.edit-size-30"]
    np.testing.assert_equal(read_pair(real), read_pair(find_frames(small_frames)[0]))
    assert not read_pair(healthy)[1].any()
    manifest = read_manifest(out / "edits")
    ratio = read_pair(resized)[1].sum() / read_pair(real)[1].sum()
    assert ratio == pytest.approx(manifest.samples[-1].transform[0].scale ** 2, rel=0.1)

    ballot = Ballot("A", "curate", manifest.settings, (Vote("synthetic-0", "healthy", "reject"),))
    write_ballot(ballot_path(out / "edits", "A", "curate"), ballot)
    augment(small_frames, out, variants="healthy,size-30", **options)
    assert find_frames(out) == [real, resized]
    with pytest.raises(InputError, match="is an edit already"):
        augment(out, tmp_path / "again", **options)


@pytest.mark.parametrize(
    ("variants", "written"),
    [("scale-50,scale-150", ["scale-50", "scale-150"]), (iter(["Control", "scale-150"]), ["control", "scale-150"])],
)
def test_a_control_is_trained_on_only_if_it_was_asked_for(small_frames, tmp_path, variants, written):
    stems = augment(small_frames, tmp_path / "out", variants=variants, editor="paste", checks=False, limit=1)
    assert stems == ["synthetic-0", *(f"synthetic-0.edit-{name}" for name in written)]
    assert {frame.stem for frame in find_frames(tmp_path / "out")} == set(stems)


def test_an_edit_is_held_out_exactly_when_its_source_is(small_frames):
    frame = find_frames(small_frames)[0]
    sources, edits = ([is_held_out(replace(frame, stem=f"{i}{end}")) for i in range(200)] for end in ("", ".edit-sham"))
    assert sources == edits
    assert any(sources)


def test_the_users_own_data_set_is_never_written_into(small_frames, random_editor):
    with pytest.raises(InputError, match="holds other files"):
        augment(small_frames, small_frames, model=random_editor)
