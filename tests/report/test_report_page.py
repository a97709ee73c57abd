"""The page in a real browser: quiet, offline, legible at any width, and safe with any label."""

import shlex
import shutil
from contextlib import chdir

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from command_line import claims, policies, tailsvm
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.slow
SCRIPT, IMAGE = "<script>document.title='run'</script>", '"><img src=x.png>'
PLACE = "where the vehicle is kept overnight by postcode"
LABELS = ["=SUM(A1)", "<script>", "$x^$", "_東京 & {{7*7}}"]


def hostile():
    table = claims(120)
    labels = pl.Series(np.resize(LABELS, len(table)))
    columns = {SCRIPT: table["age"], "$\\bad$": labels, "*": table["day"], "W" * 90: table["loss"]}
    classes = table["fraud"].replace({"yes": "</style><b>", "no": "$y_$"})
    return pl.DataFrame(columns | {IMAGE: classes})


def twenty():
    X = np.random.default_rng(0).normal(size=(100, 20))
    return pl.DataFrame({f"x{i}": x for i, x in enumerate(X.T)} | {"y": X[:, 0] - np.abs(X[:, 1])})


def postcodes():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(2400) % 2000)
    names = np.char.add("Sint-Martens-Lierde upon Thames, district ", codes.astype(str))
    cost = rng.gamma(2 * rng.poisson(np.exp(rng.normal(size=2000))[codes]), 1e6)
    return pl.DataFrame({PLACE: names, "cost": cost})


PAGES = {
    "tail": (lambda: claims(400), "-t loss --features age --tail 0.99,0.999"),
    "quantiles": (lambda: claims(100), "-t loss --features region --quantiles 0.5,0.9"),
    "twenty": (twenty, "-t y"),
    "hostile": (hostile, f"-t {shlex.quote(IMAGE)} --loss logistic"),
    "postcodes": (postcodes, f"-t cost --family tweedie --cap auto --categorical '{PLACE}'"),
    "distribution": (
        lambda: claims(300)[["loss"]],
        "-t loss --distribution --layer 500000000xs250000000",
    ),
}


def review(folder):
    """A tariff with awkward labels, beside current prices and over three years."""
    table = policies(1500).with_columns(
        pl.Series(IMAGE, np.resize(LABELS, 1500)),
        (9e5 * pl.col("years")).alias(SCRIPT),
        cost=1e3 * pl.col("cost"),
        year=2021 + pl.row_index() % 3,
    )
    with chdir(folder):
        table.drop("broker", "claims", SCRIPT).write_csv("old.csv")
        table.reverse()[:1400].write_csv("new.csv")
        tailsvm("fit old.csv -t cost --family tweedie --exposure years -o m.tsvm")
        tailsvm(f"evaluate m.tsvm new.csv --against {shlex.quote(SCRIPT)} --by age -o review.html")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, (table, flags) in PAGES.items():
        data, page = (shlex.quote(str(folder / f"{name}.{end}")) for end in ("csv", "html"))
        table().write_csv(folder / f"{name}.csv")
        quick = "" if name in ("postcodes", "distribution") else "--no-tune"
        tailsvm(f"fit {data} {flags} {quick} --report {page}")
    review(folder)
    return {name: folder / f"{name}.html" for name in [*PAGES, "review"]}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium, so the report was not opened in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def soup(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def chart_texts(path):
    return {text for chart in soup(path).select(".chart") for text in chart.stripped_strings}


@pytest.mark.parametrize(
    ("name", "n_sections", "n_charts"),
    [("tail", 9, 2), ("quantiles", 9, 1), ("twenty", 9, 6), ("hostile", 8, 4)],
)
def test_every_section_is_there_and_linked(name, n_sections, n_charts, pages):
    page = soup(pages[name])
    assert (len(page("section")), len(page("svg"))) == (n_sections, n_charts)
    assert {link["href"] for link in page("a")} <= {f"#{each['id']}" for each in page("section")}
    assert "could not be measured" not in page.text


def test_hostile_labels_are_text_in_the_page_and_its_charts(pages):
    page = soup(pages["hostile"])
    assert not page("script")
    assert len(page("style")) == 1
    assert all(text in page.body.text for text in (SCRIPT, IMAGE, "</style><b>", *LABELS))
    assert {"=SUM(A1)", "<script>", "$x^$", "$\\bad$", "*"} <= chart_texts(pages["hostile"])


MEASURE = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const words = all("p, dd, dt, td, th, small, figcaption");
    return {
        overflow: document.documentElement.scrollWidth - innerWidth,
        scrolled: all(".table > div").filter(e => e.scrollWidth > e.clientWidth + 1).length,
        clipped: all(".side span").filter(e => e.scrollWidth > e.clientWidth + 1).length,
        touching: all(".side span + span, .bottom span + span").filter(e => {
            const [a, b] = [e, e.previousElementSibling].map(x => x.getBoundingClientRect());
            return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        }).length,
        leastFont: Math.min(...words.map(e => parseFloat(getComputedStyle(e).fontSize))),
    };
}"""


@pytest.mark.parametrize("name", [*PAGES, "review"])
@pytest.mark.parametrize(("width", "media"), [(375, "screen"), (1280, "screen"), (680, "print")])
def test_in_chromium(name, width, media, browser, pages):
    events = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        tab = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, events.append)
        tab.on("request", lambda request: events.append(request.url))
        tab.emulate_media(media=media)
        tab.goto(pages[name].as_uri())
        found, title = tab.evaluate(MEASURE), tab.title()
        heading = tab.inner_text("h1")
    assert events == [pages[name].as_uri()]
    assert title == heading
    assert (IMAGE in heading) == (name == "hostile")
    assert found["overflow"] <= 0
    assert found["scrolled"] == found["clipped"] == found["touching"] == 0
    assert found["leastFont"] >= (10 if media == "print" else 12)
