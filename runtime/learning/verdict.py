"""Whether the validation samples clearly favour a trained forecaster over least squares."""

from typing import NamedTuple

import numpy as np

from dslc.program import Floats
from dslc.runtime.learning.forecaster import Forecaster
from dslc.runtime.learning.history import History
from dslc.runtime.learning.intervals import standard_error
from dslc.runtime.learning.judge import Judge

CLEARLY = 1.0  # the standard errors by which training must save, as in the usual rule for choosing a model
DECISIVE = 3.0  # with this many either way, the rest of the samples need no integer search
FIRST_LOOK = 100  # samples
ROUNDING = 1e-7  # a saving below this share of the costs is the solver's
KEPT = "Least squares was kept:"


class Candidate(NamedTuple):
    forecaster: Forecaster
    regrets: Floats  # of the validation samples, in the relaxation


def verdict(judge: Judge, history: History, baseline: Candidate, trained: Candidate) -> tuple[bool, str]:
    """And a sentence that says why. The saving must be clear in the relaxation, and in the real decisions."""
    rounding = ROUNDING * abs(judge.best(history.parts.validation, relax=True)).mean()
    savings = baseline.regrets - trained.regrets
    if savings.mean() <= rounding:
        return False, f"{KEPT} training brought no lasting fall in its regret on the validation samples."
    share, error = (
        np.array([savings.mean(), standard_error(savings, history.ordered)]) / baseline.regrets.mean()
    )
    relaxed = "relaxed " * judge.layer.model.has_integers
    found = f"on the validation samples by {share:.1%}, with a standard error of {error:.1%}"
    if share <= CLEARLY * error + rounding / baseline.regrets.mean():  # one sample's saving equals its error
        return False, f"{KEPT} training lowered its {relaxed}regret {found}, which may be chance."
    if judge.relaxation_differs and not _holds_for_decisions(judge, history, baseline, trained, rounding):
        return False, (
            f"{KEPT} training lowered its {relaxed}regret {found}, "
            "but the layer's own decisions were not clearly better."
        )
    return True, f"Training lowered the {relaxed}regret of least squares {found}."


def _holds_for_decisions(
    judge: Judge, history: History, baseline: Candidate, trained: Candidate, rounding: float
) -> bool:
    """It looks at evenly spaced samples, and at twice as many for as long as they leave it open."""
    rows = history.parts.validation
    costs = np.zeros((2, len(rows)))
    seen = np.zeros(len(rows), bool)
    stride = 1 << max(len(rows) // FIRST_LOOK, 1).bit_length() - 1
    while True:
        new = ~seen & (np.arange(len(rows)) % stride == 0)
        for own, candidate in zip(costs, (baseline, trained)):
            own[new] = judge.costs(candidate.forecaster(history.features[rows[new]]), rows[new])
        seen |= new
        failed = np.isnan(costs[:, seen])
        savings = np.nan_to_num(costs[0, seen] - costs[1, seen])
        savings += max(abs(savings).max(), baseline.regrets.max()) * (1.0 * failed[0] - failed[1])
        error = standard_error(savings, history.ordered)
        if stride == 1 or abs(savings.mean()) > DECISIVE * error + rounding:
            return bool(savings.mean() > CLEARLY * error + rounding)
        stride //= 2
