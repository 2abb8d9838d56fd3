"""The page's charts, drawn by matplotlib as SVG in which text stays text."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import dates, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dslc.program import Floats
from dslc.runtime.learning.evidence import Report
from dslc.runtime.learning.report.wording import label, number

# Okabe and Ito's colours, which stay apart for colour-blind readers.
POLICY, BASELINE, ACTUAL, FAINT = "#0072b2", "#e69f00", "#333b44", "#b4bcc6"
WIDTH = 8.4  # inches
MOST_BARS = 400  # beyond this they are thinner than a pixel
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a label with two dollar signs is no formula
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": ACTUAL,
    "ytick.labelcolor": ACTUAL,
    "legend.frameon": False,
    "date.autoformatter.hour": "%m-%d %H:%M",
    "date.autoformatter.minute": "%m-%d %H:%M",
}

Series = Mapping[str, tuple[Sequence[float], str]]  # by name, the values and their colour


class Chart:
    """Draw on `figure` inside `with`, and then take `svg`. `title` is for readers who cannot see it."""

    def __init__(self, title: str, height: float) -> None:
        self.title, self.height = title, height
        self.svg = Markup()

    @contextmanager
    def drawing(self) -> Iterator[Figure]:
        with style.context(["default", {**STYLE, "svg.hashsalt": self.title}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws it with its own fonts
            figure, out = Figure((WIDTH, self.height), layout="constrained"), io.StringIO()
            yield figure
            figure.savefig(out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        text = out.getvalue()
        root = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', text)
        assert root is not None
        # The groups' names would repeat from chart to chart.
        body = re.sub(r'<g id="[^"]*"', "<g", text[root.end() :])
        self.svg = Markup('<svg {} role="img" aria-label="{}">').format(Markup(root[1]), self.title) + Markup(
            body
        )


def regrets(report: Report) -> Markup:
    """The mean regrets, and the saving with its interval."""
    chart, saving = Chart("Mean regret, and the saving with its interval", 1.9), report.saving
    with chart.drawing() as figure:
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        means = [report.trained.regret, report.least_squares.regret, 0]
        drawn = left.barh(
            ["Policy", "Least squares", "Perfect foresight"], means, 0.6, color=[POLICY, BASELINE, ACTUAL]
        )
        left.bar_label(drawn, list(map(number, means)), padding=4)
        left.set(title="Mean regret (lower is better)", xticks=[], xmargin=0.2, ylim=(2.5, -0.5))
        left.spines["bottom"].set_visible(False)

        right.axvline(0, color=ACTUAL, linewidth=1)
        if saving.low is not None and saving.high is not None:
            right.plot([saving.low, saving.high], [0, 0], "|-", color=POLICY, linewidth=2, markersize=12)
        right.plot(saving.mean, 0, "o", color=POLICY, markersize=8)
        right.annotate(
            number(saving.mean), (saving.mean, 0), (0, 10), textcoords="offset points", ha="center"
        )
        interval = "" if saving.low is None else f", with its {saving.confidence:.0%} interval"
        right.set(title=f"Saving{interval}", yticks=[], xmargin=0.15, ylim=(-1, 1))
        right.xaxis.set_major_locator(ticker.MaxNLocator(4))
        right.spines["left"].set_visible(False)
    return chart.svg


def savings(report: Report, saved: Floats) -> Markup:
    """Each test sample's saving, and their running total."""
    chart = Chart("The saving over the test samples", 4)
    with chart.drawing() as figure:
        total, each = figure.subplots(2, 1, sharex=True, height_ratios=(3, 2))
        at = _along(each, report.split.test, report.split.dated)
        total.plot(at, np.nancumsum(saved), color=POLICY, linewidth=2)
        if len(saved) <= MOST_BARS:
            width = min(8, 400 / len(saved))
            each.vlines(at, 0, np.nan_to_num(saved), np.where(saved > 0, POLICY, BASELINE), linewidth=width)
        else:
            each.plot(at, saved, color=POLICY, linewidth=0.5)
        for axes, title in (
            (total, "Running total"),
            (each, "In each sample (above zero, the policy did better)"),
        ):
            axes.axhline(0, color=ACTUAL, linewidth=0.8)
            _finish(axes, title)
    return chart.svg


def _along(axes: Axes, labels: Sequence[str], dated: bool) -> Any:
    """Where the samples are on the horizontal axis, which this labels."""
    if dated:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(dates.AutoDateFormatter(locator))
        return dates.date2num(pd.to_datetime(list(labels), format="ISO8601", utc=True))
    ticks = np.unique(np.linspace(0, len(labels) - 1, 5).astype(int))
    axes.set_xticks(ticks, [label(labels[k])[:20] for k in ticks])
    return np.arange(len(labels))


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}".replace("-", "\N{MINUS SIGN}"))
    axes.grid(axis="y")


