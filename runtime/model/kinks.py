"""The subgradient of least magnitude, for a decision that is within its rounding error of a kink.

An optimum often lies on a kink. A slope from its steep side, such as a penalty's, would drown the rest.
Each entry that depends on a variable has a positive bound on its error, and any other has 0.
"""

from collections.abc import Sequence
from math import inf

import torch
from torch import Tensor

from dslc.runtime.ipm.rounding import share_of

KINKS = ("abs", "maximum", "max")
SOLVED = 1e-8  # a solve may miss by this share of an entry, and of the largest one or of 1, whichever is less
NOISE = 1e-14  # what it leaves of a variable that should be all 0


def error_of(variable: Tensor, kind: torch.dtype) -> Tensor:
    """For a variable that came with this type."""
    size = variable.detach().abs()
    share = share_of(torch.finfo(kind).eps) if kind.is_floating_point else 0.0
    largest = torch.nn.functional.pad(size[..., None].flatten(1), (0, 1)).amax(1).clamp(max=1.0)
    return share * size + SOLVED * (size + largest.view(-1, *[1] * (size.dim() - 1))) + NOISE


def flattened(operation: str, value: Tensor, arguments: Sequence[Tensor], errors: Sequence[Tensor]) -> Tensor:
    """The same value. Where a constant is among the largest pieces, it has that constant's gradient."""
    if operation == "abs":
        return torch.where(value <= errors[0], value.detach(), value)
    pieces, error = (
        torch.stack(torch.broadcast_tensors(*parts), -1) if operation == "maximum" else parts[0]
        for parts in (arguments, errors)
    )
    if not pieces.shape[-1]:
        return value
    constant = torch.where(error == 0, pieces, -inf).amax(-1)
    level = constant.isfinite() & ((pieces - error).amax(-1) <= constant)
    return torch.where(level, value.detach() + (constant - constant.detach()), value)
