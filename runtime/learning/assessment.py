"""The one look at the test samples, which comes after every choice has been made."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from dslc.program import Floats, Indices, Variable
from dslc.program.names import entry_labels
from dslc.runtime.learning.evidence import Example, Outcome, Saving, Split
from dslc.runtime.learning.history import History
from dslc.runtime.learning.intervals import CONFIDENCE, block_length, interval
from dslc.runtime.learning.judge import Judge
from dslc.runtime.learning.verdict import Candidate


@dataclass(frozen=True)
class Assessment:
    """Fields of a `Report`."""

    split: Split
    trained: Outcome
    least_squares: Outcome
    perfect: list[float]
    saving: Saving
    example: Example


def assess(judge: Judge, history: History, chosen: Candidate, baseline: Candidate) -> Assessment:
    parts = history.parts
    rows = parts.test
    sign = -1.0 if judge.layer.program.maximise else 1.0
    best = judge.best(rows)
    forecasts = [candidate.forecaster(history.features[rows]) for candidate in (chosen, baseline)]
    costs = judge.costs(forecasts[0], rows)
    baseline_costs = costs if chosen is baseline else judge.costs(forecasts[1], rows)
    scored = np.flatnonzero(~np.isnan(costs + baseline_costs))
    if not len(scored):
        raise judge.failure(forecasts[1], rows, relax=False)

    def outcome(candidate: Candidate, forecast: Mapping[str, Floats], costs: Floats) -> Outcome:
        regrets = (costs - best)[scored].clip(0.0)  # below 0 is the solver's rounding
        return Outcome(
            costs=[None if np.isnan(cost) else sign * cost for cost in costs.tolist()],
            regret=float(regrets.mean()),
            median_regret=float(np.median(regrets)),
            validation_regret=float(candidate.regrets.mean()),
            errors={
                name: float(np.sqrt(np.mean((values - history.targets[name][rows]) ** 2)))
                for name, values in forecast.items()
            },
        )

    least_squares = outcome(baseline, forecasts[1], baseline_costs)
    savings = (baseline_costs - costs)[scored]
    block = block_length(savings, history.ordered)
    low, high = interval(savings, block) or (None, None)
    mean = float(savings.mean())
    last = scored[-1]
    return Assessment(
        split=Split(parts.order, history.dated, *([history.labels[at] for at in part] for part in parts[:3])),
        trained=outcome(chosen, forecasts[0], costs),
        least_squares=least_squares,
        perfect=(sign * best).tolist(),
        saving=Saving(mean, low, high, CONFIDENCE, block, mean / (least_squares.regret or np.inf)),
        example=_example(
            judge, history, rows[last], *({k: v[last] for k, v in f.items()} for f in forecasts)
        ),
    )


def _example(
    judge: Judge, history: History, row: Indices, forecast: dict[str, Floats], baseline: dict[str, Floats]
) -> Example:
    layer = judge.layer
    results = layer.pipeline.results
    actual = history.actual(row)

    def flat(values: Mapping[str, Floats]) -> dict[str, list[float]]:
        return {name: values[name].ravel().tolist() for name in forecast}

    @torch.no_grad()
    def plan(values: Mapping[str, Floats], exact: bool = False) -> dict[str, list[float]]:
        given = actual | dict(values)
        decision = layer.solve(**given).values if exact else layer(**given)
        parts = zip(results.outputs, results.unpack(decision))
        return {variable.name: part.ravel().tolist() for variable, part in parts}

    predicted = [Variable(p.name, p.shape, p.labels) for p in layer.program.parameters if p.name in forecast]
    with judge.failing("nearest" if judge.nearest else "nan"):
        return Example(
            sample=history.labels[row],
            labels={item.name: entry_labels(item) for item in predicted + results.outputs},
            actual=flat(actual),
            forecast=flat(forecast),
            least_squares=flat(baseline),
            plan=plan(forecast),
            least_squares_plan=plan(baseline),
            perfect_plan=plan({}, exact=True),
        )
