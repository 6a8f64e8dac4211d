"""The pages in headless Chromium. No broker answers here."""

import shlex
import urllib.parse

import pytest
from playwright.sync_api import sync_playwright

from tests.web.support import AWKWARD, MARKUP, write_transform


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, url):
    """Fails the test on any breach of the content policy, dialog or outside request."""
    with browser.new_context(base_url=url) as context:
        page, troubles = context.new_page(), []
        page.on("console", lambda message: troubles.append(message.text))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(url) or troubles.append(request.url))
        yield page
    assert troubles == []


def follow(page, selector):
    """A click returns as the next page starts to arrive, and counting its elements does not wait for the rest."""
    with page.expect_navigation():
        page.click(selector)


def test_from_the_overview_to_a_tested_fix_and_its_command(page, folder):
    page.goto("/")
    assert "The broker is not answering" in page.inner_text(".notice")
    assert "124 rejected" in page.text_content(".timeline a title")
    follow(page, "header >> text=Causes")
    assert 'add "unknown" to null_values' in page.inner_text(".cause .hint")
    follow(page, "text=Test replay")
    assert page.locator(".figures dd").all_inner_texts()[:2] == ["122", "0 0%"]
    write_transform(folder, "unknown")
    page.reload()
    write_transform(folder)
    assert page.locator(".figures dd").all_inner_texts()[1:4] == ["120 98.36%", "2", "120"]
    assert shlex.split(page.inner_text(".command")) == [
        *("stream-ingest", "rejects", "replay", "-c", str(folder / "stream-ingest.toml"), "--table", "web.requests"),
        *("--code", "TRANSFORM_EVALUATION_ERROR", "--stage", "transform", "--column", "bytes"),
    ]


def test_the_list_filters_pages_and_keeps_load_errors_apart(page):
    page.goto("/rejects")
    follow(page, "text=Load errors")
    assert page.locator(".rejects td.mono p:first-child").all_inner_texts() == ["no room"]
    follow(page, "text=Transform errors")
    page.fill("[name=column]", "bytes")
    follow(page, "button")
    links = []
    for expected in (50, 50, 22):
        found = page.locator(".rejects .time a").evaluate_all("links => links.map(link => link.href)")
        assert len(found) == expected
        links += found
        if expected == 50:
            follow(page, "[rel=next]")
    assert len(set(links)) == 122 and not page.locator("[rel=next]").count()


def test_markup_stays_text_on_every_page(page, stored):
    column = urllib.parse.quote('"><script>alert(1)</script>')
    for path in ("/", "/causes", "/rejects", "/replay", f"/replay?column={column}", f"/rejects/{stored['markup'].id}"):
        page.goto(path)
        assert not page.locator("script, main img, main i").count()
    assert MARKUP in page.inner_text(".error")
    assert page.inner_text(".raw") == AWKWARD["markup"].decode()
    assert page.inner_text("mark").startswith('"bytes": "</pre>')
    assert "<b>name</b>: \\x9f<i>" in page.inner_text(".facts")


@pytest.mark.parametrize(
    ("name", "shown"),
    [("controls", r'{"note":"a\x00\x1b[31m\r\u202egnp.exe\u200f"}'), ("bytes", r'{"note":"p\xe2t \xff"}')],
)
def test_what_cannot_be_seen_is_spelt_out(page, stored, name, shown):
    page.goto(f"/rejects/{stored[name].id}")
    assert page.inner_text(".raw") == shown


@pytest.mark.parametrize("name", ["huge", "bytes"])
def test_the_exact_bytes_can_be_downloaded(page, stored, name):
    page.goto(f"/rejects/{stored[name].id}")
    assert len(page.content()) < 30_000
    with page.expect_download() as download:
        page.click("text=Download exact bytes")
    assert download.value.path().read_bytes() == AWKWARD[name]


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, stored):
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("/", "/causes", "/rejects", "/replay", "/runs", f"/rejects/{stored['huge'].id}"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
