"""The viewer's page and a notebook's output, used in Chromium."""

import re

import pyarrow as pa
import pytest
from playwright.sync_api import expect

import ferrosql as fs
from support import recordings
from support.browser import chromium, tab
from support.viewer import HOSTILE, colour, film, tone, viewing

MANY = 1_200_000
READ_NUMBER = """image => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(image, 0, 0, 1, 1);
    return Math.round(context.getImageData(0, 0, 1, 1).data[0] / 20);
}"""
TOP_ROW = """() => {
    const top = document.getElementById("results").getBoundingClientRect().top;
    const places = [...document.querySelectorAll(".line")].map((row) => [row.id.slice(4), row.getBoundingClientRect()]);
    const [row, { y, height }] = places.find(([, place]) => place.bottom > top + 100 && place.top <= top + 100);
    return row * height - (y - top);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    columns = {
        "image": [*(colour(n) for n in range(12)), b"<html>404</html>", None, colour(1)[:900], colour(0)],
        "audio": [tone(200), tone(1), b"RIFF\0\0\0\0WAVE", *[None] * 13],
        "video": [film(3), recordings.film(5, "avi", "mpeg4"), film(1)[:200], *[None] * 13],
        "n": range(16),
        HOSTILE[0]: HOSTILE * 2,
    }
    path = tmp_path_factory.mktemp("viewer") / "<b>data"
    fs.write(pa.table(columns), path)
    return path


@pytest.fixture(scope="module")
def viewer(dataset):
    with viewing(dataset) as viewer:
        yield viewer


@pytest.fixture
def page(browser, viewer):
    with tab(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(viewer.url)
        expect_status(page, "16 rows")
        yield page
        assert all(url.startswith((viewer.url, "blob:", "data:")) for url in requested)


def run(page, text):
    page.fill("textarea", text)
    page.keyboard.press("Control+Enter")


def expect_status(page, text):
    expect(page.locator("#status")).to_have_text(re.compile(f"^{text}"))


def facet(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_for(media, condition):
    """Playwright's own way to wait evaluates text, which the page's policy forbids."""
    waiting = f"media => new Promise((done) => setInterval(() => {condition} && done(), 20))"
    media.evaluate(waiting)


def test_tiles_show_their_rows_and_what_is_broken(page):
    run(page, "FROM data ORDER BY n % 12 DESC, n LIMIT 15")
    expect_status(page, "15 rows")
    assert [page.locator(f"#row-{row} img").evaluate(READ_NUMBER) for row in range(4)] == [11, 10, 9, 8]
    expect(page.locator(".tile .broken")).to_have_text(["Broken image"])
    expect(page.locator(".tile .box", has_text="NULL")).to_have_count(1)


def test_it_can_be_used_by_keys_alone(page):
    press(page, "ArrowRight", "ArrowRight", "ArrowRight", "Enter")
    expect(page.locator("#details h2")).to_have_text("Row 3 of 16")
    press(page, "ArrowRight")
    expect(page.locator("#details dd").nth(0)).to_have_text("3")
    assert page.locator("#details img").evaluate(READ_NUMBER) == 3
    expect(page.locator("#details figcaption")).to_contain_text("600 \u00d7 400")
    press(page, "Escape", "End", "g")
    expect(page.locator("#details")).to_be_hidden()
    expect(page.locator(".line[aria-selected=true]")).to_have_id("row-15")

    press(page, "/", "Control+a")
    page.keyboard.type("SELECT n / 2 AS gct FROM data WHERE n < 10")
    press(page, "Control+Enter")
    expect_status(page, "10 rows")
    expect(facet(page, "gct").locator("[data-bar='0']")).to_be_visible()
    press(page, "Tab", "Tab", "ArrowRight", "ArrowRight", "Enter")
    expect(page.locator(".line [role=gridcell]")).to_have_text(["0.5"])


def test_histograms_filter_and_back_undoes_it(page):
    bars = facet(page, "n").locator(".columns button")
    bars.nth(3).click()
    expect_status(page, "1 of 16 rows")
    assert page.locator("#row-0 img").evaluate(READ_NUMBER) == 3
    # The chart is drawn again after the rows, which would end a drag.
    expect(bars.nth(3)).to_have_attribute("aria-pressed", "true")
    bars.nth(5).drag_to(bars.nth(8))
    expect(page.locator(".chip span")).to_have_text("5 \u2013 8")
    expect(bars.nth(8)).to_have_attribute("aria-pressed", "true")
    bars.nth(0).click(modifiers=["Shift"])
    expect_status(page, "5 of 16 rows")
    page.go_back()
    expect_status(page, "4 of 16 rows")
    page.reload()
    expect_status(page, "4 of 16 rows")
    page.get_by_role("button", name="To SQL").click()
    expect_status(page, "4 rows")
    expect(page.locator("textarea")).to_have_value('SELECT * FROM data\nWHERE "n" BETWEEN 5 AND 8')


def test_text_stays_text_and_the_copied_code_gives_the_rows(page):
    expect(page.locator("h1")).to_have_text("<b>data")
    texts = facet(page, HOSTILE[0])
    texts.get_by_role("button", name="1 more").click()
    texts.get_by_title(HOSTILE[1]).click()
    expect(texts.get_by_title(HOSTILE[1])).to_have_attribute("aria-pressed", "true")
    texts.get_by_title(HOSTILE[3]).click(modifiers=["Control"])
    expect_status(page, "4 of 16 rows")
    page.click("#row-0")
    expect(page.locator("#details dt").last).to_have_text(HOSTILE[0])
    expect(page.locator("#details dd").last).to_have_text(HOSTILE[1])
    press(page, "g")
    expect(page.locator("#row-1 [role=gridcell]").last).to_have_text(HOSTILE[3])
    press(page, "c")
    expect(page.locator("#code pre")).to_contain_text("fs.Loader")
    page.click("#copy-code")
    expect(page.locator("#copy-code")).to_have_text("Copied")
    names = {}
    exec(page.evaluate("navigator.clipboard.readText()"), names)
    assert sorted(next(iter(names["loader"]))["n"].tolist()) == [1, 3, 9, 11]
    assert page.title() == "<b>data · ferrosql" and page.locator("script, img[src=x]").count() == 1


def test_errors_show_in_place_and_a_query_can_be_stopped(page):
    for text, reason in [
        ("SELECT nothing FROM data", "No field named nothing"),
        ("FROM 'x'", "the only table is data"),
    ]:
        run(page, text)
        expect(page.get_by_role("alert")).to_contain_text(reason)
    run(page, "WITH RECURSIVE r AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM r) SELECT max(i) FROM r")
    page.click("#stop")
    expect(page.locator("#run")).to_be_visible()
    run(page, "SELECT n % 2 AS odd, sum(n) AS total FROM data GROUP BY 1")
    expect(page.get_by_role("gridcell")).to_have_text(["0", "56", "1", "64"])
    expect(page.get_by_role("alert")).to_be_hidden()
    run(page, "FROM data WHERE false")
    expect(page.get_by_text("No rows", exact=True)).to_be_visible()


def test_audio_and_video_play_and_seek(page):
    page.select_option("#media-column", label="audio")
    expect(page.locator(".tile .badge")).to_have_text(["3:20", "1.0 s"])
    expect(page.locator("#row-2 .broken")).to_have_text("Cannot play this audio")
    page.click("#row-0 .start")
    wait_for(page.locator("#row-0 audio"), "media.currentTime > 0")
    page.locator("#row-0 audio").evaluate("media => { media.currentTime = 190 }")
    wait_for(page.locator("#row-0 audio"), "media.currentTime > 190")

    page.select_option("#media-column", label="video")
    expect(page.locator(".tile .badge")).to_have_text(["3.0 s", "still"])
    expect(page.locator("#row-2 .broken")).to_have_text("Cannot play this video")
    page.focus("#results")
    press(page, "Home", "Space")
    wait_for(page.locator("#row-0 video"), "media.currentTime > 0 && media.videoWidth === 64")


def test_colours_follow_the_system_until_they_are_chosen(page):
    dark, light = "rgb(16, 17, 20)", "rgb(244, 243, 241)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    press(page, "t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_every_one_of_a_million_rows_can_be_reached(browser):
    images = pa.chunked_array([[colour(1)], pa.nulls(MANY - 2, pa.binary()), [colour(7)]])
    fs.write(pa.table({"image": images}), "data")
    with viewing("data") as viewer, tab(browser) as page:
        fetched = []
        page.on("request", lambda request: "/rows?" in request.url and fetched.append(request.url))
        page.goto(viewer.url)
        expect_status(page, "1,200,000 rows")
        results = page.locator("#results")
        results.evaluate("results => { results.scrollTop = results.scrollHeight }")
        assert page.locator(f"#row-{MANY - 1} img").evaluate(READ_NUMBER) == 7
        expect(page.locator(f"#row-{MANY - 1}")).to_be_in_viewport(ratio=1)
        assert page.locator(".tile").count() < 60

        press(page, "g")
        results.evaluate("results => { results.scrollTop = (results.scrollHeight - results.clientHeight) / 2 }")
        expect(page.locator(f"#row-{MANY // 2} [role=gridcell]").first).to_have_text(str(MANY // 2))
        # The table is taller than any element can be, and yet the wheel skips nothing.
        start = page.evaluate(TOP_ROW)
        results.hover()
        for turns in range(1, 4):
            page.mouse.wheel(0, 120)
            wait_for(results, f"({TOP_ROW})() === {start + 120 * turns}")
        press(page, "Home")
        expect(page.locator("#row-0")).to_be_in_viewport(ratio=1)
        assert len(fetched) < 12


def test_a_notebooks_output_shows_and_plays(browser, dataset):
    with tab(browser) as page:
        page.set_content(fs.sql("FROM read_ferroload(?) WHERE n <> 2", [dataset])._repr_html_())
        assert [image.evaluate(READ_NUMBER) for image in page.locator("img").all()] == [0, 1, *range(3, 11)]
        wait_for(page.locator("audio"), "media.duration === 1")
        wait_for(page.locator("video").first, "media.duration === 3")
        assert page.title() == ""
