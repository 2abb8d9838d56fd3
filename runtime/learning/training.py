"""`dslc.train`: from a layer and a history to a policy."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch

from dslc.errors import DataWarning, InputError, ModelError
from dslc.runtime.frameworks import restore
from dslc.runtime.learning.assessment import assess
from dslc.runtime.learning.evidence import Report
from dslc.runtime.learning.history import History, read_history
from dslc.runtime.learning.judge import Judge
from dslc.runtime.learning.policy import Policy
from dslc.runtime.learning.search import Search, Settings
from dslc.runtime.learning.splits import SHARES
from dslc.runtime.model.layer import BaseLayer
from dslc.runtime.model.recourse import IN_A_CONSTRAINT, NAME_THE_COMMITTED, committed_variables
from dslc.runtime.model.settings import Count, Number


def train(
    layer: Any,
    features: Any,
    targets: Any,
    *,
    known: Any = None,
    commit: Any = None,
    forecaster: str | torch.nn.Module = "linear",
    split: Any = SHARES,
    shuffle: bool = False,
    epochs: int | None = None,
    rate: Any = None,
    batch_size: int = 32,
    seed: int = 0,
    progress: bool = True,
) -> Policy:
    """Learn a forecaster whose decisions cost little, and test it beside least squares.

    Training starts from least squares, which is kept unless the validation samples clearly favour the result.
    The layer, a module that is given and the global random state are left as they are.

    Args:
        layer: A compiled model of any target and framework.
        features: An array or a tensor of (samples, features), or a DataFrame with a row for each sample. For
            one forecaster that a parameter's entries share: (samples, entries, features), or a DataFrame
            whose index is (sample, entry).
        targets: The realised values of the parameter that is forecast, or a dict of several by name.
        known: A dict of the other parameters' values, for each sample or for all.
        commit: The variables that are decided on the forecast, as for `regret`. A forecast in a constraint
            needs it.
        forecaster: "linear", "network", or a module from standardised features to standardised targets.
        split: The training, validation and test samples, as three shares, counts or slices. Shares and
            counts go in order of time if the samples' labels are times, and else in that of the rows.
        shuffle: Draw those parts at random instead.
        epochs: The most that one run of training takes.
        rate: Adam's learning rate, or several to choose from.
        batch_size: How many samples a step looks at.
        seed: Decides the order of the batches, a network's first weights and a shuffled split.
        progress: Whether to show progress in a terminal.

    Raises:
        InputError: The data or an option cannot be used.
        ModelError: A parameter of a constraint is forecast without `commit`.
        SolveError: A sample has no optimum, or the model leaves the forecasts no recourse.
    """
    started = time.perf_counter()
    if not isinstance(layer, BaseLayer):
        raise InputError(f"train takes the layer that dslc.compile gives, not this {type(layer).__name__}")
    settings = _settings(forecaster, rate, epochs, batch_size, seed)
    history = read_history(layer.program, features, targets, known, split, shuffle, settings.seed)
    committed = _committed(layer, commit, history)

    with _isolated(settings.seed), _progress(progress) as announce:
        judge = Judge(_copy(layer, in_torch=True), history, committed)
        announce("solving the history")
        judge.best(history.parts.test, relax=True)  # a sample with no optimum should not wait for the end
        found = Search(judge, history, settings, announce).run()
        announce("testing")
        assessment = assess(judge, history, found.chosen, found.baseline)
        own_layer = _copy(layer)

    encoding, positions = history.encoding, map(str, range(history.features.shape[2]))
    report = Report(
        model=layer.program.name,
        maximise=layer.program.maximise,
        predicted=list(history.targets),
        known=list(history.known),
        commit=committed or [],
        features=encoding.describe() if encoding else dict.fromkeys(positions, "a number"),
        forecaster=forecaster if isinstance(forecaster, str) else type(forecaster).__name__,
        seed=settings.seed,
        kept_least_squares=found.chosen is found.baseline,
        reason=found.reason,
        curves=found.curves,
        seconds=time.perf_counter() - started,
        **vars(assessment),
    )
    entries = history.entries or history.features.shape[1]
    if committed and report.doubt:
        warnings.warn(report.doubt, DataWarning, stacklevel=2)
    fitted = found.chosen.forecaster
    return Policy(
        own_layer, fitted, report, encoding, history.by_entry, entries, history.shared, history.layout
    )


def _settings(forecaster: Any, rate: Any, epochs: Any, batch_size: Any, seed: Any) -> Settings:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise InputError(f"`seed` must be a whole number that is not negative, not {seed!r}")
    positive = Number(positive=True).named("rate")
    rates: Any = None if rate is None else tuple(map(positive.check, np.ravel(rate).tolist() or [rate]))
    return Settings(
        forecaster=forecaster,
        rates=rates,
        epochs=None if epochs is None else Count().named("epochs").check(epochs),
        batch_size=Count().named("batch_size").check(batch_size),
        seed=int(seed),
    )


def _committed(layer: BaseLayer, commit: Any, history: History) -> list[str] | None:
    program = layer.program
    if commit is None:
        if names := [p.name for p in program.parameters if p.constrains and p.name in history.targets]:
            variables = ", ".join(f"`{variable.name}`" for variable in program.variables)
            raise ModelError(
                f"`{names[0]}` {IN_A_CONSTRAINT}. To forecast it, {NAME_THE_COMMITTED}. The others are "
                f"solved again under its realised value. The model has {variables}."
            )
        return None
    positions = committed_variables(program, commit)
    if withheld := [program.variables[at].name for at in positions if at not in program.outputs]:
        raise InputError(
            f"`{withheld[0]}` is committed, but the layer does not return it: add it to `variables`"
        )
    return [program.variables[at].name for at in positions]


def _copy(layer: BaseLayer, in_torch: bool = False) -> Any:
    """The layer in `eval()`, on the CPU and frozen."""
    if isinstance(layer, torch.nn.Module):
        return deepcopy(layer).cpu().requires_grad_(False).eval()
    saved = replace(layer.saved(), training=False)
    return (
        restore(saved, "torch", {}) if in_torch else type(layer).create(saved.program, saved.options, saved)
    )


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Gradients are on and torch's generator is seeded, and the caller's settings come back at the end."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _progress(wanted: bool) -> Iterator[Callable[[str], None]]:
    """A line on the terminal that says what is being done. The number of epochs is not known beforehand."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(
        *columns, console=console, transient=True, disable=not (wanted and console.is_terminal)
    ) as line:
        task = line.add_task("", total=None)
        yield lambda text: line.update(task, description=text)
