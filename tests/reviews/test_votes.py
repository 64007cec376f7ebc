import random
import re
import shutil
import unicodedata
from contextlib import contextmanager

import pytest
from reviews.benches import COMPOSED, DECOMPOSED, old_ballot, stored

from polyp_jax import review
from polyp_jax.reviews.panel import Panel
from polyp_metrics.errors import InputError
from polyp_metrics.formats.images import read_frame
from polyp_metrics.storage.manifest import image_path
from polyp_metrics.storage.votes import rater_key


@contextmanager
def client_of(bench, rater="A", mode="blind", **options):
    pytest.importorskip("flask")
    from polyp_jax.reviews.app import make_app

    with Panel(bench, rater, mode, **options) as panel:
        yield make_app(panel).test_client()


def form_of(client, address="/"):
    """What a tab holds. Calling it casts a vote."""
    page = client.get(address, follow_redirects=True).text
    action, token = re.search(r'id="vote".*?action="(.*?)".*?value="(\w+)"', page, re.S).groups()
    return lambda answer, to=client, **more: to.post(action, data={"token": token, "answer": answer}, **more)


@pytest.mark.parametrize(
    "name", ["José Núñez", "Iş\u0131k İnan", "Jürgen Weiß", "Σοφία Παππάς", "김 민준", "Nguyễn Thị", "Siobhán O'Neil"]
)
def test_a_name_is_the_same_in_every_form_case_and_spacing(name):
    forms = [unicodedata.normalize(form, name) for form in ("NFC", "NFD", "NFKC", "NFKD")]
    cased = [case(form) for form in forms for case in (str, str.upper, str.lower, str.title)]
    typed = [f"\ufeff {each.replace(' ', gap)}\t" for each in cased for gap in ("", "  ", "\u00a0", "\u3000")]
    assert {rater_key(each) for each in [*typed, name.replace("'", "\u2019")]} == {rater_key(name)}
    assert len({rater_key(each) for each in (name, "Jose Nunez", "Josè Núñez")}) == 3


@pytest.mark.parametrize("name", ["", " \u200b", "a" * 201, "Jos\udce9", "a\0"])
def test_a_name_that_is_not_text_is_refused(bench, name):
    with pytest.raises(InputError, match="needs the rater's name"):
        Panel(bench, name, "blind")


def test_a_rater_stored_under_two_forms_continues_with_all_votes_and_settles_a_contradiction(bench):
    old_ballot(bench, COMPOSED, [(0, "real", "real"), (1, "real", "real")])
    old_ballot(bench, DECOMPOSED, [(1, "real", "edited"), (2, "size-20", "edited")])
    with Panel(bench, " JOSÉ ", "blind") as panel:
        rating = panel.rating(DECOMPOSED)
        assert (sorted(rating.answers.values()), len(rating.samples)) == (["edited", "real"], 8)
        rating.answer(rating.places["<b>f1", "real"], "edited")
        rating.answer(rating.places["<b>f2", "size-20"], "real")
        assert len(rating.answers) == 3
        with pytest.raises(InputError, match="already reviewing"):
            Panel(bench, COMPOSED, "blind")
    assert (stored(bench, COMPOSED), stored(bench, DECOMPOSED)) == (["real", "edited"], ["edited", "real"])


def test_without_a_rater_each_name_has_its_own_ballot_and_the_unnamed_one_goes_on(bench):
    old_ballot(bench, "anonymous", [(0, "real", "edited"), (1, "size-20", "edited")])
    with client_of(bench, None) as client:
        assert client.post("/vote", data={"token": "", "answer": "real"}).status_code == 409
        link = re.search(r'without a name: 2\..*?href="(.*?)"', client.get("/").text, re.S)[1]
        assert "2 of 8 done" in client.get(link, follow_redirects=True).text
        tabs = [form_of(client, address) for address in ("/?rater=A", "/?rater=B%26C", link)]
        for tab, answer in zip(tabs, ("real", "edited", "real"), strict=True):
            tab(answer)
    assert [stored(bench, name) for name in ("A", "B&C")] == [["real"], ["edited"]]
    assert stored(bench, "anonymous") == ["edited", "edited", "real"]


def test_a_ballot_that_was_given_a_name_by_hand_is_not_overwritten(bench):
    path = old_ballot(bench, "anonymous", [(0, "real", "edited")])
    path.write_text(path.read_text().replace("anonymous", "B"))
    with client_of(bench, "anonymous") as client:
        form_of(client)("real")
    assert (stored(bench, "B"), stored(bench, "anonymous")) == (["edited"], ["real"])


