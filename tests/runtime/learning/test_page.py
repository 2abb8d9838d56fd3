"""The page says what the report holds, needs no other file, and never runs a label."""

from dataclasses import replace
from html.parser import HTMLParser

import pytest

from dslc import InputError
from dslc.runtime.learning.evidence import Curve, Example, Outcome, Report, Saving, Split
from dslc.runtime.learning.report.page import render

AWKWARD = ["<script>alert(1)</script>", r"$\frac{a$ & $b_$", "_蛋糕\x00"]


def by_name(values):
    return {"demand": values, "hours": list(map(float, range(24)))}


REPORT = Report(
    model="shop",
    maximise=True,
    predicted=["demand", "hours"],
    known=[],
    commit=[],
    features={"warmth": "a number"},
    forecaster="linear",
    seed=0,
    split=Split("time", True, ["2030-01-01", "2030-01-02"], ["2030-01-03"], ["2030-01-04", "2030-01-05"]),
    kept_least_squares=False,
    reason="Training helped.",
    trained=Outcome([1200.0, 1400.0], 200.0, 200.0, 1.0, {"demand": 2.5, "hours": 1.0}),
    least_squares=Outcome([1000.0, 1450.0], 275.0, 275.0, 2.0, {"demand": 1.5, "hours": 1.0}),
    perfect=[1500.0, 1500.0],
    saving=Saving(75.0, 12.0, 140.0, 0.95, 3, 75 / 275),
    curves=[Curve(0.1, 0.3, [2.0, 1.0, 1.5], 1, True), Curve(1.0, 0.3, [2.0, 90.0], 0, False)],
    example=Example(
        "2030-01-05",
        {"demand": AWKWARD, "hours": list(map(str, range(24)))},
        *(by_name([1.0, 2.0, k]) for k in range(6)),
    ),
    seconds=1.0,
)
BRIEF = replace(REPORT, curves=[], example=replace(REPORT.example, forecast={}, plan={}))  # with few charts


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.words, self.in_charts = [], [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.tags and self.tags[-1] != "style":
            (self.in_charts if self.tags[-1] == "text" else self.words).append(data)


def test_the_page_has_the_costs_the_saving_and_the_split(tmp_path):
    REPORT.save(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    for phrase in (
        "Policy 1,300.0 200.0",
        "Least squares 1,225.0 275.0",
        "Perfect foresight 1,500.0",
        "12.00 to 140.0",
        "the saving is significant",
        "better in 1 of the 2 samples, and worse in 1. In all it saved 150.0",
        "need not be accurate",
        "Training 2 2030-01-01 2030-01-02",
    ):
        assert phrase in page.text
    assert page.tags.count("svg") == 8
    assert page.links and all(link.startswith("#") for link in page.links)


def test_labels_stay_text_in_the_tables_and_the_charts():
    split = Split("rows", False, AWKWARD, AWKWARD, AWKWARD[:2])
    report = replace(REPORT, model=AWKWARD[0], features={AWKWARD[0]: "a number"}, split=split)
    page = Page(render(report, AWKWARD[:1], AWKWARD[:1]))
    assert "script" not in page.tags
    assert all(label in page.text and label in page.in_charts for label in AWKWARD[:2])
    assert "_蛋糕 " in page.in_charts


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"saving": replace(REPORT.saving, low=-5.0)}, "The saving is not significant"),
        ({"saving": replace(REPORT.saving, low=None, high=None)}, "too few for an interval"),
        (
            {"saving": replace(REPORT.saving, mean=-7.0, low=-9.0, high=-2.0)},
            "worse than least squares, by 7",
        ),
        (
            {"kept_least_squares": True, "saving": Saving(0.0, 0.0, 0.0, 0.95, 1, 0.0)},
            "Training gave no significant saving",
        ),
        (
            {
                "trained": replace(REPORT.trained, costs=[None, 1400.0]),
                "saving": replace(REPORT.saving, low=-5.0),
            },
            "no usable decision: 1 of the policy's 2",
        ),
    ],
)
def test_a_weak_result_is_stated_plainly(changes, verdict):
    text = Page(render(replace(BRIEF, **changes))).text
    assert verdict in text
    assert "the saving is significant" not in text


def test_a_page_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(InputError, match=r"cannot write .*report\.html"):
        BRIEF.save(tmp_path / "missing" / "report.html")
