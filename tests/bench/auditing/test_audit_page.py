"""The audit's page in a real browser."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import vct107_bench
from support.audit_tables import months
from support.browser import chromium

LONG = "a vintage tram with a pantograph, seen from the side, " * 2 + "x" * 60
MARKUP = "<script>document.title='run'</script><b>bold</b> <!-- images -->"


@pytest.fixture(scope="module")
def pages(reference, tmp_path_factory):
    """One page of 107 classes in 40 months, of which the last has no labels, and one with images."""
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    names = np.array(["路面電車", LONG, MARKUP, *(f"class {number}" for number in range(104))])
    month, label = np.divmod(np.arange(40 * 107 * 4) // 4, 107)
    is_wrong = rng.random(len(label)) < np.where((label < 3) & (month >= 25), 1, 0.05 * (label >= 3))
    log = pd.DataFrame(
        {
            "date": np.array(months(40))[month],
            "label": np.where(month < 39, names[label], ""),
            "predicted": names[(label + is_wrong) % 107],
            "confidence": rng.uniform(0.5, 1, len(label)),
            MARKUP: rng.choice([LONG, "b"], len(label)),
        }
    )
    return [
        vct107_bench.audit(log, periods="month").save(folder / "large"),
        vct107_bench.audit(reference).save(folder / "images"),
    ]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def opened(browser, path, width=1366, height=700):
    page = browser.new_page(viewport={"width": width, "height": height})
    page.goto(path.as_uri())
    return page


def test_the_first_screen_says_whether_where_and_what_next(pages, browser):
    page = opened(browser, pages[0])
    for part in ("#answer", "#where", "#next pre"):
        box = page.locator(part).first.bounding_box()
        assert box["y"] + box["height"] < 700, part
    assert "2022-02" in page.inner_text("h1")
    assert "“路面電車” was 100% right before" in page.inner_text("#where")
    assert page.locator("#next pre").first.inner_text().startswith("vct107 audit DATA --periods month --out")


@pytest.mark.parametrize("width", [1366, 390])
def test_nothing_overflows_and_no_periods_names_touch(pages, browser, width):
    for path in pages:
        page = opened(browser, path, width)
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        boxes = [name.bounding_box() for name in page.locator(".chart .period:visible").all()]
        assert len(boxes) >= 2
        assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_names_stay_text_in_one_order(pages, browser):
    page = opened(browser, pages[0])
    assert page.locator("script, body b").count() == 0
    in_table = page.locator(".classes td:first-child").all_text_contents()
    assert page.locator(".class-map tbody th").all_text_contents() == in_table
    assert (len(in_table), set(in_table[:3])) == (107, {"路面電車", LONG, MARKUP})


def test_the_page_holds_its_images_and_asks_for_nothing(pages, browser):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(pages[1].as_uri())
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) >= 24
    assert all(widths)
    assert [url for url in requests if not url.startswith("data:")] == [pages[1].as_uri()]
