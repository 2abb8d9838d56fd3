"""From least squares to the best forecaster that training finds. It reads no test sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dslc.program import Floats, Indices
from dslc.runtime.learning.descent import Run, Task, descend
from dslc.runtime.learning.domain import Domain
from dslc.runtime.learning.evidence import Curve
from dslc.runtime.learning.forecaster import Forecaster, join, separate
from dslc.runtime.learning.history import History
from dslc.runtime.learning.intervals import standard_error
from dslc.runtime.learning.judge import Judge
from dslc.runtime.learning.networks import Own, Trainable, trainable
from dslc.runtime.learning.regression import regress
from dslc.runtime.learning.verdict import CLEARLY, Candidate, verdict

RATES = {"linear": (0.01, 0.03, 0.1), "network": (0.003, 0.01, 0.03), "own": (0.0003, 0.001, 0.003)}
SHARPER = 3.0  # one run divides the layer's gradient smoothing by this
EPOCHS = 20
PATIENCE = 4
FEW = 200  # validation samples
SETTLING = 3  # epochs, from the best on, that are compared with least squares
FITTING_RATES = (0.003, 0.03)  # for a forecaster that least squares has no formula for
FITTING_EPOCHS = 100
FITTING_PATIENCE = 8
TOLERATED = 0.01  # the share of samples for which least squares may lead to no decision


@dataclass(frozen=True)
class Settings:
    forecaster: Any
    rates: tuple[float, ...] | None
    epochs: int | None
    batch_size: int
    seed: int


class Found(NamedTuple):
    baseline: Candidate
    chosen: Candidate  # the baseline itself, if that is kept
    reason: str
    curves: list[Curve]


class Search:
    """`announce` is told what is being done, once an epoch."""

    def __init__(
        self, judge: Judge, history: History, settings: Settings, announce: Callable[[str], None]
    ) -> None:
        self._judge = judge
        self._history = history
        self._settings = settings
        self._announce = announce
        self._train, self._validation = history.parts.train, history.parts.validation
        features = history.features[self._train]
        self._regression = regress(features, self._outputs(self._train))
        self._features = self._regression.scaling.standardise(features)
        self._domains = self._find_domains(confined=False)
        self._worst = 0.0
        self._relax = True  # whether the relaxation scores the epochs

    def run(self) -> Found:
        start = self._least_squares()
        self._require_decisions(start)
        runs, curves, settled = self._through_the_layer(start)
        best = self._leader(curves, settled)
        curves[best] = replace(curves[best], chosen=True)
        self._announce("comparing with least squares")
        baseline, trained = self._candidate(start), self._candidate(runs[best].module)
        better, reason = verdict(
            self._judge, self._history, baseline, trained._replace(regrets=settled[best])
        )
        return Found(baseline, trained if better else baseline, reason, curves)

    def _least_squares(self) -> Trainable:
        """The same forecaster, fitted to the realised values."""
        settings, scaling = self._settings, self._regression.scaling
        start = trainable(settings.forecaster, self._regression, self._history.by_entry)
        if settings.forecaster == "linear":
            return start
        wanted, held_out = self._outputs(self._train), self._outputs(self._validation)
        features = self._history.features[self._validation]
        # Each parameter counts alike, whatever its unit.
        sizes = separate(np.broadcast_to(scaling.scale**2, wanted[:1].shape), self._forecaster(start).shapes)
        weights = join(
            {k: np.full(v.shape, 1 / (v.mean() or 1.0)) for k, v in sizes.items()}, wanted.shape[1]
        )

        def gradient(outputs: Floats, batch: Indices) -> Floats:
            return weights * scaling.scale * (scaling.restore(outputs) - wanted[batch])

        def score(module: Trainable) -> float:
            self._announce("fitting least squares")
            return float(np.mean(weights * (self._forecaster(module).outputs(features) - held_out) ** 2))

        task = Task(self._features, gradient, score)
        limits = FITTING_EPOCHS, FITTING_PATIENCE, settings.batch_size, settings.seed
        runs = [descend(start, task, rate, *limits) for rate in FITTING_RATES]
        return min(runs, key=lambda run: run.scores[run.best]).module

    def _require_decisions(self, start: Trainable) -> None:
        """Least squares must lead to a decision, if need be once its forecasts keep to the range seen."""
        judge = self._judge
        rows = np.append(self._train, self._validation)
        # A fractional plan may lack a recourse that the integer one has.
        trials = [(True, False), (True, True)] + [(False, False), (False, True)] * judge.has_integer_recourse
        for self._relax, confined in trials:
            self._domains = self._find_domains(confined)
            forecasts = self._forecaster(start)(self._history.features[rows])
            regrets = judge.regrets(forecasts, rows, self._relax)
            failed = np.isnan(regrets)
            self._worst = np.max(regrets[~failed], initial=0.0)
            if failed.mean() <= (TOLERATED if confined else 0.0):
                return
        raise judge.failure({k: v[failed] for k, v in forecasts.items()}, rows[failed], self._relax)

    def _through_the_layer(self, start: Trainable) -> tuple[list[Run], list[Curve], list[Floats]]:
        """Try each rate. For costs, then vary the best run so far: a sharper gradient, and a clipped one.

        The best of many epochs owes some of its score to chance. So each run also gives the validation
        samples' regrets as a mean over that epoch and the next, which were not picked for theirs.
        """
        settings, usual = self._settings, self._judge.smoothing
        runs: list[Run] = []
        curves: list[Curve] = []
        settled: list[Floats] = []

        def attempt(rate: float, smoothing: float, clipped: bool = False) -> None:
            regrets: list[Floats] = []

            def score(module: Trainable) -> float:
                regrets.append(self._candidate(module).regrets)
                regret = float(regrets[-1].mean())
                self._announce(f"run {len(runs) + 1}, rate {rate:g}: validation regret {regret:.5g}")
                return regret

            self._judge.smoothing = smoothing
            task = Task(self._features, partial(self._gradient, clipped=clipped), score)
            limits = settings.epochs or EPOCHS, PATIENCE, settings.batch_size, settings.seed
            runs.append(run := descend(start, task, rate, *limits))
            curves.append(Curve(rate, smoothing or None, run.scores, run.best, chosen=False, clipped=clipped))
            settled.append(np.mean(regrets[run.best : run.best + SETTLING], 0) if run.best else regrets[0])

        def leader() -> Curve:
            return curves[self._leader(curves, settled)]

        rates = RATES["own" if isinstance(start, Own) else settings.forecaster]
        # Forecasts that matter only to integer decisions are the last to settle, and the relaxation's regret
        # does not show them. So it would choose the lowest rate wrongly.
        for rate in settings.rates or rates[self._judge.layer.model.has_integers :]:
            attempt(rate, usual)
        if usual:
            attempt(leader().rate, float(f"{usual / SHARPER:.3g}"))
            attempt(leader().rate, leader().smoothing or usual, clipped=True)
        return runs, curves, settled

    def _leader(self, curves: list[Curve], settled: list[Floats]) -> int:
        """The best run. Among few samples that is mostly the luckiest, so a later one must win clearly."""
        if len(self._validation) >= FEW:
            return int(np.argmin([curve.regrets[curve.best] for curve in curves]))
        leader = 0
        for at, regrets in enumerate(settled):
            savings = settled[leader] - regrets
            if savings.mean() > CLEARLY * standard_error(savings, self._history.ordered):
                leader = at
        return leader

    def _gradient(self, outputs: Floats, batch: Indices, clipped: bool = False) -> Floats:
        scaling, domains = self._regression.scaling, self._domains
        values = separate(scaling.restore(outputs), {name: d.lower.shape for name, d in domains.items()})
        forecasts = {name: domain.nearest(values[name]) for name, domain in domains.items()}
        gradients = self._judge.gradients(forecasts, self._train[batch])
        if clipped:
            gradients = {name: _clip_to_median(gradient) for name, gradient in gradients.items()}
        inwards = {name: domain.inwards(values[name], gradients[name]) for name, domain in domains.items()}
        return scaling.scale * join(inwards, outputs.shape[1])

    def _candidate(self, module: Trainable) -> Candidate:
        """A sample that fails counts as the worst regret that least squares has on any."""
        forecaster = self._forecaster(module)
        forecasts = forecaster(self._history.features[self._validation])
        regrets = self._judge.regrets(forecasts, self._validation, self._relax)
        charged = np.nan_to_num(regrets, nan=np.nanmax(regrets, initial=self._worst))
        return Candidate(forecaster, charged.clip(0.0))

    def _forecaster(self, module: Trainable) -> Forecaster:
        own = module.on_arrays if isinstance(module, Own) else None
        return Forecaster(self._regression.scaling, module.export(), self._domains, own)

    def _outputs(self, rows: Indices) -> Floats:
        history = self._history
        return join(
            {name: values[rows] for name, values in history.targets.items()}, history.features.shape[1]
        )

    def _find_domains(self, confined: bool) -> dict[str, Domain]:
        program, targets = self._judge.layer.program, self._history.targets
        return {
            parameter.name: Domain.of(program, parameter, targets[parameter.name][self._train], confined)
            for parameter in program.parameters
            if parameter.name in targets
        }


def _clip_to_median(gradients: Floats) -> Floats:
    """No sample's gradient is longer than the median. That is biased, but far steadier under heavy tails."""
    norms = np.sqrt((gradients**2).sum(tuple(range(1, gradients.ndim)), keepdims=True))
    median = np.median(norms[norms > 0]) if norms.any() else 1.0
    return gradients * (median / np.maximum(norms, median))