def test_any_run_of_votes_changes_and_restarts_leaves_the_last_answer_to_each_sample(bench):
    rng, expected = random.Random(0), {}
    for frames in (8, 2, 5, None):
        with Panel(bench, "A", "blind", frames) as panel:
            rating = panel.rating("A")
            assert {rating.samples[place]: answer for place, answer in rating.answers.items()} == expected
            for _ in range(8):
                place, answer = rng.randrange(len(rating.samples)), rng.choice(["real", "edited", None])
                assert rating.answer(place, answer) == expected.pop(rating.samples[place], None)
                expected |= {rating.samples[place]: answer} if answer else {}


def test_a_stale_tab_votes_on_what_it_shows_and_says_what_it_replaced(bench):
    with client_of(bench) as client:
        stale = form_of(client)
        for _ in range(3):
            form_of(client)("real")
    with client_of(bench) as restarted:
        page = restarted.get(stale("edited", restarted).json["next"]).text
    assert "Saved picture 1 as “edited”, in place of “real”" in page
    assert stored(bench) == ["edited", "real", "real"]


@pytest.mark.parametrize("change", [{"rater": "B"}, {"mode": "curate"}, {"variants": "size"}])
def test_a_tab_of_another_review_is_refused_in_words(bench, change):
    with client_of(bench, mode="blind" if "mode" in change else "curate") as client:
        stale = form_of(client)
    with client_of(bench, **{"mode": "curate"} | change) as other:
        reply = stale("real" if "mode" in change else "keep", other)
    assert reply.status_code == 409
    assert re.search("not in it now|votes of B only", reply.json["problem"])
    assert not list(bench.glob("review/*.json"))


def test_a_vote_sent_twice_counts_once_and_an_unknown_answer_never(bench):
    with client_of(bench) as client:
        tab = form_of(client)
        assert [tab(answer).status_code for answer in ("keep", "real", "real")] == [400, 200, 200]
    assert stored(bench) == ["real"]


def test_a_vote_that_cannot_be_saved_is_asked_again(bench, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with client_of(bench) as client:
        monkeypatch.setattr("os.fsync", full)
        assert form_of(client)("real").status_code == 500
        assert (client.get("/").location, stored(bench)) == ("/1?rater=A", [])


def test_nothing_but_its_pixels_tells_an_edit_from_a_real_frame(bench, tmp_path):
    with Panel(bench, "A", "blind") as panel:
        samples, pages, files = panel.rating("A").samples, set(), set()
    assert {sample.variant for sample in samples[1:-1]} == {"real", "size-20"}
    with client_of(bench) as client:
        for number, sample in list(enumerate(samples, 1))[1:-1]:
            page = client.get(f"/{number}")
            pages.add((str(page.headers), re.sub(r"[0-9a-f]{32}|\d", "", page.text)))
            picture = client.get(address := re.search(r'src="(/frame/.*?)"', page.text)[1])
            files.add((str(picture.headers), picture.data[:41]))
            (shown := tmp_path / "shown.png").write_bytes(picture.data)
            assert (read_frame(shown) == read_frame(image_path(bench, sample.variant, sample.id))).all()
            others = address.replace("frame", "source"), address.replace(".png", ".svg")
            assert {client.get(other).status_code for other in others} == {404}
        assert len(pages) == len(files) == 1
        shutil.rmtree(bench / sample.variant)
        texts = client.get("/votes?frame=<b>f0").text, client.get(address).text, page.text
    assert not re.search("size-20|healthy|images|(>|&gt;|%3E)f\\d", "".join(texts))


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://localhost:9"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "other.invalid"}],
)
def test_a_request_from_another_origin_is_refused(bench, headers):
    with client_of(bench) as client:
        assert form_of(client)("real", headers=headers).status_code in (400, 403)
        assert client.get("/", headers=headers).status_code in (400, 403)
    assert stored(bench) == []


def test_a_review_that_ends_frees_its_ballot_and_a_port_in_use_is_named(bench):
    def second(address):
        review(bench, "B", port=int(address.strip("/").rsplit(":")[-1]))

    pytest.importorskip("flask")
    for _ in range(2):
        with pytest.raises(InputError, match="choose another --port"):
            review(bench, "A", port=0, ready=second)
