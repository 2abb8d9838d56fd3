"""The page's figures, from a report. `page.html` holds its words, and escapes all that it is given."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

import jinja2
import numpy as np
from markupsafe import Markup

from dslc.data.moments import is_moment
from dslc.errors import InputError
from dslc.files import replacing
from dslc.runtime.learning.evidence import Report
from dslc.runtime.learning.report import charts, wording

FEW = 6  # entries that read better as bars, even if they are steps in time
MOST_BARS = 24
MOST_ROWS = 200  # of a table of entries
MOST_CHARTS = 6  # for the parameters, and for the variables
DUST = 1e-9  # of the largest entry; what a solver leaves of a zero


@dataclass(frozen=True)
class Panel:
    """One parameter or variable of the sample plan."""

    name: str
    chart: Markup | None
    headings: list[str]
    rows: list[tuple[str, list[float]]]
    omitted: int  # entries that have no row


def write(
    report: Report,
    path: str | os.PathLike[str],
    reading: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> None:
    page = render(report, reading, warnings)
    try:
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def render(
    report: Report,
    reading: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> str:
    """`reading` says how the files were read, and `warnings` what is suspect in them."""
    costs = np.array([report.trained.costs, report.least_squares.costs, report.perfect], float)
    saved = (costs[1] - costs[0]) * (-1 if report.maximise else 1)
    scored = ~np.isnan(saved)
    same = abs(saved) <= DUST * abs(costs[2])
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "number": wording.number,
        "sample": partial(wording.sample, dated=report.split.dated),
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        report=report,
        saving=report.saving,
        split=report.split,
        costs=costs[:, scored].mean(axis=1).tolist() if scored.any() else [None] * 3,
        scored=int(scored.sum()),
        total=float(np.nansum(saved)),
        better=int(((saved > 0) & ~same).sum()),
        worse=int(((saved < 0) & ~same).sum()),
        regrets=charts.regrets(report),
        savings=None if report.kept_least_squares else charts.savings(report, saved),
        training=charts.training(report) if report.curves else None,
        parts=charts.split(report),
        forecasts=list(_forecasts(report)),
        plan=list(_plan(report)),
        reading=reading,
        warnings=warnings,
    )


def _forecasts(report: Report) -> Iterator[Panel]:
    example = report.example
    for k, name in enumerate(report.predicted):
        series = {
            "Policy": (example.forecast[name], charts.POLICY),
            "Least squares": (example.least_squares[name], charts.BASELINE),
            "Actual": (example.actual[name], charts.ACTUAL),
        }
        if report.kept_least_squares:
            del series["Least squares"]
        yield _panel(name, example.labels[name], series, k < MOST_CHARTS)


def _plan(report: Report) -> Iterator[Panel]:
    example = report.example
    for k, name in enumerate(example.plan):
        series = {
            "Policy": (example.plan[name], charts.POLICY),
            "Least squares": (example.least_squares_plan[name], charts.BASELINE),
            "Perfect foresight": (example.perfect_plan[name], charts.ACTUAL),
        }
        if report.kept_least_squares:
            del series["Least squares"]
        yield _panel(name, example.labels[name], series, k < MOST_CHARTS, filled=True)


def _panel(
    name: str,
    labels: list[str],
    series: Mapping[str, tuple[list[float], str]],
    drawn: bool,
    filled: bool = False,
) -> Panel:
    values = np.array([own for own, _ in series.values()], float)
    values[abs(values) <= DUST * max(abs(values).max(initial=0), 1e-3)] = 0
    steps = len(labels) > FEW and all(text.isdigit() or is_moment(text) for text in labels)
    chart = None
    if drawn and len(labels) > 1 and (steps or len(labels) <= MOST_BARS):
        cleaned = {key: (own.tolist(), colour) for own, (key, (_, colour)) in zip(values, series.items())}
        chart = charts.entries(name, labels, cleaned, steps, filled)
    shown = (
        np.arange(len(labels)) if chart or len(labels) <= MOST_BARS else np.flatnonzero(values.any(axis=0))
    )
    rows = [(labels[k] or name, values[:, k].tolist()) for k in shown[:MOST_ROWS]]
    return Panel(name, chart, list(series), rows, len(labels) - len(rows))
