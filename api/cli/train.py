"""`dslc train`"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import accounted, check_names, open_model, parameter_sources
from dslc.errors import DataWarning, Error
from dslc.sources import SAVED

if TYPE_CHECKING:
    from dslc.runtime.learning.evidence import Report


def _split(text: str) -> tuple[float, ...]:
    parts = re.split("[,/]", text)
    if len(parts) != 3:
        raise click.BadParameter("write three shares or counts, as in 60%,20%,20% or 500,100,100")
    if all(part.strip().isdigit() for part in parts):
        counts = tuple(map(int, parts))
        return tuple(count / 100 for count in counts) if sum(counts) == 100 else counts
    return tuple(options.share(part.strip()) for part in parts)


def _clock(text: str) -> float:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text.strip())):
        raise click.BadParameter("write a time of day, as in 06:00")
    return 3600 * int(match[1]) + 60 * int(match[2])


def _words(texts: Sequence[str]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def _headings(predict: Sequence[str]) -> dict[str, str]:
    """The heading of each parameter that is forecast."""
    headings: dict[str, str] = {}
    for name, text in map(options.split, predict):
        headings |= {name: text} if name else {word: word for word in _words([text])}
    if not headings:
        raise click.BadParameter("name a parameter of the model", param_hint="--predict")
    return headings


@click.command(epilog=options.MODEL_HELP)
@options.model
@click.argument("history", type=options.FILE)
@click.option(
    "--predict",
    metavar="NAME[=COLUMN]",
    multiple=True,
    required=True,
    help="A parameter to forecast, and its column if that has another name. Commas join several.",
)
@options.output("Save the policy as .safetensors, for `dslc decide`.")
@click.option("--report", type=options.FILE, metavar="FILE", help="Write the results as an .html page.")
@options.as_json
@click.option(
    "--commit",
    metavar="NAME",
    multiple=True,
    help="A variable that is fixed before the outcome is known. A forecast in a constraint needs it.",
)
@options.param
@options.define
@options.data
@options.ignore
@click.option("--category", metavar="COLUMN", multiple=True, help="Take a column's numbers as names.")
@click.option(
    "--shared/--separate", default=None, help="One set of weights for all entries, or one for each."
)
@click.option("--start", type=_clock, metavar="HH:MM", help="The time of day of the model's first step.")
@click.option("--forecaster", type=click.Choice(["linear", "network"]), help="Linear by default.")
@click.option(
    "--split",
    type=_split,
    metavar="A,B,C",
    help="Shares or counts that train, validate and test: 60%,20%,20%.",
)
@click.option("--shuffle", is_flag=True, help="Draw the split at random, for samples that have no order.")
@click.option("--epochs", type=options.COUNT, metavar="N", help="The most passes over the training samples.")
@click.option("--rate", type=float, help="The learning rate. By default validation chooses it.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="0 by default.")
def train(
    model: str,
    history: Path,
    predict: Sequence[str],
    output: Path | None,
    report: Path | None,
    as_json: bool,
    commit: Sequence[str],
    param: Sequence[str],
    define: Sequence[str],
    data: Sequence[str],
    ignore: Sequence[str],
    category: Sequence[str],
    shared: bool | None,
    start: float | None,
    **settings: Any,
) -> None:
    """Learn a forecast whose decisions cost less.

    HISTORY is a table with a row for each time or entry, which has the features and the values that came
    true. The forecast starts as least squares, and is trained through the model. The last samples are held
    out to compare the two. To tune a ProjectNet instead, use `dslc fit`.

    \b
    Examples:
      dslc train battery.dsl history.csv --predict price -o policy.safetensors --report report.html
      dslc train battery.dsl history.csv --predict price --ignore sky --param initial=0 --json
    """
    if output:
        terminal.check_output(output, SAVED)
        terminal.check_apart(output, model)
    if report:
        terminal.check_output(report, ".html", ".htm", option="--report")
    opened = open_model(model, define, data)
    headings = _headings(predict)
    check_names(headings, [parameter.name for parameter in opened.program.parameters], "parameter")
    check_names(_words(commit), [variable.name for variable in opened.program.variables], "variable")

    import dslc
    from dslc.cli.known import known_values, require
    from dslc.data.history.past import read_history
    from dslc.data.history.steps import open_table, targets_of

    predicted = list(headings)
    with accounted(opened.names) as (_, account):
        sources = parameter_sources(opened, param)
        table = open_table(history, headings[predicted[0]])
        past = read_history(
            table,
            *targets_of(opened.program.parameters, predicted),
            headings=headings,
            ignored=ignore,
            categories=category,
            shared=shared,
            start=start,
        )
        known = known_values(opened, predicted, sources, past, table.origin)
    needed = [p.name for p in opened.program.parameters if p.default is None and p.name not in predicted]
    require(needed, known, table.origin, ", or forecast it with `--predict {}`")
    for warning in past.warnings:
        terminal.warn(f"{warning}: leave it out with --ignore")

    targets = {name: past.values[name] for name in predicted}
    settings = options.given(known=known, commit=_words(commit) or None, **settings)
    with _in_the_words_of_the_command(), catch_warnings(action="ignore", category=DataWarning):
        policy = dslc.train(opened.layer(), past.features, targets, **settings)
    assert policy.encoding is not None
    policy.layout = past.layout.narrowed(policy.encoding.used)

    with ExitStack() as files:  # neither is replaced until both are written
        if output:
            policy.save(files.enter_context(terminal.writing(output)))
        if report:
            from dslc.runtime.learning.report import page

            page.write(policy.report, files.enter_context(terminal.writing(report)), account, past.warnings)
    if as_json:
        terminal.say_json(_summary(policy.report, past.warnings))
        return
    terminal.say(str(policy.report))
    if output or report:
        terminal.say(f"wrote {' and '.join(str(path) for path in (output, report) if path)}")


@contextmanager
def _in_the_words_of_the_command() -> Iterator[None]:
    """Name options where an error of `dslc.train` names its arguments."""
    try:
        yield
    except Error as error:
        text = re.sub(r"commit=\[.*?\]", "--commit NAME", str(error))
        raise Error(re.sub(r"`(commit|split|shuffle|rate|epochs|seed)`", r"--\1", text)) from error


def _summary(report: Report, warnings: Sequence[str]) -> dict[str, object]:
    split, trained, baseline = report.split, report.trained, report.least_squares

    def part(labels: Sequence[str]) -> dict[str, object]:
        return {"samples": len(labels), "first": labels[0], "last": labels[-1]}

    return {
        "kept_least_squares": report.kept_least_squares,
        "reason": report.reason,
        "train": part(split.train),
        "validation": part(split.validation)
        | {"trained": trained.validation_regret, "least_squares": baseline.validation_regret},
        "test": part(split.test) | {"trained": trained.regret, "least_squares": baseline.regret},
        "saving": asdict(report.saving) | {"significant": report.saving.significant},
        "failures": {"trained": trained.failures, "least_squares": baseline.failures},
        "warnings": [*warnings, *filter(None, [report.doubt])],
    }
