"""The report in Chromium: on a wide screen, on a narrow one, in the dark and on paper."""

import re
import shutil
import subprocess
from dataclasses import replace

import planted
import pytest

from polyp_metrics.robustness import score_robustness, write_report

LONG_NAME = "PraNet_Res2Net50_352_second_run_with_more_augmentation"
CAVEAT = "The fill around so small a polyp is often flat."
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    variants = planted.VARIANTS | {"scale-30": replace(planted.VARIANTS["scale-30"], caveat=CAVEAT)}
    bench = planted.build(root / "bench", 10, variants)
    segmenters = {"<b>small": planted.blind_to_small, LONG_NAME: planted.grown(3)}
    folders = {name: planted.predict(bench, root / each.__name__, each) for name, each in segmenters.items()}
    return write_report(score_robustness(bench, folders), root / "out")


@pytest.fixture
def tab(page, report):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(report.as_uri())
    return page


def test_the_first_screen_says_if_it_can_be_trusted_and_where_each_segmenter_breaks(tab):
    trust, overview = (tab.locator(each).bounding_box() for each in ("#trust", "#overview"))
    assert trust["y"] < overview["y"] and overview["y"] + overview["height"] < 720
    rows = tab.locator("#overview tbody tr").all_inner_texts()
    assert "<b>small" in rows[0] and "scale-30\N{DAGGER}" in rows[0] and "None beyond noise" in rows[1]
    assert "30% of its size" in rows[0] and tab.locator("td:not(.text) b").count() == 0
    assert CAVEAT in tab.inner_text("#notes")

    plots = tab.locator(".model").first.locator(".plot")
    kinds = ["scale", "size", "position", "relocate", "hide", "defocus", "noise"]
    assert sorted(plots.locator("figcaption").all_inner_texts()) == sorted(kinds)
    ticks = plots.first.locator("g text").all_text_contents()
    assert ticks == ["30\N{DAGGER}", "50\N{DAGGER}", "70", "150", "200\N{DAGGER}"]
    heights = plots.first.locator("circle").evaluate_all("all => all.map(each => +each.getAttribute('cy'))")
    assert heights[0] > heights[1] > heights[-1] and plots.first.locator("g").first.get_attribute("class") == "broken"


def test_a_failure_is_large_beside_source_and_control_and_opens_at_full_size(tab):
    pictures = tab.locator(".failure").first.locator("img")
    assert [each.get_attribute("alt").split(":")[0] for each in pictures.all()] == ["real", "control-fill", "scale-30"]
    boxes = [each.bounding_box() for each in pictures.all()]
    assert len({box["y"] for box in boxes}) == 1 and min(box["width"] for box in boxes) > 400
    tab.locator(".failure .frame").nth(2).click()
    width, natural = tab.locator("#viewer img").evaluate("image => [image.width, image.naturalWidth]")
    assert width >= natural == planted.SHAPE[1] and tab.inner_text("#viewer output") == "scale-30: Dice 0.000"
    tab.click("#viewer >> text=Previous")
    assert tab.inner_text("#viewer output") == "control-fill: Dice 1.000" and tab.is_visible("#viewer svg")
    tab.uncheck("#viewer input")
    assert not tab.is_visible("#viewer svg")
    tab.keyboard.press("Escape")
    assert not tab.is_visible("#viewer")


def test_every_column_sorts_by_value(tab):
    tab.evaluate(OPEN_ALL)
    columns = tab.evaluate(
        """() => [...document.querySelectorAll("th:not(.text)")].map(heading => [0, 1].map(() => {
            heading.click();
            return [...heading.closest("table").tBodies[0].rows].map(row => row.cells[heading.cellIndex].textContent);
        }))"""
    )
    assert len(columns) > 80
    for rising, falling in columns:
        up, down = ([float(m[0]) for c in side if (m := re.match(r"-?[\d.]+", c))] for side in (rising, falling))
        assert up == sorted(up) == down[::-1]
    tab.click("#by-size th:nth-child(2) button")
    sizes = list(dict.fromkeys(tab.locator("#by-size td:nth-child(2)").all_inner_texts()))
    assert sizes == [size for size in ("under 2%", "2% to 10%", "10% or more") if size in sizes] and len(sizes) > 1


def test_a_narrow_dark_screen_needs_no_sideways_scrolling_and_has_light_text(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.emulate_media(color_scheme="dark")
    tab.evaluate(OPEN_ALL)
    assert tab.evaluate(OVERFLOW) == 0
    assert all(tab.locator(table).bounding_box()["width"] <= 360 for table in ("#overview", "#weaknesses-1"))
    assert tab.locator(".failure img").first.bounding_box()["width"] > 320

    def brightness(selector, style):
        colour = tab.locator(selector).first.evaluate(f"each => getComputedStyle(each).{style}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    assert max(brightness(each, "backgroundColor") for each in ("body", "#trust", ".weakness")) < 60
    assert min(brightness("body", "color"), brightness(".plot text", "fill"), brightness(".weakness", "color")) > 150
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_a_print_loses_no_column_no_closed_section_and_no_legend(tab, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs `pdftotext` on the PATH")
    last_cells = tab.locator("tbody tr:first-child td:last-child").all_text_contents()
    tab.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.run(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], capture_output=True, text=True).stdout
    text = "".join(text.split())
    for words in (*last_cells, "Mean with control", "expected if the edit did no harm", "truth prediction"):
        assert "".join(words.split()) in text

    tab.set_viewport_size({"width": 703, "height": 1000})  # A4 inside the margins
    tab.emulate_media(media="print", color_scheme="dark")
    assert tab.evaluate(OVERFLOW) == 0
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