def bars(title: str, labels: Sequence[str], series: Series) -> Markup:
    """A group of bars for each entry."""
    chart = Chart(title, 0.8 + len(labels) * (0.1 + 0.1 * len(series)))
    with chart.drawing() as figure:
        axes, at, thickness = figure.subplots(), np.arange(len(labels)), 0.8 / len(series)
        for k, (name, (values, colour)) in enumerate(series.items()):
            axes.barh(at + (k + 0.5) * thickness - 0.4, values, thickness, color=colour, label=name)
        axes.set_yticks(at, list(map(label, labels)))
        axes.set(title=label(title), ylim=(len(at) - 0.5, -0.5))
        axes.grid(axis="x")
        _legend(axes)
    return chart.svg


def lines(title: str, labels: Sequence[str], series: Series) -> Markup:
    """Entries that follow each other, as hours do, with all the series on one scale."""
    chart = Chart(title, 2.5)
    with chart.drawing() as figure:
        axes = figure.subplots()
        for name, (values, colour) in series.items():
            axes.plot(values, color=colour, linewidth=1.8, label=name)
        _number_entries(axes, labels)
        _finish(axes, label(title))
        _legend(axes)
    return chart.svg


def strips(title: str, labels: Sequence[str], series: Series) -> Markup:
    """Likewise, but with a strip for each series, since plans that often coincide would hide each other."""
    chart = Chart(title, 0.55 + 0.45 * len(series))
    with chart.drawing() as figure:
        rows = figure.subplots(len(series), 1, sharex=True, sharey=True)
        for axes, (name, (values, colour)) in zip(rows, series.items()):
            axes.stairs(values, np.arange(len(labels) + 1) - 0.5, fill=True, color=colour)
            axes.set_ylabel(name, rotation=0, ha="right", va="center")
            axes.yaxis.set_major_locator(ticker.MaxNLocator(1))
            axes.tick_params(axis="x", length=0)
            _finish(axes, label(title) if axes is rows[0] else "")
        _number_entries(rows[-1], labels)
    return chart.svg


def _number_entries(axes: Axes, labels: Sequence[str]) -> None:
    most = 13 if max(map(len, labels)) <= 5 else 4
    ticks = range(0, len(labels), -(-len(labels) // most))
    axes.set_xticks(ticks, [label(labels[k]) for k in ticks])
    axes.set_xlim(-0.5, len(labels) - 0.5)


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0, columnspacing=1.2)


def training(report: Report) -> Markup:
    """The validation regret of every run."""
    chart = Chart("Validation regret after each epoch", 3)
    with chart.drawing() as figure:
        axes = figure.subplots()
        others = "Other runs"
        for curve in sorted(report.curves, key=lambda curve: curve.chosen):
            if curve.chosen:
                axes.plot(
                    curve.regrets, color=POLICY, linewidth=2, label=f"Best run, at rate {curve.rate:.2g}"
                )
                axes.plot(curve.best, curve.regrets[curve.best], "o", color=POLICY, label="Its chosen epoch")
                axes.axhline(curve.regrets[0], color=BASELINE, linestyle="--", label="Start")
            else:
                axes.plot(curve.regrets, color=FAINT, linewidth=1.2, label=others)
                others = ""
        # A run that diverged must not flatten the rest.
        low, high = axes.get_ylim()
        start = max(curve.regrets[0] for curve in report.curves)
        least = min(min(curve.regrets) for curve in report.curves)
        if high > 2 * start > 0:
            axes.set_ylim(max(low, least - 0.1 * start), 2 * start)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.set_xlabel("epoch")
        _finish(axes, "Validation regret")
        _legend(axes)
    return chart.svg


def split(report: Report) -> Markup:
    """The three parts: along the time axis where there is one, and else by size."""
    chart, own = Chart("How the samples were split", 1.35), report.split
    parts = {
        "Training": (own.train, FAINT),
        "Validation": (own.validation, ACTUAL),
        "Test": (own.test, POLICY),
    }
    with chart.drawing() as figure:
        axes, start = figure.subplots(), 0
        for row, (labels, colour) in enumerate(parts.values()):
            at = _along(axes, labels, True) if own.dated else start + np.arange(len(labels))
            if own.dated and own.order != "time":
                axes.vlines(at[:: -(-len(at) // MOST_BARS)], row - 0.3, row + 0.3, colour, linewidth=1)
            else:
                step = np.diff(at).min() if len(at) > 1 else 1
                axes.barh(row, np.ptp(at) + step, 0.6, left=at.min(), color=colour)
            start += len(labels)
        axes.set_yticks(range(len(parts)), list(parts))
        axes.set(ylim=(2.5, -0.5), xmargin=0.01)
    return chart.svg
