"""The review page in Chromium."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from reviews.benches import manifest_of, old_ballot, stored, write_bench

from polyp_metrics.storage.manifest import image_path, mask_path
from polyp_metrics.storage.variants import FULL_SUITE


@contextmanager
def served(bench, *options, port=0):
    pytest.importorskip("flask")
    command = [sys.executable, "-m", "polyp_jax", "review", bench, "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
        finally:
            server.kill()


def ready(page):
    page.wait_for_selector("body[data-ready]")
    return page


def press(page, keys):
    for key in keys:
        with ready(page).expect_navigation():
            page.keyboard.press(key)
    return ready(page).inner_text("body")


def under(page, x, y):
    """The point of the last picture, in shares of its size, that is at this point of the window."""
    box = page.locator(".picture").last.bounding_box()
    return pytest.approx([(x - box["x"]) / box["width"], (y - box["y"]) / box["height"]], abs=0.003)


def fits(page):
    """No scrolling sideways, and each control is wide enough for a finger."""
    return page.evaluate(
        """document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll("button, .button")]
            .map(each => each.getBoundingClientRect()).every(box => Math.min(box.width, box.height) >= 44)"""
    )


def test_a_rater_moves_about_changes_a_vote_and_loses_none_when_the_server_dies(bench, page):
    with served(bench) as address:
        page.goto(address[0])
        page.fill("#rater", "A")
        assert "Picture 1." in press(page, ["Enter"])
        assert "Picture 5." in press(page, "rEsr")
        assert "Your vote: edited" in press(page, ["p", "p", "ArrowLeft"])
        assert "Saved picture 2 as “real”, in place of “edited”" in press(page, "r")
        assert stored(bench) == ["real"] * 3
        assert "Your vote: edited" in press(page, "u")
        assert "Picture 5." in press(page, "ns")
        assert "3 of 8" in press(page, "eu")
    page.keyboard.press("r")
    assert "Your vote was not saved" in page.wait_for_selector("#problem").inner_text()
    assert stored(bench) == ["real", "edited", "real"]
    with served(bench, "--rater", "a", port=address[1]):
        assert "Still without a vote: 1" in press(page, "eeee")
        for path in bench.glob("*/images/*.png"):
            path.write_bytes(path.read_bytes()[:60])
        assert re.search(r"Picture 3\..*cannot be read", press(page, "s"), re.S)
        assert [button.is_disabled() for button in page.locator(".vote").all()] == [True, True]
        assert "7 of 8" in press(page, "s")
    assert stored(bench) == ["real", "edited", "real"] + ["edited"] * 4


def test_a_curator_zooms_and_finds_their_way_in_a_full_suite_on_any_screen_and_on_paper(tmp_path, page):
    bench = write_bench(tmp_path, manifest_of(2, ("real", "healthy", *FULL_SUITE)))
    old_ballot(bench, "B", [(1, "noise-5", "reject")], "curate")
    image_path(bench, "control-fill", "<b>f0").unlink()
    mask_path(bench, "control-move", "<b>f0").write_text("damaged")
    with served(bench, "--curate", "--rater", "A") as address:
        page.goto(address[0])
        assert "<b>f0, healthy: the polyp removed" in ready(page).inner_text("#caption")
        whole, pane = page.locator(".picture").last.bounding_box(), page.locator(".pane").last.bounding_box()
        x, y = pane["x"] + pane["width"] * 0.6, pane["y"] + pane["height"] * 0.45

        # Mouse: the point under the pointer stays there, and follows a drag.
        point = under(page, x, y).expected
        page.mouse.move(x, y)
        page.mouse.wheel(0, -600)
        page.wait_for_selector(".zoomed")
        assert (page.inner_text("output"), point) == ("4.0", under(page, x, y))
        page.mouse.down()
        page.mouse.move(x - 50, y + 30)
        page.mouse.up()
        assert point == under(page, x - 50, y + 30)

        # Keyboard. The source and the outline keep in step.
        for key in ("ArrowLeft", "o"):
            page.keyboard.press(key)
        assert point == under(page, x + 30, y + 30)
        source, outline, edit, _ = (each.bounding_box() for each in page.locator(".pane img").all())
        assert (source["y"], source["width"], source) == (edit["y"], edit["width"], outline)
        for key in "0++-":
            page.keyboard.press(key)
        assert page.locator(".picture").last.bounding_box()["width"] == pytest.approx(whole["width"] * 1.5, abs=1)

        # Touch: two fingers spread to twice their gap, and one drags.
        point, touch = under(page, x, y).expected, page.context.new_cdp_session(page).send
        for start, end in (([-20, 20], [-40, 40]), ([0], [60])):
            for kind, offsets in (("touchStart", start), ("touchMove", end), ("touchEnd", [])):
                fingers = [{"x": x + offset, "y": y, "id": i} for i, offset in enumerate(offsets)]
                touch("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        assert (page.inner_text("output"), point) == ("3.0", under(page, x + 60, y))

        page.emulate_media(media="print")
        assert page.locator(".picture").last.bounding_box() == page.locator(".pane").last.bounding_box()
        assert page.is_hidden("footer") and page.is_visible("#caption")
        assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
        page.emulate_media(media="screen")

        page.set_viewport_size({"width": 320, "height": 640})
        assert fits(page) and page.evaluate("document.documentElement.scrollHeight <= innerHeight")
        assert "cannot be read" in press(page, "k")
        assert [button.is_disabled() for button in page.locator(".vote").all()] == [True, False]
        press(page, "x")
        assert "An outline cannot be read" in page.wait_for_selector("#problem").inner_text()
        press(page, "ka")
        assert page.inner_text("#rejected").split()[4:] == ["<b>f0", "control-fill", "A", "<b>f1", "noise-5", "B"]
        assert fits(page) and page.locator(".votes a").count() == len(FULL_SUITE) + 1
        page.emulate_media(media="print", color_scheme="dark")
        assert page.is_hidden("nav") and page.is_visible("#rejected")
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 31, 36)"  # dark ink, in either theme
        page.emulate_media(media="screen")
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(230, 232, 235)"
        with page.expect_navigation():
            page.click("#rejected >> text=control-fill")
        assert "Your vote: reject" in ready(page).inner_text("#caption")
    assert stored(bench) == ["keep", "reject", "keep"]
