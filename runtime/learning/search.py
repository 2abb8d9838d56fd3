"""From least squares to the best forecaster that training finds. It reads no test sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dslc.program import Floats, Indices
from dslc.runtime.learning.descent import Run, Task, descend
from dslc.runtime.learning.domain import Domain
from dslc.runtime.learning.evidence import Curve
from dslc.runtime.learning.forecaster import Forecaster, join, separate
from dslc.runtime.learning.history import History
from dslc.runtime.learning.judge import Judge
from dslc.runtime.learning.networks import Own, Trainable, trainable
from dslc.runtime.learning.regression import regress
from dslc.runtime.learning.verdict import Candidate, verdict

RATES = {"linear": (0.01, 0.03, 0.1), "network": (0.003, 0.01, 0.03), "own": (0.0003, 0.001, 0.003)}
SHARPER = 3.0  # a last run divides the layer's gradient smoothing by this
EPOCHS = 20
PATIENCE = 4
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
        best = int(np.argmin([run.scores[run.best] for run in runs]))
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
        """Try each rate, and then a sharper gradient at the best of them.

        The best of many epochs owes some of its score to chance. So each run also gives the validation
        samples' regrets as a mean over that epoch and the next, which were not picked for theirs.
        """
        settings, usual = self._settings, self._judge.smoothing
        runs: list[Run] = []
        curves: list[Curve] = []
        settled: list[Floats] = []

        def attempt(rate: float, smoothing: float) -> None:
            regrets: list[Floats] = []

            def score(module: Trainable) -> float:
                regrets.append(self._candidate(module).regrets)
                regret = float(regrets[-1].mean())
                self._announce(f"run {len(runs) + 1}, rate {rate:g}: validation regret {regret:.5g}")
                return regret

            self._judge.smoothing = smoothing
            task = Task(self._features, self._gradient, score)
            limits = settings.epochs or EPOCHS, PATIENCE, settings.batch_size, settings.seed
            runs.append(run := descend(start, task, rate, *limits))
            curves.append(Curve(rate, smoothing or None, run.scores, run.best, chosen=False))
            settled.append(np.mean(regrets[run.best : run.best + SETTLING], 0) if run.best else regrets[0])

        for rate in settings.rates or RATES["own" if isinstance(start, Own) else settings.forecaster]:
            attempt(rate, usual)
        if usual:
            attempt(
                min(curves, key=lambda curve: curve.regrets[curve.best]).rate, float(f"{usual / SHARPER:.3g}")
            )
        return runs, curves, settled

    def _gradient(self, outputs: Floats, batch: Indices) -> Floats:
        scaling, domains = self._regression.scaling, self._domains
        values = separate(scaling.restore(outputs), {name: d.lower.shape for name, d in domains.items()})
        forecasts = {name: domain.nearest(values[name]) for name, domain in domains.items()}
        gradients = self._judge.gradients(forecasts, self._train[batch])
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
