"""What forecasts cost on the samples of a history. A cost is the objective, negated if that is maximised."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dslc.errors import SolveError
from dslc.mistakes import plural
from dslc.program import Floats, Indices
from dslc.runtime.learning.history import History
from dslc.runtime.model.surrogate import GRADIENT_SMOOTHING
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.losses import realised_cost

CHUNK = 512  # samples in one solve, which bounds its memory


class Judge:
    """It takes over a layer in `eval()`. Where a solve fails, the cost is NaN and the gradient 0."""

    def __init__(self, layer: Layer, history: History, commit: list[str] | None) -> None:
        self.layer = layer
        self._history = history
        self._commit = commit
        self.nearest = layer.on_failure == "nearest"
        self._best: dict[tuple[bool, bytes], Floats] = {}
        layer.on_failure = "nan"
        self.has_integer_recourse = commit is not None and layer.model.has_integers
        self.relaxation_differs = (
            layer.model.has_integers or layer.target != "hsd"
        )  # from the policy's decision

    @property
    def smoothing(self) -> float:
        """Of the gradients, or 0 if the model has no cost to smooth."""
        level = getattr(self.layer, "gradient_smoothing", GRADIENT_SMOOTHING)
        return level if self.layer.model.regret_jumps() else 0.0

    @smoothing.setter
    def smoothing(self, level: Any) -> None:
        self.layer.gradient_smoothing = level

    @contextmanager
    def failing(self, on_failure: str) -> Iterator[None]:
        self.layer.on_failure = on_failure
        try:
            yield
        finally:
            self.layer.on_failure = "nan"

    def costs(self, forecasts: Mapping[str, Floats], rows: Indices, relax: bool = False) -> Floats:
        """Of the policy's decisions, or with `relax` of the relaxation's optima."""
        if not all(np.isfinite(values).all() for values in forecasts.values()):  # a module has diverged
            return np.full(len(rows), np.nan)
        exact = relax or self.layer.target == "hsd"
        return self._in_chunks(forecasts, rows, self._commit, relax, exact)

    def best(self, rows: Indices, relax: bool = False) -> Floats:
        """The costs with perfect foresight, which every sample must have."""
        key = relax and self.layer.model.has_integers, rows.tobytes()
        if key not in self._best:
            self._best[key] = self._in_chunks({}, rows, None, relax, exact=True)
        if len(failed := rows[np.isnan(self._best[key])]):
            raise self._error({}, failed, None, relax, "even the realised values give no optimum")
        return self._best[key]

    def regrets(self, forecasts: Mapping[str, Floats], rows: Indices, relax: bool = False) -> Floats:
        return self.costs(forecasts, rows, relax) - self.best(rows, relax)

    def gradients(self, forecasts: Mapping[str, Floats], rows: Indices) -> dict[str, Floats]:
        """Of each sample's regret in the relaxation."""
        leaves = {name: torch.from_numpy(values).requires_grad_() for name, values in forecasts.items()}
        costs = self._costs(leaves, rows, self._commit, relax=True, exact=True)
        if costs.requires_grad:
            costs.nansum().backward()
        return {
            name: np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.nan_to_num(0.0, 0.0, 0.0).numpy()
            for name, leaf in leaves.items()
        }

    def failure(self, forecasts: Mapping[str, Floats], failed: Indices, relax: bool) -> SolveError:
        """Why these samples, whose forecasts are given, have no cost."""
        first = {name: values[0] for name, values in forecasts.items()}
        return self._error(first, failed, self._commit, relax, "least squares leads to no usable decision")

    def _error(
        self,
        forecast: Mapping[str, Floats],
        failed: Indices,
        commit: list[str] | None,
        relax: bool,
        what: str,
    ) -> SolveError:
        message = f"{what} for {plural(len(failed), 'sample')}. In sample {self._history.labels[failed[0]]},"
        try:
            with self.failing("raise"):
                self._costs(forecast, failed[0], commit, relax, exact=True)
        except SolveError as error:
            lines = [line for line in str(error).splitlines() if not line.startswith("With on_failure")]
            return SolveError(f"{message} " + "\n".join(lines), {(int(failed[0]),): error.failures[()]})
        return SolveError(f"{message} the layer gives no point, or one outside the objective's domain")

    def _in_chunks(
        self,
        forecasts: Mapping[str, Floats],
        rows: Indices,
        commit: list[str] | None,
        relax: bool,
        exact: bool,
    ) -> Floats:
        costs = np.empty(len(rows))
        for start in range(0, len(rows), CHUNK):
            at = slice(start, start + CHUNK)
            part = {name: values[at] for name, values in forecasts.items()}
            with torch.no_grad():
                costs[at] = self._costs(part, rows[at], commit, relax, exact).numpy()
        return np.where(np.isfinite(costs), costs, np.nan)

    def _costs(
        self,
        forecasts: Mapping[str, object],
        rows: Indices,
        commit: list[str] | None,
        relax: bool,
        exact: bool,
    ) -> torch.Tensor:
        true = {name: torch.tensor(values) for name, values in self._history.actual(rows).items()}
        predicted = true | dict(forecasts)
        return realised_cost(
            self.layer, predicted, true, commit, relax=relax, nearest=self.nearest, exact=exact
        )
