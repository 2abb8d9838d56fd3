"""`Report`: what training did and how the policy fared, as plain data that is saved with the policy.

A cost is the objective as the model states it, under the realised values. A regret or a saving is positive in
the same direction whether the model minimises or maximises.
"""

import json
import os
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import Any, Literal, Self

NEGLIGIBLE = 1e-6  # a regret or an error below this share of the values is rounding


@dataclass(frozen=True)
class Split:
    """The labels of each part's samples. Times are in ISO 8601, and unlabelled samples have their positions.

    The parts follow each other in "time" or in the order of the "rows", or were "shuffled", or "given".
    """

    order: Literal["time", "rows", "shuffled", "given"]
    dated: bool
    train: list[str]
    validation: list[str]
    test: list[str]


@dataclass(frozen=True)
class Outcome:
    """How one forecaster fared. Its regrets are over the test samples that both have costs for."""

    costs: list[float | None]  # of each test sample, or None where the forecast led to no usable decision
    regret: float
    median_regret: float
    validation_regret: float  # as in the curves
    errors: dict[str, float]  # each parameter's root mean squared error on the test samples

    @property
    def failures(self) -> int:
        return self.costs.count(None)


@dataclass(frozen=True)
class Saving:
    """The mean regret of least squares less the policy's, for each test sample, with an interval."""

    mean: float
    low: float | None  # None if there are too few test samples for an interval
    high: float | None
    confidence: float
    block: int  # the interval keeps runs of this many neighbouring samples together
    share: float  # of the regret of least squares

    @property
    def significant(self) -> bool:
        return self.low is not None and self.low > 0


@dataclass(frozen=True)
class Curve:
    """One run of training. With integers its regrets are the relaxation's."""

    rate: float
    smoothing: float | None  # of the gradient, or None where none is smoothed
    regrets: list[float]  # the mean on the validation samples: at the start, and after each epoch
    best: int  # the epoch whose weights the run put forward
    chosen: bool  # it was the best run, though least squares may still have been kept
    clipped: bool = False  # no sample's gradient was longer than the median of its batch


@dataclass(frozen=True)
class Example:
    """The last test sample that has a plan. Values are flat in C order, by parameter or by variable."""

    sample: str
    labels: dict[str, list[str]]  # of the entries
    actual: dict[str, list[float]]
    forecast: dict[str, list[float]]
    least_squares: dict[str, list[float]]
    plan: dict[str, list[float]]
    least_squares_plan: dict[str, list[float]]
    perfect_plan: dict[str, list[float]]


@dataclass(frozen=True)
class Report:
    """`print` gives a summary, and `to_json` everything."""

    model: str
    maximise: bool
    predicted: list[str]
    known: list[str]
    commit: list[str]
    features: dict[str, str]  # how each is used, in words
    forecaster: str  # "linear", "network", or the class of the user's module
    seed: int
    split: Split
    kept_least_squares: bool
    reason: str  # a sentence on why it was kept or not
    trained: Outcome  # the policy, which equals `least_squares` if that was kept
    least_squares: Outcome
    perfect: list[float]  # each test sample's cost with perfect foresight
    saving: Saving
    curves: list[Curve]
    example: Example
    seconds: float = field(compare=False)

    @property
    def doubt(self) -> str:
        """Why the comparison says nothing, if forecasts that were wrong cost nothing, or else ""."""
        baseline = self.least_squares
        regret = max(baseline.regret, baseline.validation_regret)
        is_exact = all(
            error <= NEGLIGIBLE * max(map(abs, self.example.actual[name]))
            for name, error in baseline.errors.items()
        )
        if is_exact or regret > NEGLIGIBLE * max(map(abs, self.perfect)):
            return ""
        found = "The regret is 0 on every validation and test sample, though the forecasts are not exact"
        if not self.commit:
            return f"{found}: their errors never change what the decision costs."
        names = ", ".join(f"`{name}`" for name in self.commit)
        return (
            f"{found}: what is committed ({names}) may not depend on the forecast. "
            "Commit the variables that are fixed before the outcome is known, not those that react to it."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one self-contained HTML page."""
        import_module("dslc.runtime.learning.report.page").write(self, path)

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields: dict[str, Any] = json.loads(text)
        for name, kind in _PARTS.items():
            fields[name] = kind(**fields[name])
        fields["curves"] = [Curve(**curve) for curve in fields["curves"]]
        return cls(**fields)

    def __str__(self) -> str:
        split, saving = self.split, self.saving
        lines = [
            f"{len(split.train)} samples trained, {len(split.validation)} validated "
            f"and {len(split.test)} tested.",
            self.reason,
            f"Mean test regret: {self.trained.regret:.6g} for the policy, "
            f"{self.least_squares.regret:.6g} for least squares.",
        ]
        if not self.kept_least_squares:
            interval = "with too few samples for an interval"
            if saving.low is not None:
                interval = f"{saving.confidence:.0%} interval {saving.low:.4g} to {saving.high:.4g}"
            verdict = "significant" if saving.significant else "not significant"
            if saving.high is not None and saving.high < 0:
                verdict = "a significant loss"
            lines.append(f"Saving: {saving.mean:.4g} a sample ({saving.share:.1%}), {interval}: {verdict}.")
        if self.trained.failures or self.least_squares.failures:
            lines.append(
                f"Left out for want of a usable decision: {self.trained.failures} test samples of the policy "
                f"and {self.least_squares.failures} of least squares."
            )
        return "\n".join(filter(None, [*lines, self.doubt]))


_PARTS = {"split": Split, "trained": Outcome, "least_squares": Outcome, "saving": Saving, "example": Example}
