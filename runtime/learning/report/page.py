"""The page's figures, from a report. `page.html` holds its words, and escapes all that it is given."""

import os
from collections.abc import Callable, Mapping, Sequence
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

Values = Mapping[str, list[float]]
Draw = Callable[[str, Sequence[str], charts.Series], Markup]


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
        forecasts=_forecasts(report),
        plan=_plans(report),
        reading=reading,
        warnings=warnings,
    )


def _forecasts(report: Report) -> list[Panel]:
    example = report.example
    return _panels(report, example.forecast, example.least_squares, ("Actual", example.actual), charts.lines)


def _plans(report: Report) -> list[Panel]:
    example = report.example
    best = "Perfect foresight", example.perfect_plan
    plan = {name: own for name, own in example.plan.items() if name in report.commit or not report.commit}
    return _panels(report, plan, example.least_squares_plan, best, charts.strips)


def _panels(
    report: Report, policy: Values, baseline: Values, truth: tuple[str, Values], in_time: Draw
) -> list[Panel]:
    sources = {"Policy": (policy, charts.POLICY), "Least squares": (baseline, charts.BASELINE)}
    sources[truth[0]] = truth[1], charts.ACTUAL
    if report.kept_least_squares:
        del sources["Least squares"]
    panels = []
    for k, name in enumerate(policy):
        labels = report.example.labels[name]
        values = np.array([own[name] for own, _ in sources.values()], float)
        values[abs(values) <= DUST * max(abs(values).max(initial=0), 1e-3)] = 0
        series = {key: (own, colour) for own, (key, (_, colour)) in zip(values, sources.items())}
        draw = _drawing(labels, in_time) if k < MOST_CHARTS else None
        shown = (
            np.arange(len(labels)) if draw or len(labels) <= MOST_BARS else np.flatnonzero(values.any(axis=0))
        )
        rows = [(labels[at] or name, values[:, at].tolist()) for at in shown[:MOST_ROWS]]
        chart = draw(name, labels, series) if draw else None
        panels.append(Panel(name, chart, list(series), rows, len(labels) - len(rows)))
    return panels


def _drawing(labels: Sequence[str], in_time: Draw) -> Draw | None:
    """The chart that suits these entries, if any does."""
    if len(labels) > FEW and all(text.isdigit() or is_moment(text) for text in labels):
        return in_time
    return charts.bars if 1 < len(labels) <= MOST_BARS else None
