"""Fitting a schedule and a rule to samples, by descent on the objective itself."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Any

import torch
from torch import Tensor, nn

from dslc.runtime.torch.projectnet.rules import Schedule

HELD_OUT = 64  # samples, or a quarter of them if that is fewer, which choose among the weights
CHECK_EVERY = 20  # updates
# The logarithms of the factors tried on the step size, coarse and then fine. It may be far too long.
STEP_SEARCH = (range(-18, 9, 2), (-1, 1))
SCHEDULE_RATE = 0.1


def fit(
    loss: Callable[[Tensor], Tensor],
    samples: Tensor,
    schedule: Schedule,
    rule: nn.Module,
    updates: int,
    batch_size: int,
    rate: float,
    seed: int,
    progress: bool,
) -> None:
    """Lower `loss`, which takes some of `samples`. The weights end frozen, at the best that were checked."""
    from rich.console import Console  # a saved layer runs without it
    from rich.progress import Progress

    generator = torch.Generator().manual_seed(seed)
    modules = nn.ModuleList([schedule, rule])
    samples = samples[torch.randperm(len(samples), generator=generator, device="cpu")]
    held = min(HELD_OUT, len(samples) // 4)
    # Too few samples to spare any would choose badly.
    held_out, training = (
        (samples[:held], samples[held:]) if held >= batch_size else (samples[:HELD_OUT], samples)
    )
    best = _Best(modules, lambda: loss(held_out))

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        try:
            for changes in bar.track(STEP_SEARCH, description="choosing the step"):
                start = schedule.level[0].item()
                for change in changes:
                    schedule.level.data[0] = start + change
                    best.check()
                best.recall()

            modules.requires_grad_()
            groups: list[dict[str, Any]] = [
                {"params": schedule.parameters(), "lr": SCHEDULE_RATE},
                {"params": rule.parameters()},
            ]
            optimiser = torch.optim.Adam(groups, rate, betas=(0.9, 0.99))
            decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
            for update in bar.track(range(1, updates + 1), description="fitting"):
                chosen = training[
                    torch.randperm(len(training), generator=generator, device="cpu")[:batch_size]
                ]
                optimiser.zero_grad()
                with torch.enable_grad():
                    value = loss(chosen)
                if not value.requires_grad:  # the constraints leave nothing to decide
                    break
                value.backward()
                _normalise(modules.parameters())
                optimiser.step()
                decay.step()
                if update % CHECK_EVERY == 0 or update == updates:
                    best.check()
        finally:
            best.recall()
            modules.requires_grad_(False).zero_grad()


def _normalise(weights: Iterable[Tensor]) -> None:
    """Give the gradient length 1, as it shrinks with the regret. One that is not finite becomes 0."""
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    norm = nn.utils.get_total_norm(gradients).item()
    for gradient in gradients:
        gradient.div_(norm) if 0 < norm < inf else gradient.zero_()


class _Best:
    """Remembers the weights with the lowest score."""

    def __init__(self, module: nn.Module, score: Callable[[], Tensor]) -> None:
        self._module = module
        self._score = score
        self._lowest = inf
        self._weights: dict[str, Tensor] = {}
        self.check()

    def check(self) -> None:
        with torch.no_grad():
            score = self._score().nan_to_num(inf).item()
        if score < self._lowest or not self._weights:
            self._lowest = score
            self._weights = {name: weight.clone() for name, weight in self._module.state_dict().items()}

    def recall(self) -> None:
        self._module.load_state_dict(self._weights)
