"""One run of Adam with averaged weights, which a score on the validation samples stops."""

from collections.abc import Callable
from copy import deepcopy
from math import ceil
from typing import NamedTuple

import numpy as np
import torch

from dslc.program import Floats, Indices
from dslc.runtime.learning.networks import Trainable

FEWEST_STEPS = 16  # in an epoch, which passes over a short history several times
RECENCY = 3.0  # a step's weight in the average grows as its number to this power, less 1
CLIP = 5.0  # times the usual norm of a gradient, which grows without limit near a tie of all decisions
MEMORY = 0.9  # of that norm, from step to step


class Task(NamedTuple):
    """What a run lowers."""

    features: Floats  # standardised, of the training samples
    gradient: Callable[[Floats, Indices], Floats]  # of the loss in the outputs, for some of those samples
    score: Callable[[Trainable], float]


class Run(NamedTuple):
    module: Trainable  # with the weights of the best epoch
    scores: list[float]  # at the start, and after each epoch
    best: int


def descend(
    start: Trainable, task: Task, rate: float, epochs: int, patience: int, batch_size: int, seed: int
) -> Run:
    """It ends after `patience` epochs without a better score. `start` is left as it is."""
    generator = np.random.default_rng(seed)
    module, average = deepcopy(start), deepcopy(start)
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, rate)
    run = Run(start, [task.score(start)], 0)
    steps, usual = 0, 0.0
    unit = None
    for epoch in range(1, epochs + 1):
        module.train()
        for batch in _batches(len(task.features), batch_size, generator):
            outputs = module(torch.from_numpy(task.features[batch]))
            if not outputs.isfinite().all():
                return run
            gradient = task.gradient(outputs.numpy(force=True), batch)
            if not gradient.any():
                continue
            unit = unit or abs(gradient).max()  # or Adam's epsilon would depend on the currency
            optimiser.zero_grad()
            outputs.backward(torch.from_numpy(gradient / unit))
            norm = torch.nn.utils.clip_grad_norm_(weights, CLIP * usual or np.inf).item()
            usual = MEMORY * usual + (1 - MEMORY) * min(norm, CLIP * usual) if usual else norm
            optimiser.step()
            steps += 1
            _blend(average, module, RECENCY / (steps + RECENCY - 1))
        run.scores.append(task.score(average))
        if run.scores[-1] < run.scores[run.best]:
            run = Run(deepcopy(average), run.scores, epoch)
        elif epoch - run.best >= patience:
            break
    return run


def _batches(count: int, size: int, generator: np.random.Generator) -> list[Indices]:
    """Of nearly equal sizes, as a last one of a single sample would upset a batch normalisation."""
    parts = max(count // size, 1)
    passes = ceil(FEWEST_STEPS / parts)
    return [batch for _ in range(passes) for batch in np.array_split(generator.permutation(count), parts)]


@torch.no_grad()
def _blend(average: Trainable, module: Trainable, share: float) -> None:
    for old, new in zip(average.parameters(), module.parameters()):
        if new.requires_grad:
            old.lerp_(new, share)
    for kept, latest in zip(average.buffers(), module.buffers()):
        kept.copy_(latest)
