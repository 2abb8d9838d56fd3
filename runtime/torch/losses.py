"""Regret, and two convex losses that stand in for it.

f(w, p) is the objective as a cost, so the negative of one that is maximised, and w(p) minimises it.
"""

from math import log
from typing import Any

import torch
from torch import Tensor

from dslc.errors import InputError
from dslc.program import is_linear
from dslc.runtime.model.hsd import require_path
from dslc.runtime.model.recourse import IN_A_CONSTRAINT, NAME_THE_COMMITTED
from dslc.runtime.model.settings import Number
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.pair import Pair

FENCHEL_YOUNG_SMOOTHING = 0.3  # the default for an LP
NOISE = 1e-10  # an objective below this share of 1, or of parameters that are smaller, counts as 0
AT_A_VERTEX = log(1e6)  # the barrier is infinite there, and counts as if each slack had shrunk a millionfold


def regret(
    layer: Layer,
    predicted: Any,
    true: Any,
    *,
    optimum: Any = None,
    relative: bool = False,
    commit: Any = None,
) -> Tensor:
    """How much worse than the best the exact decision for `predicted` is under `true`, for each instance.

    A linear cost gets a smoothed gradient, whose mean is 0 where the prediction is the true costs' mean.

    Args:
        layer: Any compiled model. Its mode and its target do not matter, and integers are kept.
        predicted: A tensor, or for several parameters a tuple or a dict.
        true: Likewise. Without `commit`, a parameter of a constraint must be the same in both.
        optimum: The decision for `true`, if `layer.solve` found it beforehand.
        relative: Divide by the size of the best objective.
        commit: The variables that are decided on `predicted`. The others are solved again under `true`.
    """
    pair = Pair(layer, predicted, true, optimum, commit)
    if commit is None:
        constraining = (i for i, parameter in enumerate(layer.program.parameters) if parameter.constrains)
        pair.require_equal(constraining, IN_A_CONSTRAINT, f", unless you {NAME_THE_COMMITTED}")
    best = pair.cost(pair.true, pair.optimum(relax=False))
    excess = pair.cost_of_prediction() - best
    if relative:
        theta = pair.theta(pair.true).detach()
        noise = NOISE * torch.nn.functional.pad(theta.abs(), (0, 1)).amax(1).clamp(max=1.0)
        vanishes = best.abs() <= noise  # a ratio would be one of rounding errors
        certain = torch.where(excess > noise, torch.inf, 0.0 * excess)
        excess = torch.where(
            vanishes, certain, excess / torch.where(vanishes | excess.isnan(), 1.0, best.abs())
        )
    return pair.result(excess)


def realised_cost(
    layer: Layer, predicted: Any, true: Any, commit: Any, *, relax: bool, nearest: bool, exact: bool = True
) -> Tensor:
    """The first of the two terms of `regret`, which trusts that the constraints allow the comparison.

    Args:
        relax: Drop integrality.
        nearest: With `commit`, a forecast that is infeasible gives its nearest decision.
        exact: The decision is the optimum. Otherwise it is what a call of the layer gives.
    """
    pair = Pair(layer, predicted, true, None, commit, nearest)
    return pair.result(pair.cost_of_prediction(relax) if exact else pair.cost_of_call())


def spo_plus(layer: Layer, predicted: Any, true: Any, *, optimum: Any = None, relax: bool = False) -> Tensor:
    """Elmachtoub and Grigas' bound on regret, which is convex in the costs. It takes one exact solve.

    With the costs c of `true` and d of `predicted`, it is the regret of w(c) under 2d - c.
    `relax` drops integrality from its solves, which is much faster. The rest is as for `regret`.
    """
    pair = Pair(layer, predicted, true, optimum)
    pair.require_costs("spo_plus")
    tilted = pair.theta(pair.true).lerp(pair.theta(pair.predicted), 2.0)
    best = pair.optimum(relax, detached=True)
    rival = pair.solve(tilted.detach(), relax)
    if pair.is_plain:
        return pair.result(pair.linear_gap(tilted, best, rival))
    predicted_gap, true_gap = (pair.cost(p, best) - pair.cost(p, rival) for p in (pair.predicted, pair.true))
    return pair.result(2 * predicted_gap - true_gap)


def fenchel_young(
    layer: Layer, predicted: Any, true: Any = None, *, optimum: Any = None, smoothing: float | None = None
) -> Tensor:
    """A loss whose gradient in the costs is the true optimum less a smoothed decision for `predicted`.

    That decision is on the central path, at a barrier weight of `smoothing` times the size of the true
    costs. So the size of the predictions says how sure they are. `true` may be left out if `optimum` is
    given, to learn from decisions alone, and the predictions' own size then sets the weight. `smoothing`
    defaults to the layer's, or where that has none, to 0.3 for a linear model and 0 for any other.
    With cones it can only be 0.
    """
    if true is None and optimum is None:
        raise InputError("fenchel_young needs the `true` parameters, or their `optimum`")
    pair = Pair(layer, predicted, predicted if true is None else true, optimum)
    form = layer.program.form
    pair.require_costs("fenchel_young")
    if smoothing is None:
        usual = getattr(layer, "smoothing", 0.0) or (FENCHEL_YOUNG_SMOOTHING if is_linear(form) else 0.0)
        smoothing = 0.0 if form.cones.entries else usual
    if smoothing := Number().named("smoothing").check(smoothing):
        require_path(layer.program, f"fenchel_young's `smoothing={smoothing:g}`")
    bounds = len(form.bounds.columns)
    best = pair.optimum(relax=False, detached=True)
    theta = pair.theta(pair.predicted).detach()
    if smoothing and bounds:
        rival, mu, rise = pair.smooth(theta, smoothing)
        barrier_gap = mu * (bounds * AT_A_VERTEX - rise)
    else:
        rival = pair.solve(theta, relax=True)
        barrier_gap = theta.new_zeros(())
    return pair.result(pair.cost(pair.predicted, best) - pair.cost(pair.predicted, rival) + barrier_gap)
