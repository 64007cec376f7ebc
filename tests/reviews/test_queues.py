from dataclasses import replace

import pytest
from reviews.benches import COMPOSED, DECOMPOSED, manifest_of, old_ballot, write_bench
from scipy.stats import binomtest, ranksums

from polyp_jax import build
from polyp_jax.reviews.panel import Panel
from polyp_jax.reviews.queues import blind_queue, shown_variants
from polyp_metrics.errors import InputError
from polyp_metrics.storage.manifest import image_path
from polyp_metrics.storage.variants import FULL_SUITE


def queue(manifest, rater="A", frames=None, variants=None):
    return blind_queue(manifest, rater, shown_variants(manifest, "blind", variants), frames)


def samples_of(bench, mode="blind", rater="A", **options):
    with Panel(bench, rater, mode, **options) as panel:
        return panel.rating(rater).samples


def test_raters_get_the_same_samples_in_their_own_order_and_each_frame_once():
    manifest = manifest_of(400)
    first, second = queue(manifest, "A"), queue(manifest, "B")
    assert first != second
    assert set(first) == set(second)
    assert len({sample.id for sample in first}) == len(first) == 400
    assert {sample.variant for sample in first} == {"real", "size-20"}
    assert set(queue(manifest, "A", 30)) == set(queue(manifest, "B", 30)) < set(first)
    assert queue(manifest, COMPOSED) == queue(manifest, DECOMPOSED.upper())


def test_half_of_a_full_suite_is_real_and_a_place_in_the_order_tells_nothing():
    samples = queue(manifest_of(400, ("real", *FULL_SUITE)))
    real, edited = ([i for i, s in enumerate(samples) if (s.variant == "real") == side] for side in (True, False))
    assert binomtest(len(real), 400).pvalue > 0.01
    assert ranksums(real, edited).pvalue > 0.01
    kinds = {sample.variant.split("-")[0] for sample in samples}
    assert kinds == {"real", "control", "scale", "relocate", "fade", "hide"}


def test_ladders_and_levels_can_be_asked_for():
    manifest = manifest_of(1, ("real", "control", *FULL_SUITE))
    wanted = {"control", "scale-30", *(f"noise-{level}" for level in range(1, 6))}
    for mode in ("blind", "curate"):
        assert shown_variants(manifest, mode, "Noise, scale-30,control,") == wanted
    assert shown_variants(manifest, "curate") == {"control", *FULL_SUITE}
    assert shown_variants(manifest_of(1, ("real", "noise-1")), "blind") == {"noise-1"}
    with pytest.raises(InputError, match=r"no variant or ladder 'blur'.*defocus"):
        shown_variants(manifest, "blind", ["blur"])


def test_copies_are_shown_once_and_frames_without_a_polyp_are_of_both_kinds_or_none():
    manifest = manifest_of(60)
    sources = (replace(manifest.sources[0], polyps=0), replace(manifest.sources[2], id="<b>f1"), *manifest.sources[2:])
    manifest = replace(manifest, sources=sources, samples=manifest.samples[:1] + manifest.samples[3:])
    assert len(queue(manifest)) == 59
    assert "healthy" in {sample.variant for sample in queue(manifest)}
    assert "<b>f0" not in {sample.id for sample in queue(manifest, variants="size")}


def test_the_blinded_test_shows_no_rejected_edit_and_keeps_its_odds(tmp_path):
    bench = write_bench(tmp_path, manifest_of(20, ("real", "size-10", "size-20")))
    before = samples_of(bench)
    old_ballot(bench, "A", [(i, "size-10", "real") for i in range(2)])
    old_ballot(bench, "C", [(i, "size-10", "reject") for i in range(20)] + [(7, "size-20", "reject")], "curate")
    after = [s if s.variant == "real" else replace(s, variant="size-20") for s in before if s.id != "<b>f7"]
    assert set(samples_of(bench, rater="B")) == set(after)
    assert samples_of(bench) == [sample for sample in after if sample.id not in ("<b>f0", "<b>f1")]  # A has seen those.
    assert len(samples_of(bench, "curate")) == 40
    with pytest.raises(InputError, match=r"no edits to review.*rejected"):
        samples_of(bench, variants="size-10")


def test_a_warp_benchmark_is_reviewed_on_its_kept_edits_or_refused_if_it_has_none(small_frames, tmp_path):
    build(small_frames, bench := tmp_path / "b", editor="warp", variants="healthy,sham")
    with pytest.raises(InputError, match="has no edits to review"):
        samples_of(bench)
    build(small_frames, bench, editor="warp", variants="healthy,sham,control")
    for mode in ("blind", "curate"):
        assert [image_path(bench, s.variant, s.id).exists() for s in samples_of(bench, mode)] == [True] * 3
