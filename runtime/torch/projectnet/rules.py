"""What ProjectNet learns: a rule that gives each step its direction, and a schedule of the steps' sizes."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from dslc.errors import InputError
from dslc.runtime.torch.projectnet.kernels.layout import COEFFICIENTS

HIDDEN = 128
KNOTS = 10
# Unfitted, an iteration moves a typical column by FIRST_STEP times the size of a point. The step that ADMM
# then projects is that over FIRST_PULL.
FIRST_STEP = 0.7
FIRST_PULL = 0.1
FIRST_GAIN = 1.5
LARGEST_GAIN = 1.6  # ADMM converges while its dual step is below the golden ratio


class Gradient(nn.Module):
    """The direction of steepest ascent. Every rule maps the gradient and the point, side by side, to one."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.columns = columns

    def forward(self, joined: Tensor) -> Tensor:
        return joined[:, : self.columns]


class Dense(Gradient):
    """The gradient plus a linear map, which starts as 0, of the input or of a hidden layer."""

    def __init__(self, columns: int, hidden: int = 0) -> None:
        super().__init__(columns)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)  # `torch.manual_seed` would reseed the GPUs for good
            self.first = nn.Sequential(nn.Linear(2 * columns, hidden), nn.ReLU()) if hidden else nn.Identity()
        self.last = nn.Parameter(torch.zeros(hidden or 2 * columns, columns))
        self.double().requires_grad_(False)

    def forward(self, joined: Tensor) -> Tensor:
        # Adam moves every weight about equally, so a sum of many must be scaled down.
        return super().forward(joined) + self.first(joined) @ self.last / len(self.last)


class TwoLayer(Dense):
    def __init__(self, columns: int) -> None:
        super().__init__(columns, HIDDEN)


RULES: dict[str, type[Gradient]] = {"gradient": Gradient, "linear": Dense, "two-layer": TwoLayer}
CUSTOM = "custom"  # what a saved layer calls a user's own rule


def make_rule(rule: str | nn.Module, columns: int) -> nn.Module:
    if isinstance(rule, nn.Module):
        return rule
    if rule == CUSTOM:
        raise InputError(
            "this layer's rule is a module of your own, and a file holds only its weights: "
            "pass a module of the same shape, as in dslc.load(path, rule=module)"
        )
    if not isinstance(rule, str) or rule not in RULES:
        raise InputError(f"`rule` must be {', '.join(map(repr, RULES))} or a torch.nn.Module, not {rule!r}")
    return RULES[rule](columns)


def name_of(rule: nn.Module) -> str:
    return next((name for name, kind in RULES.items() if type(rule) is kind), CUSTOM)


class Schedule(nn.Module):
    """The size and momentum of each step, and the pull and gain of its projection.

    Each is a curve from the first step to the last, which stretches when the number of steps changes.
    With all weights 0 the curves are flat and there is no momentum, which is projected gradient descent.

    Weights mean something only with the method that they were fitted to, so `revision` is kept with them. At
    0, every limit and cost counts towards the scales, and restoring feasibility treats all columns alike.
    """

    revision: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Parameter(torch.zeros(COEFFICIENTS, dtype=torch.float64), requires_grad=False)
        self.knots = nn.Parameter(torch.zeros(COEFFICIENTS, KNOTS, dtype=torch.float64), requires_grad=False)
        self.register_buffer("revision", torch.ones(1, dtype=torch.float64))

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if f"{prefix}level" in weights:
            weights.setdefault(f"{prefix}revision", weights[f"{prefix}level"].new_zeros(1))
        super()._load_from_state_dict(weights, prefix, *args)

    def forward(self, steps: int, projections: int, plain: bool) -> Tensor:
        """For each step, the kernel's coefficients for each of its iterations."""
        knots = self.level.cpu().double()[:, None] + self.knots.cpu().double()
        size, pull, gain, momentum = nn.functional.interpolate(
            knots[None], steps, mode="linear", align_corners=True
        )[0]
        step = FIRST_STEP * size.exp()
        if plain:
            inertia = torch.zeros_like(step)
            gain = 1 / step
        else:
            inertia = (-pull - _logit(FIRST_PULL)).sigmoid()
            gain = LARGEST_GAIN * (gain + _logit(FIRST_GAIN / LARGEST_GAIN)).sigmoid() * inertia / step
        first = (torch.arange(projections, device="cpu") == 0).double()
        parts = step[:, None], inertia[:, None], gain[:, None], (1 + momentum.tanh())[:, None] * first
        return torch.stack(torch.broadcast_tensors(*parts), 2)


def _logit(share: float) -> float:
    return math.log(share / (1 - share))
