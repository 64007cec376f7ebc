import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from polyp_jax import build, review, score_review
from polyp_jax.reviews.queues import blind_queue
from polyp_jax.reviews.rating import Rating
from polyp_jax.reviews.realism import agreement
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame, write_png
from polyp_metrics.storage.manifest import Manifest, Sample, Settings, Source, image_path, mask_path, write_manifest
from polyp_metrics.storage.votes import Ballot, Vote, ballot_path, write_ballot

SETTINGS, VARIANTS = Settings(0, "abc", 1), ("real", "healthy", "size-20")


def manifest_of(count):
    sources = tuple(Source(f"<b>f{i}", "set", f"f{i}.png", f"hash{i}", 50, 40, 1, 0.1, False) for i in range(count))
    return Manifest(SETTINGS, VARIANTS, sources, tuple(Sample(s.id, v, 0) for s in sources for v in VARIANTS), True)


@pytest.fixture
def bench(tmp_path):
    """Real frames are noise and edits are flat, so that their files differ greatly in length."""
    manifest, folder, rng = manifest_of(8), tmp_path / "bench", np.random.default_rng(0)
    for sample in manifest.samples:
        pixels = rng.integers(256 if sample.variant == "real" else 1, size=(40, 50, 3), dtype=np.uint8)
        write_png(image_path(folder, sample.variant, sample.id), pixels)
        write_png(mask_path(folder, sample.variant, sample.id), np.pad(np.ones((20, 30), bool), 10))
    write_manifest(folder, manifest)
    return folder


def client_of(bench, mode="blind", rater="A"):
    pytest.importorskip("flask")
    from polyp_jax.reviews.app import make_app

    return make_app(Rating(bench, rater, mode, None)).test_client()


def token_of(client):
    return re.search(r'name="token" value="(\w+)"', client.get("/").text)[1]


def stored(bench, mode="blind", rater="A"):
    path = ballot_path(bench, rater, mode)
    return [vote["answer"] for vote in json.loads(path.read_text())["votes"]] if path.exists() else []


@contextmanager
def served(bench, *options, port=0):
    pytest.importorskip("flask")
    command = [sys.executable, "-m", "polyp_jax", "review", bench, "--rater", "A", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
        finally:
            server.kill()


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_raters_get_the_same_samples_in_their_own_order_and_each_frame_once():
    manifest = manifest_of(400)
    first, second = blind_queue(manifest, "A"), blind_queue(manifest, "B")
    assert first != second
    assert set(first) == set(second)
    assert len({sample.id for sample in first}) == len(first) == 400
    assert {sample.variant for sample in first} == {"real", "size-20"}
    assert binomtest(sum(sample.variant == "real" for sample in first), 400).pvalue > 0.01
    assert set(blind_queue(manifest, "A", 30)) == set(blind_queue(manifest, "B", 30)) < set(first)


def test_copies_are_shown_once_and_removals_only_among_real_healthy_frames():
    manifest = manifest_of(60)
    sources = (replace(manifest.sources[0], polyps=0), replace(manifest.sources[1], sha256="hash0"))
    queue = blind_queue(replace(manifest, sources=sources + manifest.sources[2:]), "A")
    assert len(queue) == 59
    assert "healthy" in {sample.variant for sample in queue}


def test_nothing_but_its_pixels_tells_an_edit_from_a_real_frame(bench, tmp_path):
    client, pages, files, queue = client_of(bench), set(), set(), blind_queue(manifest_of(8), "A")
    assert {sample.variant for sample in queue} == {"real", "size-20"}
    for sample in queue:
        token = token_of(client)
        pages.add(re.sub(rf"{token}|\d of 8| disabled", "", client.get("/").text))
        picture = client.get(f"/frame/{token}.png")
        files.add((str(picture.headers), picture.data[:41]))
        (tmp_path / "shown.png").write_bytes(picture.data)
        assert (read_frame(tmp_path / "shown.png") == read_frame(image_path(bench, sample.variant, sample.id))).all()
        assert {client.get(f"/{view}/{token}.png").status_code for view in ("source", "outline")} == {404}
        client.post("/vote", data={"token": token, "answer": "real"})
    assert len(pages) == len(files) == 1


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://localhost:9"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "other.invalid"}],
)
def test_a_request_from_another_origin_is_refused(bench, headers):
    client = client_of(bench)
    vote = {"token": token_of(client), "answer": "real"}
    assert client.post("/vote", data=vote, headers=headers).status_code in (400, 403)
    assert client.get("/", headers=headers).status_code in (400, 403)
    assert stored(bench) == []


def test_a_vote_sent_twice_counts_once_and_an_unknown_answer_never(bench):
    client = client_of(bench)
    token = token_of(client)
    statuses = [client.post("/vote", data={"token": token, "answer": a}).status_code for a in ("keep", "real", "real")]
    assert (statuses, stored(bench)) == ([400, 303, 303], ["real"])


