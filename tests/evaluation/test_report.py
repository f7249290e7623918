import csv
import re
from html.parser import HTMLParser

import pytest

from tests.support.programs import tembr
from tests.support.sounds import EXAMPLES

# Markup, a template's syntax, Matplotlib's mathematics and hidden labels, and a script it lacks.
NAMES = {"john": '"><script>{{ 6 * 7 }}</svg>', "ljspeech": r"$\frac{1$", "cori": "_山田"}
GROUP = "<i>$a$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else None, data.strip()))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "matplotlibrc").write_text("text.usetex: True\n")  # a user's own, which needs TeX
    (folder / "<b>.wav").write_text("not audio")
    rows = [
        (EXAMPLES / f"{voice}-{take}.wav", name, "probe" if take == 3 else "enrol", GROUP)
        for voice, name in NAMES.items()
        for take in (1, 2, 3)
    ]
    with open(folder / "<u>.csv", "w", encoding="utf-8", newline="") as file:
        header, broken = ("path", "speaker", "role", "group"), ("<b>.wav", "x", "probe", GROUP)
        csv.writer(file).writerows([header, *rows, broken])
    done = tembr("evaluate", "<u>.csv", "--condition", "clean", "--report", "a.html", cwd=folder)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    return Page((folder / "a.html").read_text("utf-8"))


def test_names_stay_text_in_tables_legends_and_titles(page):
    for name in NAMES.values():
        assert ("td", name) in page.texts
        assert ("i", name) in page.texts  # after the legend's sample of the line
    assert {("summary", f"spectrum, {GROUP}"), ("h1", "Tembr on <u>.csv")} <= set(page.texts)
    assert any(tag == "td" and text.endswith("<b>.wav") for tag, text in page.texts)
    assert not {"script", "b", "u"} & set(page.tags)


def test_every_chart_is_drawn_in_the_page_and_nothing_is_fetched(page):
    assert page.tags.count("svg") == page.tags.count("figure") >= 6
    assert {("text", "False accepts, %"), ("text", "Log-likelihood ratio")} <= set(page.texts)
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert links
    assert [link for link in links if not link.startswith("#")] == []
    assert not any(re.search(r"url\(|@import", text) for _, text in page.texts)
