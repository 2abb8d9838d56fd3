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
from dslc.runtime.learning.intervals import block_length, resampled_means
from dslc.runtime.learning.judge import Judge
from dslc.runtime.learning.networks import Own, Trainable, trainable
from dslc.runtime.learning.regression import regress
from dslc.runtime.model.surrogate import GRADIENT_SMOOTHING

RATES = {"linear": (0.01, 0.03, 0.1), "network": (0.003, 0.01, 0.03), "own": (0.0003, 0.001, 0.003)}
SHARPER = (1 / 3,)  # times the layer's gradient smoothing, which are tried at the best rate
EPOCHS = 20
PATIENCE = 4
FITTING_RATES = (0.003, 0.03)  # for a forecaster that least squares has no formula for
FITTING_EPOCHS = 100
FITTING_PATIENCE = 8
TOLERATED = 0.01  # the share of samples for which least squares may lead to no decision
ROUNDING = 1e-7  # a saving below this share of the costs is the solver's
CLEARLY = 1.0  # the standard errors by which training must beat least squares


@dataclass(frozen=True)
class Settings:
    forecaster: Any
    rates: tuple[float, ...] | None
    epochs: int | None
    batch_size: int
    seed: int


class Candidate(NamedTuple):
    forecaster: Forecaster
    regrets: Floats  # of the validation samples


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

    def run(self) -> Found:
        start = self._least_squares()
        self._require_decisions(start)
        baseline = self._candidate(start)
        runs, curves = self._through_the_layer(start)
        self._announce("comparing with least squares")
        finalists = [self._candidate(run.module) if run.best else baseline for run in runs]
        best = int(np.argmin([candidate.regrets.mean() for candidate in finalists]))
        curves[best] = replace(curves[best], chosen=True)
        better, reason = self._verdict(baseline, finalists[best])
        return Found(baseline, finalists[best] if better else baseline, reason, curves)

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
        rows = np.append(self._train, self._validation)
        for confined in (False, True):
            self._domains = self._find_domains(confined)
            forecasts = self._forecaster(start)(self._history.features[rows])
            regrets = self._judge.regrets(forecasts, rows, relax=True)
            failed = np.isnan(regrets)
            self._worst = np.max(regrets[~failed], initial=0.0)
            if not failed.any():
                return
        if failed.mean() > TOLERATED:
            raise self._judge.failure({k: v[failed] for k, v in forecasts.items()}, rows[failed], relax=True)

    def _through_the_layer(self, start: Trainable) -> tuple[list[Run], list[Curve]]:
        """Try each rate, and then a sharper gradient at the best of them."""
        settings, layer = self._settings, self._judge.layer
        usual = (
            getattr(layer, "gradient_smoothing", GRADIENT_SMOOTHING) if layer.model.regret_jumps() else 0.0
        )
        runs: list[Run] = []
        curves: list[Curve] = []

        def attempt(rate: float, smoothing: float) -> None:
            def score(module: Trainable) -> float:
                regret = float(self._regrets(self._forecaster(module), relax=True).mean())
                self._announce(f"run {len(runs) + 1}, rate {rate:g}: validation regret {regret:.5g}")
                return regret

            layer.gradient_smoothing = smoothing
            task = Task(self._features, self._gradient, score)
            limits = settings.epochs or EPOCHS, PATIENCE, settings.batch_size, settings.seed
            runs.append(run := descend(start, task, rate, *limits))
            curves.append(Curve(rate, smoothing or None, run.scores, run.best, chosen=False))

        for rate in settings.rates or RATES["own" if isinstance(start, Own) else settings.forecaster]:
            attempt(rate, usual)
        for factor in SHARPER if usual else ():
            attempt(min(curves, key=lambda curve: curve.regrets[curve.best]).rate, factor * usual)
        return runs, curves

    def _verdict(self, baseline: Candidate, best: Candidate) -> tuple[bool, str]:
        savings = baseline.regrets - best.regrets
        saving, regret = savings.mean(), baseline.regrets.mean()
        if saving <= ROUNDING * abs(self._judge.best(self._validation)).mean():
            return (
                False,
                "Least squares was kept: training did not lower its regret on the validation samples.",
            )
        error = resampled_means(savings, block_length(savings, self._history.ordered)).std()
        found = f"{saving / regret:.1%}, with a standard error of {error / regret:.1%}"
        if saving <= CLEARLY * error:
            return False, (
                f"Least squares was kept: training lowered its regret on the validation samples by {found}, "
                "which may be chance."
            )
        return True, f"Training lowered the regret of least squares on the validation samples by {found}."

    def _gradient(self, outputs: Floats, batch: Indices) -> Floats:
        scaling, domains = self._regression.scaling, self._domains
        values = separate(scaling.restore(outputs), {name: d.lower.shape for name, d in domains.items()})
        forecasts = {name: domain.nearest(values[name]) for name, domain in domains.items()}
        gradients = self._judge.gradients(forecasts, self._train[batch])
        inwards = {name: domain.inwards(values[name], gradients[name]) for name, domain in domains.items()}
        return scaling.scale * join(inwards, outputs.shape[1])

    def _candidate(self, module: Trainable) -> Candidate:
        forecaster = self._forecaster(module)
        return Candidate(forecaster, self._regrets(forecaster, relax=False))

    def _regrets(self, forecaster: Forecaster, relax: bool) -> Floats:
        """On the validation samples. A failure counts as the worst regret that least squares has on any."""
        forecasts = forecaster(self._history.features[self._validation])
        if not all(np.isfinite(values).all() for values in forecasts.values()):
            return np.full(len(self._validation), self._worst)
        regrets = self._judge.regrets(forecasts, self._validation, relax)
        return np.nan_to_num(regrets, nan=np.nanmax(regrets, initial=self._worst)).clip(0.0)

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