def test_a_vote_that_cannot_be_saved_is_asked_again(bench, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    client = client_of(bench)
    token = token_of(client)
    monkeypatch.setattr("os.fsync", full)
    assert client.post("/vote", data={"token": token, "answer": "real"}).status_code == 500
    assert (token_of(client), stored(bench)) == (token, [])


def test_votes_by_keyboard_outlast_a_reload_and_a_killed_server(bench, page):
    with served(bench) as address:
        page.goto(address[0])
        for key in "rEruee":
            press(page, key)
        page.reload()
        assert "4 of 8" in page.inner_text("#progress")
        with pytest.raises(InputError, match="a is already reviewing"):
            review(bench, "a", port=0)
        with pytest.raises(InputError, match="choose another --port"):
            review(bench, "B", port=int(address[1]))
    assert stored(bench) == ["real", "edited", "edited", "edited"]
    with served(bench, port=address[1]):
        for key in "rrrr":
            press(page, key)
        assert "last one" in page.inner_text("main")
    assert stored(bench)[4:] == ["real"] * 4


def test_a_curator_sees_source_and_edit_with_names_as_text(bench, page):
    with served(bench, "--curate", "--frames", "1") as address:
        page.goto(address[0])
        assert "<b>f0, healthy: the polyp removed" in page.inner_text("header")
        with page.expect_response(lambda response: "/outline/" in response.url and response.ok):
            page.keyboard.press("o")
        press(page, "x")
        press(page, "k")
        assert "2 of 2" in page.inner_text("#progress")
    assert stored(bench, "curate") == ["reject", "keep"]


def test_agreement_equals_krippendorffs_worked_example():
    # "Computing Krippendorff's Alpha-Reliability" (2011), example A: 1 - 19 * 4 / (14 * 6).
    first, second = [0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0]
    assert agreement([*zip(first, second, strict=True), [1]]).value == pytest.approx(0.095, abs=5e-4)
    assert agreement([[1, 1, 1], [0, 0], [1, 0, 0]]).value == pytest.approx(1 - 7 * 1 / 16)
    assert agreement([[1, 1], [1, 1]]).value is agreement([[1], [0]]).value is None


def cast(bench, rater, answers, settings=SETTINGS):
    votes = tuple(Vote(f"<b>f{i}", "real" if i < 3 else "size-20", answer) for i, answer in enumerate(answers))
    write_ballot(ballot_path(bench, rater, "blind"), Ballot(rater, "blind", settings, votes))


def test_the_share_judged_real_has_wilsons_interval_and_counts_a_sample_once(bench):
    for rater in "AB":
        cast(bench, rater, ["real"] * 5 + ["edited"] * 3)
    summary = score_review(bench).summary
    assert (summary["real"]["judged_real"], summary["edited"]["judged_real"], summary["agreement"]) == (1, 0.4, 1)
    assert summary["edited"]["judged_real_ci"] == pytest.approx(binomtest(2, 5).proportion_ci(method="wilson"))
    assert summary["real"]["judged_real_ci"] == pytest.approx(binomtest(3, 3).proportion_ci(method="wilson"))
    printed = subprocess.check_output([sys.executable, "-m", "polyp_jax", "review", bench, "--results"], text=True)
    assert re.search(r"all edits +5 +10 +0\.400", printed)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (lambda bench: cast(bench, "B", ["real"], replace(SETTINGS, seed=1)), "another benchmark"),
        (lambda bench: cast(bench, "B", ["keep"]), "either real or edited"),
        (lambda bench: shutil.copy(ballot_path(bench, "A", "blind"), bench / "review/copy.json"), "both hold"),
        (lambda bench: (bench / "review/b.json").write_text('{"version": 2}'), "newer"),
    ],
)
def test_votes_that_would_be_miscounted_are_refused(bench, plant, message):
    cast(bench, "A", ["real"])
    plant(bench)
    with pytest.raises(InputError, match=message):
        score_review(bench)


def test_a_warp_benchmark_is_reviewed_on_its_kept_edits_or_refused_if_it_has_none(small_frames, tmp_path):
    build(small_frames, bench := tmp_path / "b", editor="warp", variants="healthy,sham")
    with pytest.raises(InputError, match="has no edits to review"):
        Rating(bench, "A", "blind", None)
    build(small_frames, bench, editor="warp", variants="healthy,sham,control")
    for mode, answer in (("blind", "real"), ("curate", "keep")):
        rating = Rating(bench, "A", mode, None)
        while (state := rating.state())[0]:
            assert image_path(bench, state[0].variant, state[0].id).exists()
            rating.answer(state[1], answer)
        assert stored(bench, mode) == [answer] * 3
    assert set(score_review(bench).groups) <= {"real", "control"}
